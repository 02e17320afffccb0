// SPDX-License-Identifier: GPL-2.0

//! Finds the POWER hazard data of a sample: in the driver's payload, or in a sampled SIER.

pub(crate) mod labels;

use anyhow::{anyhow, bail, ensure, Context, Result};
use linux_perf_event_reader::constants::PERF_TYPE_RAW;

use crate::output::{Describe, Hex, Sink};
use crate::recording::{Arch, Event, Fields, Header, Sample};
use crate::registers::POWER_SIER;
use crate::sier::{self, Generation, Hazard};
use labels::Aspect;

/// See `struct perf_hazard_payload` in `arch/powerpc/include/uapi/asm/perf_hazard.h`.
const PAYLOAD_VERSION: u16 = 1;
const PAYLOAD_SIZE: usize = 20;

#[derive(Default)]
pub(crate) struct Decoded {
    /// The generation, as in `enum perf_hazard_cpu`.
    pub(crate) cpu: u8,
    pub(crate) sier: u64,
    pub(crate) hazard: Hazard,
}

impl Decoded {
    /// Whether `aspect` cost time, if the processor would have said so.
    pub(crate) fn was_harmful(&self, aspect: Aspect) -> Option<bool> {
        match aspect.code(&self.hazard) {
            Some(code) => Some(aspect.label(code).cure.is_some()),
            None if aspect == Aspect::Icache || self.has_type_only() => None,
            None => (self.hazard != Hazard::default()).then_some(false),
        }
    }

    fn has_type_only(&self) -> bool {
        self.cpu == Generation::Power10 as u8
    }
}

impl Describe for Decoded {
    fn describe(&self, sink: &mut impl Sink) {
        sink.put("cpu", format!("power{}", self.cpu).as_str().into());
        sink.put("sier", Hex(self.sier).into());
        for aspect in Aspect::ALL {
            let name = aspect.code(&self.hazard).map(|c| aspect.label(c).name);
            sink.put(aspect.name(), name.as_deref().into());
        }
    }
}

/// Whether samples of `event` can carry hazard data.
pub(crate) fn may_be_in(header: &Header, event: &Event) -> bool {
    let has_sier = event.layout.sample_regs_intr >> POWER_SIER & 1 != 0;
    event.is_core()
        && (event.has_raw_data() || has_sier)
        && matches!(header.arch(), Some(Arch::Power) | None)
}

pub(crate) fn decode(header: &Header, sample: &Sample) -> Result<Option<Decoded>> {
    let event = &header.events[sample.event];
    if !may_be_in(header, event) {
        return Ok(None);
    }

    // Where the driver attaches nothing, perf stores four zero bytes.
    let Some(raw) = sample
        .raw
        .filter(|raw| !matches!(raw.rest(), [] | [0, 0, 0, 0]))
    else {
        return Ok(from_register(header, event, sample));
    };
    match header.arch() {
        Some(_) => from_payload(raw).map(Some),
        // A truncated file has lost its architecture, so the data may be anything.
        None => Ok(from_payload(raw).ok()),
    }
}

fn from_payload(mut raw: Fields) -> Result<Decoded> {
    let size = raw.rest().len();
    let wrong_size = || format!("the hazard payload has {size} bytes, not {PAYLOAD_SIZE}");
    match raw.u16().with_context(wrong_size)? {
        PAYLOAD_VERSION => ensure!(size == PAYLOAD_SIZE, wrong_size()),
        version => bail!(
            "unknown hazard payload version {version}; this program reads version {PAYLOAD_VERSION}"
        ),
    }
    payload_fields(raw).with_context(wrong_size)
}

fn payload_fields(mut raw: Fields) -> Option<Decoded> {
    let (cpu, _reserved) = (raw.u8()?, raw.u8()?);
    let hazard = Hazard {
        itype: raw.u8()?,
        icache: raw.u8()?,
        hazard_stage: raw.u8()?,
        hazard_reason: raw.u8()?,
        stall_stage: raw.u8()?,
        stall_reason: raw.u8()?,
    };
    let (_pad, sier) = (raw.u16()?, raw.u64()?);
    Some(Decoded { cpu, sier, hazard })
}

fn from_register(header: &Header, event: &Event, sample: &Sample) -> Option<Decoded> {
    // For any other event, the SIER still describes some earlier instruction.
    if !is_marked(event) {
        return None;
    }
    let cpu = recorded_cpu(header)?;
    let (_, sier) = sample.regs_intr?.iter().find(|&(n, _)| n == POWER_SIER)?;
    Some(Decoded {
        cpu: cpu as u8,
        sier,
        hazard: sier::decode(cpu, sier),
    })
}

fn is_marked(event: &Event) -> bool {
    event.pmu_type == PERF_TYPE_RAW && event.config & sier::MARKED != 0
}

/// perf records the two halves of the PVR in decimal, as `version,revision`.
fn recorded_cpu(header: &Header) -> Option<Generation> {
    let (version, _revision) = header.cpuid.as_ref()?.split_once(',')?;
    Generation::from_pvr(u32::from(version.parse::<u16>().ok()?) << 16)
}

/// Explains why no sample of a recording had hazard data.
pub(crate) fn why_absent(header: &Header) -> anyhow::Error {
    let marked: Vec<_> = header.events.iter().filter(|e| is_marked(e)).collect();
    let cause = match (&header.arch_name, &header.cpuid) {
        (Some(arch), _) if header.arch() != Some(Arch::Power) => {
            format!("it was made on {arch}, not on POWER")
        }
        _ if marked.is_empty() => "none of its events is a marked event".into(),
        _ if !marked.iter().any(|event| may_be_in(header, event)) => {
            "its samples have neither raw data nor the SIER".into()
        }
        (_, None) => "it does not say which processor it was made on".into(),
        (_, Some(cpuid)) if recorded_cpu(header).is_none() => {
            format!("its processor ({cpuid}) has no known SIER layout")
        }
        _ => "it has no samples, or sier_hazard_rust was not loaded".into(),
    };
    anyhow!(
        "the recording has no hazard data: {cause}. On POWER8 or later, record with \
         `perf record -e r401e0 --intr-regs=sier -- COMMAND`, \
         or with `-R` in place of `--intr-regs=sier` while sier_hazard_rust is loaded"
    )
}
