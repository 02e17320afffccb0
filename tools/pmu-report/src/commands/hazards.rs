// SPDX-License-Identifier: GPL-2.0

//! `pmu-report hazards`.

use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::groups::{By, GroupOptions, Groups, Order, Report, Row};
use super::Input;
use crate::hazard;
use crate::hazard::labels::{Aspect, Code, Label};
use crate::output::{percent, printable, to_object, write_json};
use crate::output::{Align, Csv, Format, Object, Table, Warnings};
use crate::recording::Recording;
use crate::sier::Cpu;
use crate::symbols::{SymbolOptions, Symbolizer};

const KIND: &str = "hazard";

/// The options of `pmu-report hazards`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) input: Input,
    #[command(flatten)]
    groups: GroupOptions,
    #[command(flatten)]
    symbols: SymbolOptions,
}

/// How many samples had each value of each aspect.
type Tally = FxHashMap<(Aspect, Code), u64>;

pub(super) fn run(
    options: &Options,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let (by, format) = (options.groups.by, options.input.format);
    let mut symbols = Symbolizer::new(&options.symbols, warnings)?;
    let mut groups = Groups::<Tally>::new(by);
    let mut other_samples = 0u64;
    let mut type_only = false;

    let header = symbols.read(recording, warnings, |header, symbols, sample| {
        let Some(decoded) = hazard::decode(header, sample)? else {
            other_samples += 1;
            return Ok(());
        };
        type_only |= decoded.cpu == Cpu::Power10 as u8;
        let tally = groups.count(header, symbols, sample);
        for aspect in Aspect::ALL {
            if let Some(code) = aspect.code(&decoded.hazard) {
                *tally.entry((aspect, code)).or_default() += 1;
            }
        }
        Ok(())
    })?;
    if groups.is_empty() {
        return Err(hazard::why_absent(&header));
    }
    let limit = options.groups.limit(format);
    let reports = groups.into_reports(&header, &symbols, Order::Samples, limit);

    match format {
        Format::Json => {
            let events: Vec<_> = reports.into_iter().map(to_json).collect();
            let report = json!({ "by": by, "events": events, "other_samples": other_samples });
            write_json(out, report)?;
        }
        Format::Csv => write_csv(out, &reports, by)?,
        Format::Table => {
            for report in &reports {
                report.write_framed(out, KIND, |out| {
                    (report.rows.iter()).try_for_each(|row| write_block(out, row, by))
                })?;
            }
            if type_only {
                writeln!(
                    out,
                    "On POWER10 and later, only the instruction type is known."
                )?;
            }
            if other_samples > 0 {
                writeln!(out, "Samples without hazard data: {other_samples}")?;
            }
        }
    }
    Ok(())
}

/// The values that `aspect` took, most frequent first.
fn values(tally: &Tally, aspect: Aspect) -> impl Iterator<Item = (Label, u64)> {
    let mut counts: Vec<_> = (tally.iter())
        .filter(|((of, _), _)| *of == aspect)
        .map(|(&(_, code), &count)| (Reverse(count), code))
        .collect();
    counts.sort_unstable();
    (counts.into_iter()).map(move |(Reverse(count), code)| (aspect.label(code), count))
}

fn to_json(mut report: Report<Tally>) -> serde_json::Value {
    for row in &mut report.rows {
        for aspect in Aspect::ALL {
            let counts = values(&row.tally, aspect).map(|(label, n)| (label.name, n.into()));
            row.fields
                .insert(aspect.name().into(), counts.collect::<Object>().into());
        }
    }
    report.to_json(KIND)
}

fn write_csv(out: &mut dyn Write, reports: &[Report<Tally>], by: By) -> io::Result<()> {
    let figures = ["samples", "percent", "aspect", "value", "count", "meaning"];
    let mut csv = Csv::new(out, [&["event"], by.keys(), &figures].concat())?;
    for report in reports {
        for row in &report.rows {
            let mut line = row.fields.clone();
            line.insert("event".into(), report.event().into());
            if row.tally.is_empty() {
                csv.write(&line)?;
            }
            for aspect in Aspect::ALL {
                for (label, count) in values(&row.tally, aspect) {
                    line.extend(to_object(json!({
                        "aspect": aspect.name(),
                        "value": label.name,
                        "count": count,
                        "meaning": label.words,
                    })));
                    csv.write(&line)?;
                }
            }
        }
    }
    csv.finish()
}

fn write_block(out: &mut dyn Write, row: &Row<Tally>, by: By) -> io::Result<()> {
    let share = row.fields["percent"].as_f64().unwrap_or_default();
    let title = by.title(&row.fields);
    writeln!(
        out,
        "{}: {} samples, {share:.1}%",
        printable(&title),
        row.samples
    )?;

    let mut table = Table::new([Align::Left, Align::Left, Align::Right, Align::Left]);
    for aspect in Aspect::ALL {
        let mut heading = aspect.name();
        for (label, count) in values(&row.tally, aspect) {
            let share = percent(count, row.samples).unwrap_or_default();
            let first_heading = format!("{:11}", std::mem::take(&mut heading));
            table.push(["", &first_heading, &format!("{share:5.1}%"), label.words]);
        }
    }
    if row.tally.is_empty() {
        table.push(["", "the processor described none of these instructions"]);
    }
    table.write(out)
}
