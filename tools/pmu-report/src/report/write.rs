// SPDX-License-Identifier: GPL-2.0

//! Writes the rows of a report.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{json, Value};

use super::blocks::Blocks;
use super::layout::Layout;
use super::rows::Ranking;
use super::{By, EventRows, Kind, Report, Row};
use crate::output::{figure_cell, file_name, percent, write_json};
use crate::output::{Align, Object, Table, Warnings, WithRows};

/// The most uses of a cache line or a page that a table lists.
const TABLE_ACCESSES: usize = 8;

/// How many of the top rows have their source text, and how many structures their layout.
const QUOTED_ROWS: usize = 5;
const TABLE_LAYOUTS: usize = 3;

/// The key and the heading of a figure in a table.
type Column<'a> = (&'a str, &'a str);

/// The figures that a table shows, beside the counts.
pub(crate) fn columns(kind: Kind) -> &'static [Column<'static>] {
    match kind {
        Kind::Op => &[
            ("loads", "Loads"),
            ("stores", "Stores"),
            ("l1_miss_percent", "L1"),
            ("l2_miss_percent", "L2"),
            ("l3_miss_percent", "L3"),
            ("l1_tlb_miss_percent", "TLB1"),
            ("l2_tlb_miss_percent", "TLB2"),
            ("latency_mean", "Mean"),
            ("latency_p90", "P90"),
            ("branches", "Branches"),
            ("mispredict_percent", "Mispred"),
        ],
        Kind::Fetch => &[
            ("op_cache_miss_percent", "OpCache"),
            ("icache_miss_percent", "ICache"),
            ("l2_miss_percent", "L2"),
            ("l3_miss_percent", "L3"),
            ("l1_tlb_miss_percent", "TLB1"),
            ("l2_tlb_miss_percent", "TLB2"),
            ("abort_percent", "Aborted"),
            ("latency_mean", "Mean"),
            ("latency_p90", "P90"),
        ],
        Kind::Hazard => &[
            ("hazard_percent", "Hazard"),
            ("stall_percent", "Stall"),
            ("icache_miss_percent", "ICache"),
        ],
        Kind::Plain => &[],
    }
}

fn legend(kind: Kind, is_wide: bool) -> &'static str {
    match (kind, is_wide) {
        (Kind::Op, true) => {
            "L1 to TLB2: misses per load or store. Mean, P90: cycles of a load that missed L1."
        }
        (Kind::Op, false) => {
            "L1, L3: misses per load or store. Mean: cycles of a load that missed L1. \
             --wide shows more."
        }
        (Kind::Fetch, true) => {
            "OpCache to TLB2: misses per fetch. Mean, P90: cycles that a fetch took."
        }
        (Kind::Fetch, false) => {
            "ICache, L3: misses per fetch. Mean: cycles that a fetch took. --wide shows more."
        }
        (Kind::Hazard, true) => {
            "Hazard: had to be redone or held back. Stall: waited longer than usual. \
             ICache: came from beyond L1."
        }
        (Kind::Hazard | Kind::Plain, _) => "--wide shows more.",
    }
}

/// Follows a table from which `--limit` may have cut `rows`.
pub(crate) fn write_omitted(out: &mut dyn Write, rows: usize) -> io::Result<()> {
    match rows {
        0 => Ok(()),
        _ => writeln!(out, "... and {rows} more; --limit 0 shows all"),
    }
}

/// A JSON report with a part for each event.
#[derive(Serialize)]
pub(crate) struct EventList<T> {
    #[serde(flatten)]
    pub(crate) head: Value,
    pub(crate) events: Vec<T>,
}

