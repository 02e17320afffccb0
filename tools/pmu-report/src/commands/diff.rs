// SPDX-License-Identifier: GPL-2.0

//! `pmu-report diff`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use clap::builder::PossibleValuesParser;
use clap::Args;
use serde_json::{json, Value};

use super::Open;
use crate::output::{brief_cell, figure_cell, file_name, to_object, write_json};
use crate::output::{Align, Csv, Format, Object, Table, Warnings, WithRows};
use crate::report::{columns, figure_keys, By, EventList, EventRows, Kind, Report};
use crate::report::{weighted_key, Moments, Whole, LATENCY_TOTAL, PERIOD};
use crate::report::{write_omitted, Figure, RowOptions, ScanOptions, Tally};
use crate::symbols::UNKNOWN;

const PARTS: [&str; 3] = ["before", "after", "change"];
/// What a wide table has room for, beside the figure that it is sorted by.
const TABLE_FIGURES: [&str; 7] = [
    "l1_miss_percent",
    "l3_miss_percent",
    "icache_miss_percent",
    "latency_mean",
    "mispredict_percent",
    "hazard_percent",
    "stall_percent",
];

/// The options of `pmu-report diff`.
#[derive(Args)]
pub struct Options {
    /// The recording before the change
    before: PathBuf,
    /// The recording after it
    after: PathBuf,
    /// How to write the report
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// What a row stands for
    #[arg(long, default_value = "function", value_parser = By::parser_up_to(By::Source))]
    by: By,
    /// Put the rows first in which this changed most [default: period, or samples without one;
    /// latency_total for fields]
    #[arg(long, value_name = "KEY", value_parser = PossibleValuesParser::new(figure_keys(&Kind::ALL)))]
    sort: Option<String>,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    scan: ScanOptions,
    /// Use this in place of --symfs for the first recording
    #[arg(long, value_name = "DIR")]
    before_symfs: Option<PathBuf>,
}

/// An event of both recordings.
struct Comparison {
    name: String,
    kind: Kind,
    totals: [Whole; 2],
    /// The figure that the rows are sorted by.
    key: String,
    /// The figures of all rows together.
    whole: [Vec<Figure>; 2],
    /// Theirs of `key`.
    moments: Option<[Moments; 2]>,
    rows: Vec<(Object, [Tally; 2])>,
    omitted: usize,
}

pub(super) fn run(
    options: &Options,
    open: Open,
    out: &mut dyn Write,
    warnings: &Warnings,
) -> Result<()> {
    let by = options.by.in_format(options.format);
    let mut before_scan = options.scan.clone();
    before_scan.symbols.symfs = options.before_symfs.clone().or(before_scan.symbols.symfs);
    let collect = |path: &Path, scan| {
        warnings.set_subject(Some(path));
        let report = Report::collect(open(path)?, &Kind::ALL, by, scan, warnings);
        warnings.set_subject(None);
        report.with_context(|| path.display().to_string())
    };
    let reports = [
        collect(&options.before, &before_scan)?,
        collect(&options.after, &options.scan)?,
    ];

    let pairs = pair_events(&reports, warnings);
    ensure!(
        !pairs.is_empty(),
        "the recordings have samples of no event in common"
    );
    let comparisons = pairs
        .into_iter()
        .map(|pair| Comparison::new(&reports, pair, options));
    let comparisons: Vec<_> = comparisons.collect();
    ensure!(
        comparisons
            .iter()
            .any(|c| figure_keys(&[c.kind]).contains(&c.key.as_str())),
        "--sort {}: these recordings have no such figure",
        comparisons[0].key
    );

    match options.format {
        Format::Json => {
            let events = comparisons.iter().map(|comparison| {
                let mut head = comparison.names();
                head.extend(comparison.compare(&comparison.whole, comparison.moments));
                WithRows::new(head.into(), || comparison.lines())
            });
            let report = EventList {
                head: json!({ "by": by }),
                events: events.collect(),
            };
            write_json(out, report, warnings)?;
        }
        Format::Csv => write_csv(out, &comparisons, by)?,
        Format::Table => {
            for comparison in &comparisons {
                comparison.write_table(out, by, options.rows.wide)?;
            }
            writeln!(
                out,
                "*: beyond sampling error. Runs vary on top of that, so repeat them to be sure."
            )?;
            writeln!(
                out,
                "Share: of all after. Shift: its change, which holds for runs of any length."
            )?;
        }
    }
    Ok(())
}

