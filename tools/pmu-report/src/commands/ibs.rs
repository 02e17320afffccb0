// SPDX-License-Identifier: GPL-2.0

//! `pmu-report ibs`.

use std::io::Write;

use anyhow::Result;
use clap::Args;

use super::Input;
use crate::output::{Csv, Format, Warnings};
use crate::recording::Recording;
use crate::report::{figure_keys, sort_keys, By, Kind, Report, RowOptions, ScanOptions};

const KINDS: &[Kind] = &[Kind::Op, Kind::Fetch];

/// The options of `pmu-report ibs`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) input: Input,
    /// What a row stands for
    #[arg(long, value_enum, default_value = "function")]
    by: By,
    /// Put the rows with the most of this first, or sort them by name [default: period;
    /// latency_total for fields; contended_latency for cache lines]
    #[arg(long, value_name = "KEY", value_parser = sort_keys(KINDS))]
    sort: Option<String>,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    scan: ScanOptions,
}

pub(super) fn run(
    options: &Options,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let format = options.input.format;
    let by = options.by.in_format(format);
    let mut report = Report::collect(recording, KINDS, by, &options.scan, warnings)?;
    report.rank(options.sort.as_deref(), &options.rows, format);

    match format {
        Format::Json => {
            report.write_json(out, |event, row| report.describe(event, row), warnings)?
        }
        Format::Csv => {
            let more: &[_] = match by {
                By::CacheLine => &[
                    "threads",
                    "cpus",
                    "contended",
                    "sharing",
                    "estimated_contended",
                    "contended_latency",
                ],
                By::Page => &["threads", "cpus"],
                By::Field => &["function", "own_file", "own_line"],
                _ => &[],
            };
            let columns = [&["event", "kind"], by.keys(), &figure_keys(KINDS), more];
            let mut csv = Csv::new(out, columns.concat())?;
            for event in &report.events {
                for row in event.rows() {
                    csv.write(&report.csv_line(event, &row))?;
                }
            }
            csv.finish()?;
        }
        Format::Table => {
            for event in &report.events {
                report.write_table(out, event, ("", |_| String::new()))?;
            }
            report.write_other_samples(out, "IBS")?;
        }
    }
    Ok(())
}
