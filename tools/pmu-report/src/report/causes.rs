// SPDX-License-Identifier: GPL-2.0

//! What each sample waited for, and so how much of the run each cause cost at each instruction.
//!
//! An event that counts cycles tells how long each function ran, but not why: the sampled op is the
//! next to be dispatched, and seldom the one that held the others up. So a function's time is
//! divided among the waits that its samples report. With 24 ops that waited for nothing, at a cycle
//! each, and one load that waited 216 cycles, nine tenths of that time go to the load.

use std::mem::take;
use std::rc::Rc;

use anyhow::{ensure, Result};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::collect::Collector;
use super::kept::{Brief, Site};
use super::observation::{Flag, Kind, Outcome};
use super::seen::Seen;
use crate::hazard::labels::Aspect;
use crate::ibs;
use crate::memory::Source;
use crate::recording::Header;
use crate::symbols::Location;

/// The cycles that a mispredicted branch or a miss counts for, where the hardware does not time it.
pub(crate) const UNTIMED_CYCLES: u32 = 20;
/// A function's time is divided among this many consecutive samples at once. That keeps the misses
/// of one phase from taking the blame for another phase of the same function.
const BATCH: usize = 32;
/// So many samples are kept and judged together, which bounds the memory that they take. They come in
/// order of time, so even on 128 CPUs this is a second at perf's default rate.
const WINDOW: usize = 1 << 19;
/// Keeps the sites and their costs within 1.5 GB.
const SITE_LIMIT: usize = 7_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Cause {
    CacheMiss,
    RemoteMemory,
    TlbMiss,
    FalseSharing,
    TrueSharing,
    /// The line came from another core, and the samples cannot tell which kind of sharing that is.
    Contention,
    Mispredict,
    FetchMiss,
    /// With the code of its label.
    Hazard(Aspect, u8),
    /// The samples tell of no wait.
    None,
}

impl Cause {
    pub(crate) fn is_sharing(self) -> bool {
        matches!(
            self,
            Self::FalseSharing | Self::TrueSharing | Self::Contention
        )
    }

    pub(crate) fn is_about_data(self) -> bool {
        self.is_sharing() || matches!(self, Self::CacheMiss | Self::RemoteMemory | Self::TlbMiss)
    }
}

/// What a finding's share is of, the most telling first. Events with the same basis are pooled.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Basis {
    /// The run's cycles, from IBS ops that are sampled by the clock and not filtered.
    Cycles,
    /// The cycles that the sampled accesses and branches waited.
    Waits,
    Fetches,
    MarkedInstructions,
    /// The event with this index, whose samples say only where they were taken.
    Event(u32),
}

impl Basis {
    pub(super) fn of(header: &Header, (kind, event): (Kind, usize)) -> Self {
        match kind {
            Kind::Op if ibs::samples_time(header, &header.events[event]) => Self::Cycles,
            Kind::Op => Self::Waits,
            Kind::Fetch => Self::Fetches,
            Kind::Hazard => Self::MarkedInstructions,
            Kind::Plain => Self::Event(event as u32),
        }
    }
}

/// A cause at one instruction of a process. `process` and `site` are indices.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Account {
    pub(super) basis: Basis,
    pub(super) cause: Cause,
    pub(super) is_store: bool,
    pub(super) source: Option<Source>,
    pub(super) process: u32,
    pub(super) site: u32,
    pub(super) instruction: u64,
}

/// A sum over samples, and the sum of the squares of its terms, which is its variance.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) sum: f64,
    pub(super) variance: f64,
}

#[derive(Default)]
pub(super) struct Costs {
    pub(super) accounts: FxHashMap<Account, Cost>,
    /// By name, or else by number, so that a server's workers count as one.
    pub(super) processes: IndexSet<Rc<str>, FxBuildHasher>,
    pub(super) lacks_stores: bool,
    /// Whether some load missed and has no latency.
    pub(super) lacks_latency: bool,
    /// The address of each kept sample's instruction. Its site has only the function, so that the
    /// sites are few enough to stay in the cache.
    instructions: Vec<u64>,
    is_own_code: FxHashMap<Location, bool>,
}

/// Whether the sample may have a cause, so that its data is worth looking up.
fn may_wait(outcome: Outcome) -> bool {
    let flags = [Flag::L1Miss, Flag::L1TlbMiss, Flag::L2TlbMiss];
    outcome.latency().is_some() || flags.into_iter().any(|flag| outcome.has(flag))
}

impl Costs {
    pub(super) fn add(&mut self, collector: &mut Collector, seen: &Seen) -> Result<()> {
        let (slot, count) = collector.totals.add(seen)?;
        let waits = seen.observation.access.is_some() && may_wait(seen.observation.outcome);
        let mut site = Site::of(seen, waits, waits);
        let look_up = |at| seen.symbols.has_own_line(seen.header, at);
        site.caller =
            seen.own_caller(|at| *self.is_own_code.entry(at).or_insert_with(|| look_up(at)));
        self.instructions.push(take(&mut site.code.address));
        collector.kept.add(seen, slot, count.period, site);
        if collector.kept.samples.len() == WINDOW {
            self.settle(collector, seen.header, false)?;
        }
        Ok(())
    }

