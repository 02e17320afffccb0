// SPDX-License-Identifier: GPL-2.0

//! `pmu-report coresight`.

use std::io::Write;

use anyhow::{bail, Result};
use serde_json::json;

use crate::coresight::{self, Auxtrace, Metadata};
use crate::output::{cell, to_object, write_json, Align, Csv, Format, Table, Warnings};
use crate::recording::{Record, Recording};

pub(super) fn run(
    format: Format,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let metadata = find_metadata(recording, warnings)?;
    match format {
        Format::Json => write_json(out, &metadata, warnings)?,
        Format::Csv => {
            let mut csv = Csv::new(out, ["cpu", "kind", "param", "value"])?;
            for cpu in &metadata.cpus {
                for (name, value) in &cpu.params {
                    let row =
                        json!({ "cpu": cpu.cpu, "kind": cpu.kind, "param": name, "value": value });
                    csv.write(&to_object(row))?;
                }
            }
            csv.finish()?;
        }
        Format::Table => {
            writeln!(
                out,
                "Header version {}, PMU type {}, snapshot mode {}",
                metadata.version,
                metadata.pmu_type,
                if metadata.snapshot { "on" } else { "off" }
            )?;
            for cpu in &metadata.cpus {
                writeln!(out, "\nCPU {}: {}", cpu.cpu, cpu.kind)?;
                let mut table = Table::new([Align::Left; 3]);
                for (name, value) in &cpu.params {
                    table.push(["", name, &cell(value)]);
                }
                table.write(out)?;
            }
        }
    }
    Ok(())
}

fn find_metadata(recording: Recording, warnings: &Warnings) -> Result<Metadata> {
    let mut trace = None;
    recording.read(warnings, |_, record| {
        if let (Record::AuxtraceInfo(info), None) = (record, &trace) {
            trace = Some(coresight::parse(info)?);
        }
        Ok(())
    })?;

    let cause = match trace {
        Some(Auxtrace::CoreSight(metadata)) => return Ok(metadata),
        Some(Auxtrace::Other(kind)) => format!("its trace is {kind}"),
        None => "it holds no hardware trace".into(),
    };
    bail!(
        "the recording has no CoreSight data: {cause}. \
         On Arm, record with `perf record -e cs_etm// -- COMMAND`"
    )
}