/// Events pair up by name. So does the only event of each recording, whose options may differ.
fn pair_events<'a>(reports: &'a [Report; 2], warnings: &Warnings) -> Vec<[&'a EventRows; 2]> {
    let [before, mut after] = reports
        .each_ref()
        .map(|report| Vec::from_iter(&report.events));
    let are_alone = before.len() == 1 && after.len() == 1;
    let (mut pairs, mut unpaired) = (Vec::new(), Vec::new());
    for event in before {
        let is_same = |other: &&EventRows| {
            other.kind == event.kind && (are_alone || other.name == event.name)
        };
        match after.iter().position(is_same).map(|at| after.remove(at)) {
            Some(other) => pairs.push([event, other]),
            None => unpaired.push(event),
        }
    }
    for event in unpaired.iter().chain(&after) {
        warnings.add(format!(
            "only one recording has {} samples of {}",
            event.kind.name(),
            event.name
        ));
    }
    for [before, after] in pairs
        .iter()
        .filter(|[before, after]| before.name != after.name)
    {
        warnings.add(format!(
            "comparing different events: {} and {}",
            before.name, after.name
        ));
    }
    pairs
}

/// Leaves the keys that stay the same when a program is rebuilt, moved and run again.
fn lasting_names(mut names: Object) -> Object {
    let is_known = |key| names.get(key).is_some_and(|name| name != UNKNOWN);
    let has_line = is_known("file") || is_known("own_file");
    let fleeting: &[_] = match (has_line, is_known("function") || is_known("data")) {
        _ if is_known("field") => &["offset"],
        (true, _) => &["function", "library"],
        (false, true) => &["address", "library"],
        (false, false) => &["pid", "tid"],
    };
    names.retain(|key, _| !fleeting.contains(&key.as_str()));
    if let Some(Value::String(path)) = names.get_mut("library") {
        *path = file_name(path).into();
    }
    names
}

fn change(before: &Value, after: &Value) -> Option<Value> {
    Some(match before.as_i64().zip(after.as_i64()) {
        Some((before, after)) => (after - before).into(),
        None => (((after.as_f64()? - before.as_f64()?) * 100.0).round() / 100.0).into(),
    })
}

impl Comparison {
    fn new(reports: &[Report; 2], events: [&EventRows; 2], options: &Options) -> Self {
        let mut whole = <[Tally; 2]>::default();
        let mut rows = BTreeMap::<String, (Object, [Tally; 2])>::new();
        for side in 0..2 {
            for row in events[side].rows() {
                let names = lasting_names(events[side].names(&row, &reports[side].symbols));
                let entry = rows.entry(json!(names).to_string());
                entry.or_insert_with(|| (names, Default::default())).1[side].merge(&row.tally);
                whole[side].merge(&row.tally);
            }
        }

        let totals = events.map(|event| event.whole);
        let has_periods = totals.iter().all(|total| total.has_periods);
        let usual = if options.by == By::Field {
            LATENCY_TOTAL
        } else {
            PERIOD
        };
        let key = weighted_key(
            options.sort.as_deref().unwrap_or(usual),
            events[0].kind,
            has_periods,
        );
        let mut comparison = Self {
            name: events[0].name.clone(),
            kind: events[0].kind,
            totals,
            key: key.into(),
            moments: moments(&whole, key, events[0].kind),
            whole: [0, 1].map(|side| whole[side].figures(events[0].kind, totals[side])),
            rows: Vec::new(),
            omitted: rows
                .len()
                .saturating_sub(options.rows.limit(options.format)),
        };

        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_cached_key(|(_, tallies)| {
            Reverse(comparison.rank(tallies, options.rows.min_samples))
        });
        rows.truncate(rows.len() - comparison.omitted);
        comparison.rows = rows;
        comparison
    }

    /// A sum that a row lacks on one side is 0 there, unless no row of that side has it.
    fn sides(&self, tallies: &[Tally; 2]) -> [Vec<Figure>; 2] {
        [0, 1].map(|side| {
            let mut figures = tallies[side].figures(self.kind, self.totals[side]);
            for (figure, whole) in figures.iter_mut().zip(&self.whole[side]) {
                if figure.basis.is_none() && figure.value.is_null() && !whole.value.is_null() {
                    figure.value = 0.into();
                }
            }
            figures
        })
    }

    fn rank(&self, tallies: &[Tally; 2], min_samples: u64) -> Option<(bool, u64)> {
        let [before, after] = self
            .sides(tallies)
            .map(|side| side.into_iter().find(|f| f.key == self.key));
        let (before, after) = (before?, after?);
        let has_enough = before
            .basis
            .min(after.basis)
            .is_none_or(|basis| basis >= min_samples);
        Some((
            has_enough,
            change(&before.value, &after.value)?
                .as_f64()?
                .abs()
                .to_bits(),
        ))
    }

    fn names(&self) -> Object {
        to_object(json!({ "event": self.name, "kind": self.kind.name() }))
    }

