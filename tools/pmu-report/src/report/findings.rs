// SPDX-License-Identifier: GPL-2.0

//! What cost most in a recording, and where.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::blocks::{Blocks, Spot};
use super::place::{heaviest, Place};
use super::{check_accesses, check_rows, scan, Kind, ScanOptions, Seen, Whole};
use crate::fields::Field;
use crate::hazard::labels::Aspect;
use crate::ibs;
use crate::memory::Source;
use crate::output::Warnings;
use crate::recording::{Header, Recording};
use crate::symbols::{Location, Symbolizer};

/// IBS does not time a mispredicted branch.
pub(crate) const MISPREDICT_CYCLES: u64 = 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Trouble {
    Miss,
    RemoteMiss,
    FalseSharing,
    /// Also where the samples do not tell whether it is needless.
    Sharing,
    Mispredict,
    FetchMiss,
    /// With the code of its label.
    Hazard(Aspect, u8),
    /// The samples say only where they were taken.
    Unexplained,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// A structure, or else a variable or an array that debug data names.
    Fields(&'static str),
    Variable(Location),
    Function(Location),
    Library(Location),
}

pub(crate) struct Finding {
    pub(crate) trouble: Trouble,
    pub(crate) subject: Subject,
    pub(crate) percent: f64,
    pub(crate) parts: Vec<Part>,
}

/// One field on one line.
pub(crate) struct Part {
    pub(crate) percent: f64,
    pub(crate) field: Option<&'static str>,
    /// Whether that is part of a structure of the user's.
    pub(crate) is_member: bool,
    pub(crate) place: String,
    pub(crate) text: Option<String>,
    pub(crate) caller: Option<String>,
}

/// Those of one event.
#[derive(Default)]
struct Costs {
    whole: Whole,
    by_spot: FxHashMap<(Trouble, Spot), u128>,
    /// What the cost of an access is put down to depends on the others in its cache line.
    lines: Blocks,
}

/// Of the event that says most about causes.
pub(crate) struct Findings<'a> {
    pub(crate) header: Header,
    pub(crate) symbols: Symbolizer<'a>,
    pub(crate) event: usize,
    pub(crate) kind: Kind,
    pub(crate) other_samples: u64,
    costs: Costs,
}

impl<'a> Findings<'a> {
    /// Gives `None` if there is no sample.
    pub(crate) fn collect(
        mut recording: Recording,
        options: &'a ScanOptions,
        warnings: &'a Warnings,
    ) -> Result<Option<Self>> {
        let mut symbols = Symbolizer::new(&options.symbols, warnings)?;
        let mut events = BTreeMap::<_, Costs>::new();
        let (mut samples, mut spots, mut accesses) = (0, 0, 0);

        if !options.filter.needs_order() {
            recording.loosen_order();
        }
        let scanned = scan(recording, &options.filter, &mut symbols, warnings, |seen| {
            let costs = events
                .entry((seen.observation.kind, seen.sample.event))
                .or_default();
            spots -= costs.by_spot.len();
            accesses += usize::from(costs.add(seen)?);
            (samples, spots) = (samples + 1, spots + costs.by_spot.len());
            check_rows(spots)?;
            check_accesses(accesses)
        })?;

        let header = scanned.header;
        let drops_stores = scanned.lost_stores && options.filter.splits_lines();
        if drops_stores {
            warnings.add("the filters leave stores out, so sharing may pass for plain misses");
        }
        for (&(_, event), costs) in &mut events {
            let drops_stores = drops_stores || ibs::drops_stores(&header, &header.events[event]);
            costs.add_lines(header.line_size(), drops_stores);
        }
        let best = events.into_iter().min_by_key(|((kind, _), costs)| {
            (costs.total() == 0, *kind, std::cmp::Reverse(costs.total()))
        });
        Ok(best.map(|((kind, event), costs)| Self {
            header,
            symbols,
            event,
            kind,
            other_samples: samples - costs.whole.count.samples,
            costs,
        }))
    }

    pub(crate) fn samples(&self) -> u64 {
        self.costs.whole.count.samples
    }

    /// So many findings, each with at most so many parts.
    pub(crate) fn costliest(&self, findings: usize, parts: usize) -> Vec<Finding> {
        let total = match self.kind {
            Kind::Op | Kind::Fetch => self.costs.total(),
            Kind::Hazard | Kind::Plain => self.costs.whole.count.period.into(),
        };
        let spots = self.costs.by_spot.iter();
        let spots =
            spots.map(|((trouble, spot), &cost)| ((*trouble, self.subject(spot)), spot, cost));
        let finding = |(key @ (trouble, subject), cost): (_, u128)| {
            let own = spots.clone().filter(|spot| spot.0 == key);
            let own = Vec::from_iter(own.map(|(_, spot, cost)| (spot, cost)));
            Finding {
                trouble,
                subject,
                percent: percent(cost, total),
                parts: self.parts(&own, parts, total),
            }
        };
        let top = heaviest(spots.clone().map(|(key, _, cost)| (key, cost)));
        top.into_iter().take(findings).map(finding).collect()
    }

