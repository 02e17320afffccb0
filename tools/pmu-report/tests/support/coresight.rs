// SPDX-License-Identifier: GPL-2.0

//! Constructs CoreSight recordings, with metadata laid out as in perf's `util/cs-etm.h`.

use super::writer::{Event, Writer};

pub const ETMV3: u64 = 0x3030_3030_3030_3030;
pub const ETMV4: u64 = 0x4040_4040_4040_4040;
pub const ETE: u64 = 0x5050_5050_5050_5050;

/// Each CPU is a magic number and a count of parameters, whose values run from 1.
pub fn writer(big_endian: bool, version: u64, cpus: &[(u64, u64)]) -> Writer {
    let event = Event::new("cs_etm//", 8, 0, 0);
    let mut writer = Writer::new(big_endian, "aarch64", "0x410fd0c0", &[event]);
    let mut words = vec![version, 8 << 32 | cpus.len() as u64, 1];
    for (cpu, &(magic, count)) in cpus.iter().enumerate() {
        words.extend([magic, cpu as u64]);
        words.extend((version > 0).then_some(count));
        words.extend(1..=count.min(12));
    }
    writer.record(70, 0, |b| b.u32(3).u32(0).words(&words));
    writer
}

/// A `PERF_RECORD_AUXTRACE`, and the `trace` that follows it.
pub fn add_trace(writer: &mut Writer, trace: &[u8]) {
    writer.record(71, 0, |b| b.words(&[trace.len() as u64, 0, 0, 0, 0]));
    writer.records.raw(trace);
}