    /// The names of each row, and its figures under [`PARTS`].
    fn lines(&self) -> impl Iterator<Item = Object> + '_ {
        self.rows.iter().map(|(names, tallies)| {
            let mut line = names.clone();
            line.extend(self.compare(&self.sides(tallies), moments(tallies, &self.key, self.kind)));
            line
        })
    }

    /// The [`PARTS`], and whether chance explains the changes in the figure sorted by.
    fn compare(&self, sides: &[Vec<Figure>; 2], moments: Option<[Moments; 2]>) -> Object {
        let mut parts = parts(sides);
        let figure = sides[0].iter().find(|figure| figure.key == self.key);
        let (Some(figure), Some(row), Some(whole)) = (figure, moments, self.moments) else {
            return parts;
        };
        let (in_figure, in_share) = match figure.key {
            "percent" | "period_percent" => (Moments::shares_differ(row, whole), None),
            _ if figure.basis.is_some() => (Moments::means_differ(row), None),
            _ => {
                let [before, after] = [0, 1].map(|side| {
                    Value::from(
                        row[side]
                            .share_of(whole[side])
                            .map(|share| (share * 1e4).round() / 100.0),
                    )
                });
                parts["change"]["share"] = change(&before, &after).into();
                (parts["before"]["share"], parts["after"]["share"]) = (before, after);
                (
                    Some(Moments::sums_differ(row, whole)),
                    Moments::shares_differ(row, whole),
                )
            }
        };
        parts.insert(
            "beyond_noise".into(),
            json!({ "figure": in_figure, "share": in_share }),
        );
        parts
    }

    fn write_table(&self, out: &mut dyn Write, by: By, is_wide: bool) -> io::Result<()> {
        let key = self.key.as_str();
        let more = columns(self.kind)
            .iter()
            .filter(|column| TABLE_FIGURES.contains(&column.0));
        let mut others = Vec::from_iter([("samples", "Samples")].iter().chain(more));
        others.retain(|column| is_wide && column.0 != key);
        let headings = ["Before", "After", "Change ", "Ratio", "Share", "Shift "];
        let alignments = std::iter::repeat_n(Align::Right, headings.len() + others.len());
        let mut table = Table::new(alignments.chain([Align::Left])).fit(is_wide);
        table.push_heading(&format!("{}: change in {key}", self.name));
        table.push_heading("");
        table.push(
            headings
                .into_iter()
                .chain(others.iter().map(|c| c.1))
                .chain([by.heading()]),
        );

        let all = ("(all)".into(), self.compare(&self.whole, self.moments));
        let rows = self.lines().map(|line| (by.title(&line), line));
        for (title, line) in [all].into_iter().chain(rows) {
            let cell = if is_wide { figure_cell } else { brief_cell };
            let text = |part, key| cell(key, line[part].get(key));
            let mark = |what| match line.get("beyond_noise").is_some_and(|is| is[what] == true) {
                true => '*',
                false => ' ',
            };
            let [before, after, change] = PARTS.map(|part| line[part][key].as_f64());
            let sign = if change > Some(0.0) { "+" } else { "" };
            let ratio = before.filter(|&before| before != 0.0).zip(after);
            let ratio = ratio.map_or("-".into(), |(before, after)| {
                format!("{:.2}x", after / before)
            });
            let shift = line["change"]["share"].as_f64();
            let main = [
                text("before", key),
                text("after", key),
                format!("{sign}{}{}", text("change", key), mark("figure")),
                ratio,
                figure_cell("percent", line["after"].get("share")),
                shift.map_or("- ".into(), |shift| format!("{shift:+.2}{}", mark("share"))),
            ];
            let others = others
                .iter()
                .map(|&&(key, _)| format!("{} > {}", text("before", key), text("after", key)));
            table.push(main.into_iter().chain(others).chain([title]));
        }
        table.write(out)?;
        write_omitted(out, self.omitted)?;
        writeln!(out)
    }
}

fn moments([before, after]: &[Tally; 2], key: &str, kind: Kind) -> Option<[Moments; 2]> {
    Some([before.moments(key, kind)?, after.moments(key, kind)?])
}

fn parts([before, after]: &[Vec<Figure>; 2]) -> Object {
    let mut parts = PARTS.map(|_| Object::new());
    for (before, after) in before.iter().zip(after) {
        let values = [
            before.value.clone(),
            after.value.clone(),
            change(&before.value, &after.value).into(),
        ];
        for (part, value) in parts.iter_mut().zip(values) {
            part.insert(before.key.into(), value);
        }
    }
    PARTS
        .iter()
        .zip(parts)
        .map(|(&name, part)| (name.into(), part.into()))
        .collect()
}

fn write_csv(out: &mut dyn Write, comparisons: &[Comparison], by: By) -> io::Result<()> {
    let kinds: Vec<_> = comparisons
        .iter()
        .map(|comparison| comparison.kind)
        .collect();
    let figures = figure_keys(&kinds).into_iter().chain(["share"]);
    let figures = figures.flat_map(|key| PARTS.map(|part| format!("{part}.{key}")));
    let names = ["event", "kind"]
        .iter()
        .chain(by.keys())
        .map(|&key| key.into());
    let noise = ["beyond_noise.figure", "beyond_noise.share"].map(String::from);
    let mut csv = Csv::new(out, names.chain(figures).chain(noise))?;
    for comparison in comparisons {
        for mut line in comparison.lines() {
            line.extend(comparison.names());
            csv.write(&line)?;
        }
    }
    csv.finish()
}