impl Report<'_> {
    /// `describe` gives the fields of a row.
    pub(crate) fn write_json(
        &self,
        out: &mut dyn Write,
        describe: impl Fn(&EventRows, &Row) -> Object + Copy,
        warnings: &Warnings,
    ) -> io::Result<()> {
        let events = self.events.iter().map(|event| {
            let types = Value::from_iter(Layout::all(event).iter().map(Layout::describe));
            let head = json!({
                "event": event.name,
                "kind": event.kind.name(),
                "samples": event.whole.count.samples,
                "period": event.whole.has_periods.then_some(event.whole.count.period),
                "unresolved": event.unresolved,
                "block_size": event.blocks.as_ref().map(Blocks::size),
                "types": (self.by == By::Field).then_some(types),
            });
            WithRows::new(head, move || {
                event.rows().map(move |row| describe(event, &row))
            })
        });
        let report = EventList {
            head: json!({ "by": self.by, "other_samples": self.other_samples }),
            events: events.collect(),
        };
        write_json(out, report, warnings)
    }

    /// The fields of `row`, with its event's.
    pub(crate) fn csv_line(&self, event: &EventRows, row: &Row) -> Object {
        let mut line = self.describe(event, row);
        line.insert("event".into(), event.name.as_str().into());
        line.insert("kind".into(), event.kind.name().into());
        line
    }

    /// Writes a table with a line for each row. `remark` may add a last column.
    pub(crate) fn write_table(
        &self,
        out: &mut dyn Write,
        event: &EventRows,
        remark: (&str, impl Fn(&Row) -> String),
    ) -> io::Result<()> {
        let (name, kind) = (&event.name, event.kind.name());
        let (samples, unresolved) = (event.whole.count.samples, event.unresolved);
        let (ranking, is_wide) = (&event.ranking, event.ranking.is_wide);
        let shared = ranking
            .key
            .as_deref()
            .zip(ranking.total)
            .filter(|_| !is_wide);

        let columns = self.columns(event.kind, ranking);
        let alignments = columns.iter().map(|_| Align::Right).chain([Align::Left; 2]);
        let mut table = Table::new(alignments).fit(is_wide);
        let shares = shared.map_or(String::new(), |(key, _)| format!("; shares of {key}"));
        table.push_heading(&format!(
            "{name}: {samples} {kind} samples, {unresolved} unresolved{shares}"
        ));
        table.push_heading("");
        table.push(
            columns
                .iter()
                .map(|c| c.1)
                .chain([self.by.heading(), remark.0]),
        );
        for (rank, row) in event.rows().enumerate() {
            let mut fields = self.describe(event, &row);
            if let Some((key, total)) = shared {
                let part = fields.get(key).and_then(Value::as_u64).unwrap_or(0);
                fields["percent"] = percent(part, total).into();
            }
            let figures = columns.iter().map(|&(key, _)| match fields.get(key) {
                Some(Value::Array(items)) => items.len().to_string(),
                value => figure_cell(key, value),
            });
            table.push(figures.chain([self.by.title(&fields), remark.1(&row)]));
            let source = (rank < QUOTED_ROWS).then(|| self.source_line(event, &row));
            if let Some(source) = source.flatten() {
                table.push_quote(&source);
            }
            for line in access_lines(&fields) {
                table.push_note(&line);
            }
        }
        table.write(out)?;
        write_omitted(out, ranking.omitted)?;
        for layout in Layout::all(event).iter().take(TABLE_LAYOUTS) {
            writeln!(out)?;
            layout.write(out, event.whole.latency, self.header.line_size(), is_wide)?;
        }

        writeln!(
            out,
            "\nIn all but the counts, each sample is weighted by its period. -: not known."
        )?;
        if is_wide || self.by != By::CacheLine {
            writeln!(out, "{}", legend(event.kind, is_wide))?;
        }
        if self.by == By::CacheLine {
            let more = if is_wide {
                "Waited: the cycles they took."
            } else {
                "--wide shows more."
            };
            writeln!(
                out,
                "Contended: accesses that got the line from another core. {more}"
            )?;
        }
        if let (Some(key), Some(least)) = (&ranking.key, ranking.min_samples) {
            writeln!(
                out,
                "Rows come last where fewer than {least} samples give {key} (--min-samples)."
            )?;
        }
        writeln!(out)
    }

    fn source_line(&self, event: &EventRows, row: &Row) -> Option<String> {
        let (header, symbols) = (&self.header, &self.symbols);
        let Some(place) = event.place(row, header, symbols) else {
            return event.text(row, header, symbols);
        };
        let text = place.text(header, symbols);
        let text = text.map_or(String::new(), |text| format!(": {text}"));
        Some(format!("at {}{text}", place.title(symbols)))
    }

    /// `data` is what the other samples lack.
    pub(crate) fn write_other_samples(&self, out: &mut dyn Write, data: &str) -> io::Result<()> {
        match (self.other_samples, self.by.needs()) {
            (0, _) => Ok(()),
            (count, Some(needed)) => writeln!(out, "Samples without a {needed}: {count}"),
            (count, None) => writeln!(out, "Samples without {data} data: {count}"),
        }
    }

    fn columns<'k>(&self, kind: Kind, ranking: &'k Ranking) -> Vec<Column<'k>> {
        let counts = [("samples", "Samples"), ("percent", "Share")];
        let mut all = [&counts, columns(kind)].concat();
        if self.by.needs().is_some() {
            all.retain(|&(key, _)| !matches!(key, "branches" | "mispredict_percent"));
        }
        match self.by {
            By::Source => {
                all.retain(|&(key, _)| key != "stores" && !key.ends_with("miss_percent"));
                all.push(("latency_total", "Total"));
            }
            By::CacheLine => {
                all.retain(|&(key, _)| !key.contains("tlb") && key != "latency_p90");
                all.extend([("threads", "Threads"), ("cpus", "CPUs")]);
                all.extend([
                    ("contended", "Contended"),
                    ("contended_latency", "Waited"),
                    ("sharing", "Sharing"),
                ]);
            }
            By::Page => all.extend([("threads", "Threads"), ("cpus", "CPUs")]),
            _ => {}
        }
        if !ranking.is_wide {
            let kept: &[_] = match (self.by, kind) {
                (By::CacheLine, _) => &["threads", "cpus", "contended", "sharing"],
                (By::Page, _) => &[
                    "l1_miss_percent",
                    "l3_miss_percent",
                    "latency_mean",
                    "threads",
                ],
                (By::Data | By::Field, _) => &[
                    "loads",
                    "stores",
                    "l1_miss_percent",
                    "l3_miss_percent",
                    "latency_mean",
                ],
                (_, Kind::Op) => &[
                    "l1_miss_percent",
                    "l3_miss_percent",
                    "latency_mean",
                    "mispredict_percent",
                ],
                (_, Kind::Fetch) => &["icache_miss_percent", "l3_miss_percent", "latency_mean"],
                (_, Kind::Hazard | Kind::Plain) => &[],
            };
            all.retain(|column| counts.contains(column) || kept.contains(&column.0));
        }
        // A narrow table shows a sum as the share.
        let sorted = ranking
            .key
            .as_deref()
            .filter(|_| ranking.is_wide || ranking.total.is_none());
        let is_hidden = |key: &&str| all.iter().all(|column| column.0 != *key);
        all.extend(sorted.filter(is_hidden).map(|key| (key, key)));
        all
    }
}

