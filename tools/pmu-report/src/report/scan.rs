// SPDX-License-Identifier: GPL-2.0

//! Reads a recording, and decodes, places and filters each sample.

use std::rc::Rc;

use anyhow::Result;
use clap::Args;
use linux_perf_event_reader::CpuMode;

use super::filter::{Filter, Matches};
use super::observation::Observation;
use crate::fields::Field;
use crate::hazard;
use crate::ibs::{self, Ibs};
use crate::memory::Access;
use crate::output::Warnings;
use crate::recording::{Call, Header, Recording, Sample};
use crate::symbols::{Location, Skid, SymbolOptions, Symbolizer};

/// The options of every command that looks at where samples were taken.
#[derive(Args, Clone)]
pub(crate) struct ScanOptions {
    #[command(flatten)]
    pub(crate) filter: Filter,
    #[command(flatten)]
    pub(crate) symbols: SymbolOptions,
}

/// A sample, with all that is known of it.
pub(crate) struct Seen<'a> {
    pub(crate) header: &'a Header,
    pub(crate) symbols: &'a Symbolizer<'a>,
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) location: Location,
    pub(crate) ibs: Option<&'a Ibs<'a>>,
    pub(crate) hazard: Option<&'a hazard::Sier>,
    /// What the sample's `data_src` says.
    pub(crate) memory: Option<&'a Access>,
    pub(crate) observation: &'a Observation,
}

impl Seen<'_> {
    /// The address and the location of the sampled instruction, and then of each call that led to
    /// it. It is empty if the sample has no call chain.
    pub(crate) fn stack(&self) -> Vec<(u64, Location)> {
        let (header, symbols, sample) = (self.header, self.symbols, self.sample);
        let recorded = sample
            .callchain
            .into_iter()
            .flat_map(|chain| chain.calls(sample.mode));
        // The kernel may have been entered between an op of the user's and the interrupt.
        let is_later = |call: &Call| sample.mode == CpuMode::User && call.mode == CpuMode::Kernel;
        let mut calls = Vec::from_iter(recorded.skip_while(is_later));
        if calls.iter().all(|call| call.mode != CpuMode::User) {
            symbols.unwind(header, sample, &mut calls);
            if sample.stack.is_some() && self.ibs.is_some_and(Ibs::may_mix_registers) {
                symbols.doubt_stack(Skid::MixedRegisters);
            }
        }
        let starts_in_sampled_mode = calls.first().is_some_and(|call| call.mode == sample.mode);
        let locate = |call: Call| {
            (
                call.ip,
                symbols.locate_code(header, sample.pid, call.mode, call.site),
            )
        };
        let mut stack = Vec::from_iter(calls.into_iter().map(locate));

        // A chain starts where the interrupt came: at the sampled instruction, or soon after it.
        // By then its function may have returned, or have called another.
        if let Some(ip) = sample.ip.filter(|_| !stack.is_empty()) {
            let is_sampled = |&(at, location): &(u64, Location)| {
                at == ip || location.whole_symbol() == self.location.whole_symbol()
            };
            let depth = if self.location.symbol.is_some() { 2 } else { 1 };
            let later = stack.iter().take(depth).position(is_sampled);
            if later.is_none() && starts_in_sampled_mode {
                symbols.doubt_stack(Skid::Returned);
            }
            stack.splice(..later.map_or(0, |at| at + 1), [(ip, self.location)]);
        }
        stack
    }

    /// The innermost caller with a line of the user's. If the sampled code has none either, the
    /// innermost of all.
    pub(super) fn own_caller(&self) -> Option<Location> {
        let mut callers = self
            .stack()
            .into_iter()
            .skip(1)
            .map(|(_, location)| location);
        let is_own = |&at: &Location| self.symbols.has_own_line(self.header, at);
        let innermost = callers.clone().next();
        (callers.find(is_own)).or_else(|| innermost.filter(|_| !is_own(&self.location)))
    }

    /// Whether a load also wrote. `data_src` calls such an access just a load.
    pub(super) fn is_update(&self, access: &Access) -> bool {
        let is_written = || self.symbols.writes(self.header, self.location);
        self.ibs.is_none() && (access.locked == Some(true) || self.sample.is_exact && is_written())
    }

    pub(crate) fn thread_name(&self) -> Option<&Rc<str>> {
        self.symbols.thread_name(self.sample.pid, self.sample.tid)
    }

    /// The field that was loaded or stored.
    pub(crate) fn field(&self) -> Option<&'static Field> {
        self.field_at(self.data())
    }

    /// For a caller that has [`Self::data`] already.
    pub(super) fn field_at(&self, data: Option<Location>) -> Option<&'static Field> {
        let code = (self.ibs.is_some() || self.sample.is_exact).then_some(self.location);
        self.symbols
            .field(self.header, code, data, self.observation.access.as_ref()?)
    }

    /// What lies at the address that was loaded or stored.
    pub(super) fn data(&self) -> Option<Location> {
        let address = self.observation.access?.address?.0;
        let pid = self.sample.pid;
        Some(self.symbols.locate_data(self.header, pid, address))
    }
}