    fn parts(&self, spots: &[(&Spot, u128)], count: usize, total: u128) -> Vec<Part> {
        let (header, symbols) = (&self.header, &self.symbols);
        // One instruction has a spot for each of its callers.
        let mut known = FxHashMap::default();
        let mut place_of = |code| {
            *known
                .entry(code)
                .or_insert_with(|| Place::of(code, header, symbols))
        };
        let keys = Vec::from_iter(
            spots
                .iter()
                .map(|(spot, _)| (spot.field, place_of(spot.code))),
        );
        let spots = keys.into_iter().zip(spots);
        let part = |(key @ (field, place), cost): ((Option<&'static Field>, Place), _)| {
            let own = spots.clone().filter(|spot| spot.0 == key);
            let callers = heaviest(own.map(|(_, &(spot, cost))| {
                (
                    Place::calling(spot.code, spot.caller, header, symbols),
                    cost,
                )
            }));
            Part {
                percent: percent(cost, total),
                field: field.map(|field| &*field.name),
                is_member: field.is_some_and(|field| field.is_own() && field.member.is_some()),
                place: place.title(symbols),
                text: place.text(header, symbols),
                caller: callers[0].0.map(|caller| caller.title(symbols)),
            }
        };
        let top = heaviest(spots.clone().map(|(key, &(_, cost))| (key, cost)));
        top.into_iter().take(count).map(part).collect()
    }

    fn subject(&self, spot: &Spot) -> Subject {
        match spot.field.filter(|field| field.is_own()) {
            Some(field) => Subject::Fields(field.whole()),
            None if spot.data.symbol.is_some() => Subject::Variable(spot.data),
            None if spot.code.symbol.is_some() => Subject::Function(spot.code.whole_symbol()),
            None => Subject::Library(spot.code),
        }
    }
}

fn percent(cost: u128, total: u128) -> f64 {
    cost as f64 * 100.0 / total as f64
}

impl Costs {
    fn total(&self) -> u128 {
        self.by_spot.values().sum()
    }

    /// Gives whether the sample was kept as an access.
    fn add(&mut self, seen: &Seen) -> Result<bool> {
        let outcome = seen.observation.outcome;
        let period = self
            .whole
            .add(outcome, seen.sample.stands_for(seen.header))?
            .period;
        let wait = u64::from(outcome.latency().unwrap_or(0));
        let access = Blocks::access(seen);
        let mut troubles = Vec::new();
        match seen.observation.kind {
            Kind::Op => {
                let is_mispredict = outcome.has(Kind::Op, "mispredicts");
                troubles.push((
                    Trouble::Mispredict,
                    MISPREDICT_CYCLES * u64::from(is_mispredict),
                ));
                troubles.extend(access.is_none().then_some((Trouble::Miss, wait)));
            }
            Kind::Fetch => {
                let misses = ["icache_misses", "l2_misses", "l1_tlb_misses"];
                let missed = misses.iter().any(|key| outcome.has(Kind::Fetch, key));
                troubles.extend(missed.then_some((Trouble::FetchMiss, wait)));
            }
            Kind::Hazard => troubles.extend(Aspect::ALL.into_iter().filter_map(|aspect| {
                let label = outcome.value(aspect).filter(|label| label.cure.is_some())?;
                Some((Trouble::Hazard(aspect, label.code), 1))
            })),
            Kind::Plain => troubles.push((Trouble::Unexplained, 1)),
        }
        troubles.retain(|&(_, cycles)| cycles != 0 && period != 0);

        let is_costly = wait != 0 || !troubles.is_empty();
        let code = Spot {
            caller: is_costly.then(|| seen.own_caller()).flatten(),
            ..Spot::of_code(seen)
        };
        let with_data = || Spot {
            caller: code.caller,
            ..Spot::of(seen, true)
        };
        for (trouble, cycles) in troubles {
            let spot = if trouble == Trouble::Miss {
                with_data()
            } else {
                code
            };
            *self.by_spot.entry((trouble, spot)).or_default() +=
                u128::from(period) * u128::from(cycles);
        }
        if let Some(access) = access {
            let spot = if wait != 0 {
                with_data()
            } else {
                Spot::default()
            };
            (self.lines).add(seen, access, spot, seen.is_update(&access.0), period);
        }
        Ok(access.is_some())
    }

    /// A line that was mostly waited for because of other cores counts as shared.
    fn add_lines(&mut self, line_size: u64, drops_stores: bool) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.finish(line_size, drops_stores);
        for line in 0..lines.len() {
            let (contention, waits) = (lines.contention(line), lines.waits(line));
            let is_shared = contention.latency > waits.clone().map(|wait| wait.2).sum::<u64>() / 2;
            for (spot, source, wait) in waits {
                let trouble = match is_shared {
                    true if contention.is_false_sharing() => Trouble::FalseSharing,
                    true => Trouble::Sharing,
                    false if source == Some(Source::RemoteDram) => Trouble::RemoteMiss,
                    false => Trouble::Miss,
                };
                *self.by_spot.entry((trouble, spot)).or_default() += u128::from(wait);
            }
        }
    }
}
