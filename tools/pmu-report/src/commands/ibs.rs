// SPDX-License-Identifier: GPL-2.0

//! `pmu-report ibs`.

use std::io::{self, Write};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::Args;
use serde_json::{json, Value};

use super::groups::{By, GroupOptions, Groups, Order, Report};
use super::ibs_metrics::{self, FetchMetrics, Metrics, OpMetrics};
use super::Input;
use crate::ibs::{self, Ibs};
use crate::output::{write_json, Align, Csv, Format, Object, Table, Warnings};
use crate::recording::{Header, Recording};
use crate::symbols::{SymbolOptions, Symbolizer};

/// The options of `pmu-report ibs`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) input: Input,
    #[command(flatten)]
    groups: GroupOptions,
    /// Put the rows with the most of this first, or sort them by name
    #[arg(long, value_name = "KEY", default_value = "samples", value_parser = sort_keys())]
    sort: String,
    #[command(flatten)]
    symbols: SymbolOptions,
}

const BY_NAME: &str = "name";

fn sort_keys() -> PossibleValuesParser {
    PossibleValuesParser::new(ibs_metrics::keys().into_iter().chain([BY_NAME.into()]))
}

pub(super) fn run(
    options: &Options,
    recording: Recording,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let by = options.groups.by;
    let mut symbols = Symbolizer::new(&options.symbols, warnings)?;
    let mut decoder = ibs::Decoder::new(warnings);
    let mut ops = Groups::<OpMetrics>::new(by);
    let mut fetches = Groups::<FetchMetrics>::new(by);
    let mut other_samples = 0u64;

    let header = symbols.read(recording, warnings, |header, symbols, sample| {
        match &decoder.decode(header, sample)? {
            Some(Ibs::Op(op)) => ops.count(header, symbols, sample).add(op),
            Some(Ibs::Fetch(fetch)) => fetches.count(header, symbols, sample).add(fetch),
            None => other_samples += 1,
        }
        Ok(())
    })?;
    if ops.is_empty() && fetches.is_empty() {
        return Err(ibs::why_absent(&header));
    }
    let ops = ranked(ops, &header, &symbols, options);
    let fetches = ranked(fetches, &header, &symbols, options);

    match options.input.format {
        Format::Json => {
            let ops = ops.iter().map(|report| report.to_json(OpMetrics::KIND));
            let fetches = fetches.iter().map(|r| r.to_json(FetchMetrics::KIND));
            let events: Vec<_> = ops.chain(fetches).collect();
            let report = json!({ "by": by, "events": events, "other_samples": other_samples });
            write_json(out, report)?;
        }
        Format::Csv => {
            let names = ["event", "kind"].iter().chain(by.keys());
            let columns = names.map(|key| key.to_string()).chain(ibs_metrics::keys());
            let mut csv = Csv::new(out, columns)?;
            write_csv(&mut csv, ops)?;
            write_csv(&mut csv, fetches)?;
            csv.finish()?;
        }
        Format::Table => {
            write_tables(out, &ops, by)?;
            write_tables(out, &fetches, by)?;
            if other_samples > 0 {
                writeln!(out, "Samples without IBS data: {other_samples}")?;
            }
        }
    }
    Ok(())
}

/// The rows that the user asked for, with their figures.
fn ranked<M: Metrics>(
    groups: Groups<M>,
    header: &Header,
    symbols: &Symbolizer,
    options: &Options,
) -> Vec<Report<M>> {
    let figure = |tally: &M| {
        let mut figures = Object::new();
        tally.report(&mut figures);
        // Figures are never negative, so their bits order as they do.
        figures.get(&options.sort)?.as_f64().map(f64::to_bits)
    };
    let order = match options.sort.as_str() {
        "samples" | "percent" => Order::Samples,
        BY_NAME => Order::Name,
        _ => Order::Figure(&figure),
    };

    let limit = options.groups.limit(options.input.format);
    let mut reports = groups.into_reports(header, symbols, order, limit);
    for row in reports.iter_mut().flat_map(|report| &mut report.rows) {
        row.tally.report(&mut row.fields);
    }
    reports
}

fn write_csv<M: Metrics>(csv: &mut Csv, reports: Vec<Report<M>>) -> io::Result<()> {
    for report in reports {
        let event = Value::from(report.event());
        for mut row in report.rows {
            row.fields.insert("event".into(), event.clone());
            row.fields.insert("kind".into(), M::KIND.into());
            csv.write(&row.fields)?;
        }
    }
    Ok(())
}

fn write_tables<M: Metrics>(out: &mut dyn Write, reports: &[Report<M>], by: By) -> io::Result<()> {
    let columns = [&[("samples", "Samples"), ("percent", "Share")], M::COLUMNS].concat();
    for report in reports {
        let mut table = Table::new(columns.iter().map(|_| Align::Right).chain([Align::Left]));
        table.push(columns.iter().map(|column| column.1).chain([by.heading()]));
        for row in &report.rows {
            let figures = columns
                .iter()
                .map(|(key, _)| match row.fields[*key].as_f64() {
                    Some(figure) if key.ends_with("percent") => format!("{figure:.1}%"),
                    Some(figure) => format!("{figure:.0}"),
                    None => "-".into(),
                });
            table.push(figures.chain([by.title(&row.fields)]));
        }
        report.write_framed(out, M::KIND, |out| table.write(out))?;
    }
    if !reports.is_empty() {
        writeln!(out, "{}\n", M::LEGEND)?;
    }
    Ok(())
}