pub(crate) struct Scanned {
    pub(crate) header: Header,
    /// Whether the filter turned any sample away.
    pub(crate) is_partial: bool,
    /// Whether any of those was a store.
    pub(super) lost_stores: bool,
}

/// For the commands that show call chains.
pub(crate) fn warn_of_hidden_callers(header: &Header, warnings: &Warnings) {
    if header.events.iter().any(|event| event.hides_callers) {
        warnings.add(
            "the call chains lack their frames in user code, which only \
             `perf record --call-graph fp` or `dwarf` puts in the sample",
        );
    }
}

/// Shows `visit` each sample that passes `filter`.
pub(crate) fn scan(
    recording: Recording,
    filter: &Filter,
    symbols: &mut Symbolizer,
    warnings: &Warnings,
    mut visit: impl FnMut(&Seen) -> Result<()>,
) -> Result<Scanned> {
    let mut decoder = ibs::Decoder::new(warnings);
    let filter = Some(filter).filter(|&filter| *filter != Filter::default());
    let (mut start, mut any_accepted, mut is_partial) = (None, false, false);
    let (mut any_without_access, mut any_access, mut lost_stores) = (false, false, false);

    let mut matches = Matches::default();

    let header = symbols.read(recording, |header, symbols, sample| {
        let ibs = decoder.decode(header, sample)?;
        // Set only where they apply, which saves copying them for every IBS sample.
        let (decoded_hazard, access);
        let (mut hazard, mut memory, mut has_memory_data) = (None, None, false);
        if ibs.is_none() {
            decoded_hazard = hazard::decode(header, sample)?;
            hazard = decoded_hazard.as_ref();
        }
        if sample.data_src.is_some() {
            let mut decoded = Access::from_data_src(sample);
            has_memory_data = decoder.complete(header, sample, &mut decoded) || decoded.is_some();
            access = decoded;
            memory = access.as_ref();
        }
        let observation = match (&ibs, hazard) {
            (Some(ibs), _) => Observation::of_ibs(ibs),
            (None, Some(hazard)) => Observation::of_hazard(*hazard),
            (None, None) if has_memory_data => {
                any_access |= memory.is_some();
                any_without_access |= memory.is_none();
                Observation::of_op(memory.copied(), None)
            }
            (None, None) => Observation::PLAIN,
        };
        let seen = Seen {
            header,
            symbols,
            sample,
            location: match observation.is_misplaced {
                true => Location::default(),
                false => symbols.locate(header, sample),
            },
            ibs: ibs.as_ref(),
            hazard,
            memory,
            observation: &observation,
        };

        if let Some(filter) = filter {
            start = start.or(sample.time);
            if !filter.accepts(&seen, start, &mut matches)? {
                is_partial = true;
                lost_stores |= observation.access.is_some_and(|access| access.store);
                return Ok(());
            }
        }
        any_accepted = true;
        symbols.note_reported(seen.location);
        visit(&seen)
    })?;

    if any_without_access && !any_access {
        warnings.add("the kernel described no load or store; before Linux 6.1, record with -R");
    }
    for event in header.events.iter().filter(|event| event.lacks_periods()) {
        warnings.add(format!(
            "{}: the periods vary but were not recorded, so each sample counts as one; \
             record with --period or -c",
            event.name
        ));
    }
    if !any_accepted {
        warnings.add(match is_partial {
            true => "no sample passes the filters",
            false => "the recording has no samples",
        });
    }
    Ok(Scanned {
        header,
        is_partial,
        lost_stores,
    })
}
