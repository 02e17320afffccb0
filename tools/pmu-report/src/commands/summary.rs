// SPDX-License-Identifier: GPL-2.0

//! `pmu-report summary`.

use std::io::Write;

use anyhow::Result;
use linux_perf_event_reader::Endianness;
use rustc_hash::FxHashMap;
use serde_json::{json, Value};

use crate::output::{
    cell, to_object, write_json, Align, Csv, Format, Hex, Object, Table, Warnings,
};
use crate::recording::{Header, Loss, Record, Recording};

#[derive(Default)]
struct Counts {
    samples_by_event: FxHashMap<usize, u64>,
    buffer_full: u64,
    final_tally: u64,
    dropped: u64,
    throttled: u64,
    unthrottled: u64,
}

impl Counts {
    fn add(&mut self, record: Record) {
        let (counter, amount) = match record {
            Record::Sample(sample) => (self.samples_by_event.entry(sample.event).or_default(), 1),
            Record::Lost(Loss::BufferFull, count) => (&mut self.buffer_full, count),
            Record::Lost(Loss::FinalTally, count) => (&mut self.final_tally, count),
            Record::Lost(Loss::Dropped, count) => (&mut self.dropped, count),
            Record::Throttle => (&mut self.throttled, 1),
            Record::Unthrottle => (&mut self.unthrottled, 1),
            _ => return,
        };
        *counter = counter.saturating_add(amount);
    }

    fn totals(&self) -> Object {
        // The two count the same loss, but only the tally sees what was lost at the very end.
        let overflowed = self.buffer_full.max(self.final_tally);
        to_object(json!({
            "samples": self.samples_by_event.values().sum::<u64>(),
            "lost": overflowed.saturating_add(self.dropped),
            "throttled": self.throttled,
            "unthrottled": self.unthrottled,
        }))
    }
}

pub(super) fn run(
    format: Format,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let mut counts = Counts::default();
    let header = recording.read(warnings, |_, record| {
        counts.add(record);
        Ok(())
    })?;

    let events = header.events.iter().enumerate().map(|(index, event)| {
        json!({
            "name": event.name,
            "pmu": header.pmu_name(event),
            "type": event.pmu_type,
            "config": Hex(event.config),
            "samples": counts.samples_by_event.get(&index).unwrap_or(&0),
        })
    });
    let events: Vec<Value> = events.collect();
    let (machine, mut totals) = (machine(&header), counts.totals());
    let facts = machine.iter().chain(&totals).filter(|(_, v)| !v.is_null());

    match format {
        Format::Json => {
            totals.insert("machine".into(), machine.into());
            totals.insert("events".into(), events.into());
            write_json(out, totals.into())?;
        }
        Format::Csv => {
            let mut csv = Csv::new(out, ["key", "event", "value"])?;
            for (key, value) in facts {
                csv.write(&to_object(json!({ "key": key, "value": value })))?;
            }
            for event in &events {
                let (name, samples) = (&event["name"], &event["samples"]);
                let row = json!({ "key": "event_samples", "event": name, "value": samples });
                csv.write(&to_object(row))?;
            }
            csv.finish()?;
        }
        Format::Table => {
            let mut table = Table::new([Align::Left; 2]);
            facts.for_each(|(key, value)| table.push([key.replace('_', " "), cell(value).into()]));
            table.write(out)?;
            writeln!(out)?;

            let mut table = Table::new([Align::Right, Align::Left, Align::Left]);
            table.push(["Samples", "Event", "PMU"]);
            for event in &events {
                table.push(["samples", "name", "pmu"].map(|key| cell(&event[key])));
            }
            table.write(out)?;
        }
    }
    Ok(())
}

fn machine(header: &Header) -> Object {
    to_object(json!({
        "hostname": header.hostname,
        "arch": header.arch_name,
        "byte_order": match header.endian {
            Endianness::LittleEndian => "little",
            Endianness::BigEndian => "big",
        },
        "cpu": header.cpu_description,
        "cpuid": header.cpuid,
        "cpus_online": header.cpus_online,
        "kernel": header.kernel_release,
        "perf": header.perf_version,
    }))
}
