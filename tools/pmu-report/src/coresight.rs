// SPDX-License-Identifier: GPL-2.0

//! The CoreSight metadata in a `PERF_RECORD_AUXTRACE_INFO`.

use anyhow::{bail, ensure, Context, Result};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::output::Hex;
use crate::recording::Fields;

const AUXTRACE_CS_ETM: u32 = 3;
const NEWEST_VERSION: u64 = 2;
const SHORT: &str = "the CoreSight metadata is shorter than its header says";

/// A kind of trace unit. Each has a list of its own, so that one can grow without the others.
struct TraceUnit {
    magic: u64,
    name: &'static str,
    params: &'static [&'static str],
    /// Version 0 stores no count of parameters, and predates some units.
    version_0_params: Option<u64>,
}

const TRACE_UNITS: [TraceUnit; 3] = [
    TraceUnit {
        magic: 0x3030_3030_3030_3030,
        name: "ETMv3",
        params: &["ETMCR", "ETMTRACEIDR", "ETMCCER", "ETMIDR"],
        version_0_params: Some(4),
    },
    TraceUnit {
        magic: 0x4040_4040_4040_4040,
        name: "ETMv4",
        params: &[
            "TRCCONFIGR",
            "TRCTRACEIDR",
            "TRCIDR0",
            "TRCIDR1",
            "TRCIDR2",
            "TRCIDR8",
            "TRCAUTHSTATUS",
            "TS_SOURCE",
        ],
        version_0_params: Some(7),
    },
    TraceUnit {
        magic: 0x5050_5050_5050_5050,
        name: "ETE",
        params: &[
            "TRCCONFIGR",
            "TRCTRACEIDR",
            "TRCIDR0",
            "TRCIDR1",
            "TRCIDR2",
            "TRCIDR8",
            "TRCAUTHSTATUS",
            "TRCDEVARCH",
            "TS_SOURCE",
        ],
        version_0_params: None,
    },
];

#[derive(Serialize)]
pub(crate) struct Metadata {
    pub(crate) version: u64,
    pub(crate) pmu_type: u64,
    pub(crate) snapshot: bool,
    pub(crate) cpus: Vec<Cpu>,
}

#[derive(Serialize)]
pub(crate) struct Cpu {
    pub(crate) cpu: u64,
    pub(crate) kind: &'static str,
    pub(crate) params: Map<String, Value>,
}

pub(crate) enum Auxtrace {
    CoreSight(Metadata),
    /// Another kind of trace, by name.
    Other(&'static str),
}

pub(crate) fn parse(mut info: Fields) -> Result<Auxtrace> {
    let kind = info.take_words(1).and_then(|mut word| word.u32());
    Ok(match kind.context("the trace metadata is empty")? {
        AUXTRACE_CS_ETM => Auxtrace::CoreSight(parse_metadata(info)?),
        1 => Auxtrace::Other("Intel PT"),
        2 => Auxtrace::Other("Intel BTS"),
        4 => Auxtrace::Other("Arm SPE"),
        _ => Auxtrace::Other("of another kind"),
    })
}

fn parse_metadata(mut words: Fields) -> Result<Metadata> {
    let version = words.u64().context(SHORT)?;
    ensure!(
        version <= NEWEST_VERSION,
        "unknown CoreSight header version {version}; versions 0 to {NEWEST_VERSION} are supported"
    );
    let (type_and_cpus, snapshot) = words.u64().zip(words.u64()).context(SHORT)?;

    let mut cpus = Vec::new();
    for _ in 0..type_and_cpus as u32 {
        cpus.push(parse_cpu(&mut words, version)?);
    }
    Ok(Metadata {
        version,
        pmu_type: type_and_cpus >> 32,
        snapshot: snapshot != 0,
        cpus,
    })
}

fn parse_cpu(words: &mut Fields, version: u64) -> Result<Cpu> {
    let (magic, cpu) = words.u64().zip(words.u64()).context(SHORT)?;
    let unit = TRACE_UNITS.iter().find(|unit| unit.magic == magic);
    let (count, first_position) = match (version, unit.and_then(|unit| unit.version_0_params)) {
        (0, Some(count)) => (count, 2),
        (0, None) => {
            bail!("CPU {cpu} has magic {magic:#x}, which CoreSight header version 0 lacks")
        }
        _ => (words.u64().context(SHORT)?, 3),
    };

    let names = unit.map_or(&[][..], |unit| unit.params);
    let values = words.take_words(count).context(SHORT)?.words();
    let params = values.enumerate().map(|(index, value)| {
        let name = match names.get(index) {
            Some(name) => name.to_string(),
            // As in perf, the number is the word's position in the CPU's block.
            None => format!("Unknown parameter [{}]", first_position + index),
        };
        (name, Hex(value).to_string().into())
    });
    Ok(Cpu {
        cpu,
        kind: unit.map_or("unknown", |unit| unit.name),
        params: params.collect(),
    })
}