    /// Turns the kept samples into costs, and drops them.
    pub(super) fn settle(
        &mut self,
        collector: &mut Collector,
        header: &Header,
        lost_stores: bool,
    ) -> Result<()> {
        collector.kept.flush();
        self.lacks_stores = collector.judge_sharing(header, lost_stores).is_some();
        let Collector { totals, kept } = collector;
        let bases = Vec::from_iter(totals.0.keys().map(|&id| Basis::of(header, id)));
        let processes = Vec::from_iter(kept.tasks.iter().map(|task| {
            let number = || task.pid.unwrap_or(-1).to_string().into();
            let name = task.process.clone().unwrap_or_else(number);
            self.processes.insert_full(name).0 as u32
        }));

        let mut batches = FxHashMap::<_, Vec<_>>::default();
        for (sample, instruction) in kept.samples.iter().zip(take(&mut self.instructions)) {
            let owner = (bases[sample.slot as usize], processes[sample.task as usize]);
            let batch = batches.entry((owner, kept.site(sample).code)).or_default();
            batch.push((sample, instruction));
            if batch.len() == BATCH {
                self.divide(batch, owner);
                batch.clear();
            }
        }
        for ((owner, _), batch) in batches {
            self.divide(&batch, owner);
        }
        kept.samples.clear();
        kept.tasks.clear();
        ensure!(
            kept.sites.len().max(self.accounts.len()) <= SITE_LIMIT,
            "the findings are over the limit of {SITE_LIMIT} distinct instructions and callers; \
             narrow them with --process"
        );
        Ok(())
    }

    fn divide(&mut self, batch: &[(&Brief, u64)], (basis, process): (Basis, u32)) {
        let mut parts = Vec::with_capacity(2 * BATCH);
        for &(sample, instruction) in batch {
            let mut add = |cause, cycles: u32| {
                parts.push((
                    (sample, instruction),
                    cause,
                    sample.period as f64 * f64::from(cycles),
                ))
            };
            self.find_waits(basis, sample, &mut add);
        }
        let time: f64 = batch.iter().map(|(sample, _)| sample.period as f64).sum();
        let scale = match basis {
            Basis::Cycles => time / parts.iter().map(|part| part.2).sum::<f64>(),
            _ => 1.0,
        };
        for ((sample, instruction), cause, weight) in parts.into_iter().filter(|part| part.2 > 0.0)
        {
            let (site, is_store) = (sample.site, !sample.outcome.has(Flag::Load));
            let account = Account {
                basis,
                cause,
                is_store,
                source: sample.served_by().filter(|_| cause == Cause::CacheMiss),
                process,
                site,
                instruction,
            };
            let cost = self.accounts.entry(account).or_default();
            cost.sum += weight * scale;
            cost.variance += (weight * scale).powi(2);
        }
    }

    /// Gives `add` each cause of `sample`, with its cycles if the basis has any and otherwise 1.
    fn find_waits(&mut self, basis: Basis, sample: &Brief, add: &mut impl FnMut(Cause, u32)) {
        let outcome = sample.outcome;
        let waits = match basis {
            Basis::Cycles | Basis::Waits => self.op_waits(sample),
            Basis::Fetches => {
                let misses = [Flag::L1Miss, Flag::L2Miss, Flag::L1TlbMiss];
                let missed = misses.into_iter().any(|flag| outcome.has(flag));
                let cause = if missed {
                    Cause::FetchMiss
                } else {
                    Cause::None
                };
                return add(cause, outcome.latency().unwrap_or(0));
            }
            Basis::MarkedInstructions => {
                let labels = Aspect::ALL
                    .into_iter()
                    .filter_map(|a| Some((a, a.label(outcome.code(a))?)));
                let harmful = labels.filter(|(_, label)| label.cure.is_some());
                return harmful
                    .for_each(|(aspect, label)| add(Cause::Hazard(aspect, label.code), 1));
            }
            Basis::Event(_) => return add(Cause::None, 1),
        };
        let waits = waits.into_iter().filter(|&(_, cycles)| cycles != 0);
        if waits.map(|(cause, cycles)| add(cause, cycles)).count() == 0 && basis == Basis::Cycles {
            add(Cause::None, 1);
        }
    }

    /// The cycles that an op waited for its data, for its address's translation and as a branch.
    fn op_waits(&mut self, sample: &Brief) -> [(Cause, u32); 3] {
        let (outcome, sharing) = (sample.outcome, sample.sharing);
        let untimed = |happened: bool| UNTIMED_CYCLES * u32::from(happened);
        let is_unclear = outcome.has(Flag::Contended) && self.lacks_stores;
        let cause = match sharing.is_false {
            Some(true) if sharing.is_certain => Cause::FalseSharing,
            Some(false) if sharing.is_certain => Cause::TrueSharing,
            verdict if verdict.is_some() || is_unclear => Cause::Contention,
            _ if sample.source == Some(Source::RemoteDram) => Cause::RemoteMemory,
            _ => Cause::CacheMiss,
        };
        let is_slow = outcome.has(Flag::L2Miss) || cause.is_sharing();
        self.lacks_latency |= is_slow && outcome.has(Flag::Load) && outcome.latency().is_none();
        let translation = match sample.tlb_latency {
            0 => untimed(outcome.has(Flag::L2TlbMiss)),
            cycles => u32::from(cycles) * u32::from(outcome.has(Flag::L1TlbMiss)),
        };
        [
            (cause, outcome.latency().unwrap_or(untimed(is_slow))),
            (Cause::TlbMiss, translation),
            (Cause::Mispredict, untimed(outcome.has(Flag::Mispredict))),
        ]
    }
}