/// The busiest uses of a cache line or a page, if it has more than one thread.
fn access_lines(fields: &Object) -> Vec<String> {
    let list = |key| {
        fields
            .get(key)
            .and_then(Value::as_array)
            .map_or(&[][..], |list| list)
    };
    if list("threads").len() < 2 {
        return Vec::new();
    }
    let count = |access: &Value, key| access[key].as_u64().unwrap_or(0);
    let mut busiest: Vec<_> = list("accesses").iter().enumerate().collect();
    busiest.sort_by_key(|(_, a)| std::cmp::Reverse(count(a, "period")));
    busiest.truncate(TABLE_ACCESSES);
    busiest.sort_by_key(|&(position, _)| position);

    let lines = busiest.iter().map(|(_, access)| {
        let cell = |key| figure_cell(key, access.get(key));
        let [offset, tid, cpus, loads, stores] =
            ["offset", "tid", "cpus", "loads", "stores"].map(cell);
        let thread = access["thread"].as_str().unwrap_or("thread");
        let data = cell(if access["field"].is_null() {
            "data"
        } else {
            "field"
        });
        let place = match access["own_file"].is_null() {
            true => cell("function"),
            false => format!("{}:{}", file_name(&cell("own_file")), cell("own_line")),
        };
        let cpus = cpus.trim_matches(['[', ']']);
        format!(
            "+{offset:<5} {data}: {thread} {tid} on CPU {cpus}, {loads} loads, {stores} stores, \
             at {place}"
        )
    });
    let omitted = fields.get("omitted_accesses").and_then(Value::as_u64);
    let more = (list("accesses").len() - busiest.len()) as u64 + omitted.unwrap_or(0);
    let more = (more > 0).then(|| format!("... and {more} more"));
    lines.chain(more).collect()
}
