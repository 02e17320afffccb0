// SPDX-License-Identifier: GPL-2.0

//! Decodes the raw data of AMD Instruction-Based Sampling.
//!
//! The hardware leaves stale values in the fields that do not apply to a sample. Those are `None`.

mod fetch;
mod machine;
mod op;

use anyhow::{anyhow, bail, Result};
use serde::Serialize;

use crate::output::Warnings;
use crate::recording::{Arch, Event, Fields, Header, Sample};
pub(crate) use fetch::Fetch;
use machine::{Cap, Caps, Machine};
pub(crate) use op::Op;

const OP_PMU: &str = "ibs_op";
const FETCH_PMU: &str = "ibs_fetch";

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Ibs {
    Op(Op),
    Fetch(Fetch),
}

#[derive(Clone, Copy)]
struct Register(u64);

impl Register {
    fn bit(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    /// A field of up to 32 bits, with both ends included.
    fn bits(self, high: u32, low: u32) -> u32 {
        (self.0 >> low) as u32 & u32::MAX >> (31 - (high - low))
    }
}

/// What the raw data of an event is.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Op,
    Fetch,
    /// The recording does not name the PMU, so only the shape of the data can tell.
    Unnamed,
}

fn source(header: &Header, event: &Event) -> Option<Source> {
    if !matches!(header.arch(), Some(Arch::X86) | None) {
        return None;
    }
    // The kernel serves a precise core event, such as `cycles:p`, from the op PMU.
    let forwarded = event.is_core() && event.precise;
    match header.pmu_name(event) {
        Some(OP_PMU) => Some(Source::Op),
        Some(FETCH_PMU) => Some(Source::Fetch),
        None if event.is_dynamic() => Some(Source::Unnamed),
        _ if forwarded && (header.cpuid.is_none() || Machine::of(header).cpu.is_some()) => {
            Some(Source::Unnamed)
        }
        _ => None,
    }
}

/// Whether samples of `event` can carry IBS data.
pub(crate) fn may_be_in(header: &Header, event: &Event) -> bool {
    event.has_raw_data() && source(header, event).is_some()
}

pub(crate) struct Decoder<'a> {
    /// By event, worked out at its first sample.
    sources: Vec<Option<(Source, Machine)>>,
    warnings: &'a Warnings,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(warnings: &'a Warnings) -> Self {
        Self {
            sources: Vec::new(),
            warnings,
        }
    }

    // Inlined, so that the large result is built in place.
    #[inline]
    pub(crate) fn decode(&mut self, header: &Header, sample: &Sample) -> Result<Option<Ibs>> {
        for event in &header.events[self.sources.len()..] {
            self.sources
                .push(source(header, event).map(|source| (source, Machine::of(header))));
        }
        let (Some((source, machine)), Some(mut raw)) = (self.sources[sample.event], sample.raw)
        else {
            return Ok(None);
        };

        let size = raw.rest().len();
        let caps = Caps(raw.u32().unwrap_or(0));
        let is_op = source != Source::Fetch && size == op::raw_size(caps);
        let is_fetch = source != Source::Op && fetch::accepts_raw_size(size, caps, machine);
        let ibs = match source {
            Source::Unnamed if !caps.has(Cap::Available) => None,
            _ if is_op => Op::decode(caps, machine, raw).map(Ibs::Op),
            _ if is_fetch => Fetch::decode(caps, machine, raw).map(Ibs::Fetch),
            Source::Unnamed => None,
            Source::Op => bail!(wrong_size(OP_PMU, size, caps, op::raw_size(caps))),
            Source::Fetch => bail!(wrong_size(FETCH_PMU, size, caps, fetch::raw_size(caps))),
        };

        if ibs.is_some() && machine.cpu.is_none() {
            self.warnings
                .add("the recording names no AMD processor, so no errata are applied");
        }
        Ok(ibs)
    }
}

fn wrong_size(pmu: &str, size: usize, caps: Caps, expected: usize) -> String {
    format!(
        "an {pmu} sample has {size} bytes of raw data, but its capabilities {:#x} call for {expected}",
        caps.0
    )
}

/// The size of raw data with this many registers after the capabilities.
fn size_with_registers(count: usize) -> usize {
    size_of::<u32>() + count * size_of::<u64>()
}

fn next_register(raw: &mut Fields) -> Option<Register> {
    raw.u64().map(Register)
}

/// Explains why no sample of a recording had IBS data.
pub(crate) fn why_absent(header: &Header) -> anyhow::Error {
    let is_ibs = |event: &&Event| matches!(header.pmu_name(event), Some(OP_PMU | FETCH_PMU));
    let cause = match header.events.iter().find(is_ibs) {
        None => "none of its events is an IBS event".into(),
        Some(event) if event.has_raw_data() => format!("{} has no valid samples", event.name),
        Some(event) => format!("{} was recorded without raw data", event.name),
    };
    anyhow!(
        "the recording has no IBS data: {cause}. On an AMD processor, record with \
         `perf record -a -R -e ibs_op// -- COMMAND`, or with `-e ibs_fetch//`"
    )
}
