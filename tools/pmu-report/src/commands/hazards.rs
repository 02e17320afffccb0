// SPDX-License-Identifier: GPL-2.0

//! `pmu-report hazards`.

use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;

use super::rows::ReportOptions;
use crate::hazard::labels::{Aspect, Label};
use crate::output::{percent, Align, Csv, Format, Table, Warnings};
use crate::recording::Recording;
use crate::report::{sort_keys, By, Count, EventRows, Kind, Report, Row};

const KINDS: &[Kind] = &[Kind::Hazard];

/// The options of `pmu-report hazards`.
#[derive(Args)]
pub struct Options {
    /// What a row stands for
    #[arg(long, default_value = "function", value_parser = By::parser_up_to(By::Thread))]
    by: By,
    /// Put the rows with the most of this first, or sort them by name [default: period]
    #[arg(long, value_name = "KEY", value_parser = sort_keys(KINDS))]
    sort: Option<String>,
    #[command(flatten)]
    pub(super) common: ReportOptions,
}

pub(super) fn run(
    options: &Options,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let (common, sort) = (&options.common, options.sort.as_deref());
    let (report, rankings) = common.report(recording, (KINDS, options.by, sort), warnings)?;

    match common.input.format {
        Format::Json => {
            report.write_json(out, |event, row| report.describe(event, row), warnings)?
        }
        Format::Csv => write_csv(out, &report)?,
        Format::Table => {
            let main_cause = |row: &Row| causes(row).first().map_or("", |cause| cause.1.words);
            for ranked @ (event, _) in report.events.iter().zip(&rankings) {
                report.write_table(out, ranked, &common.rows, ("Main cause", main_cause))?;
                for row in event.rows() {
                    write_details(out, &report, event, &row, common.rows.wide)?;
                }
                write_cures(out, event)?;
            }
            report.write_other_samples(out, "hazard")?;
        }
    }
    Ok(())
}

fn values<'a>(row: &'a Row) -> impl Iterator<Item = (Aspect, &'static Label, Count)> + 'a {
    let of = |aspect| {
        row.tally
            .values(aspect)
            .into_iter()
            .map(move |(label, count)| (aspect, label, count))
    };
    Aspect::ALL.into_iter().flat_map(of)
}

/// The values that cost time, the commonest first.
fn causes(row: &Row) -> Vec<(Aspect, &'static Label, Count)> {
    let mut causes: Vec<_> = values(row).filter(|value| value.1.cure.is_some()).collect();
    causes.sort_by_key(|cause| Reverse(cause.2.period));
    causes
}

fn write_csv(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let figures = ["samples", "percent", "aspect", "value", "count", "meaning"];
    let more = ["cure", "period", "period_percent", "estimated_count"];
    let mut csv = Csv::new(
        out,
        [&["event"], report.by.keys(), &figures, &more].concat(),
    )?;
    for event in &report.events {
        for row in event.rows() {
            let row = &row;
            let mut line = report.csv_line(event, row);
            if values(row).next().is_none() {
                csv.write(&line)?;
            }
            for (aspect, label, count) in values(row) {
                let estimate = event.whole.has_periods.then_some(count.period);
                let cells = [
                    ("aspect", aspect.name().into()),
                    ("value", label.name.into()),
                    ("count", count.samples.into()),
                    ("estimated_count", estimate.into()),
                    ("meaning", label.words.into()),
                    ("cure", label.cure.into()),
                ];
                line.extend(cells.map(|(key, value)| (key.into(), value)));
                csv.write(&line)?;
            }
        }
    }
    csv.finish()
}

fn write_details(
    out: &mut dyn Write,
    report: &Report,
    event: &EventRows,
    row: &Row,
    is_wide: bool,
) -> io::Result<()> {
    let title = report.by.title(&event.names(row, &report.run));

    let mut entries: Vec<_> = values(row).collect();
    let is_harmless = |aspect: Aspect, label: &Label| aspect.can_harm() && label.cure.is_none();
    entries.sort_by_key(|(aspect, label, _)| is_harmless(*aspect, label));

    let mut table = Table::new([Align::Left, Align::Left, Align::Right, Align::Left]).fit(is_wide);
    table.push_heading(&title);
    let mut last_heading = "";
    for (aspect, label, count) in &entries {
        let heading = if is_harmless(*aspect, label) {
            "harmless"
        } else {
            aspect.name()
        };
        let is_new = std::mem::replace(&mut last_heading, heading) != heading;
        let heading = format!("{:11}", if is_new { heading } else { "" });
        let share = percent(count.period, row.tally.total.period).unwrap_or_default();
        table.push(["", &heading, &format!("{share:5.1}%"), label.words]);
    }
    if entries.is_empty() {
        table.push(["", "the processor described none of these instructions"]);
    }
    table.write(out)
}

fn write_cures(out: &mut dyn Write, event: &EventRows) -> io::Result<()> {
    let mut lines = Vec::new();
    for (_, label, _) in event.rows().flat_map(|row| causes(&row)) {
        let line = format!(
            "  {}:\n      {}",
            label.words,
            label.cure.unwrap_or_default()
        );
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    if !lines.is_empty() {
        writeln!(out, "\nWhat usually helps:\n{}", lines.join("\n"))?;
    }
    writeln!(out)
}
