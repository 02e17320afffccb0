// SPDX-License-Identifier: GPL-2.0

//! Sorts the samples of a recording into rows.

mod blocks;
mod by;
mod count;
mod filter;
mod findings;
mod layout;
mod noise;
mod observation;
mod place;
mod ranking;
mod rows;
mod scan;
mod sharing;
mod tally;
mod write;

use std::collections::BTreeMap;

use anyhow::{bail, ensure, Result};

use crate::hazard::{self, labels::Aspect};
use crate::ibs;
use crate::output::{Object, Warnings};
use crate::recording::{Header, Recording};
use crate::symbols::Symbolizer;
use blocks::{Blocks, Spot};
pub(crate) use by::By;
pub(crate) use count::{add_periods, Count, Whole};
pub(crate) use findings::{Finding, Findings, Subject, Trouble, MISPREDICT_CYCLES};
pub(crate) use noise::Moments;
pub(crate) use observation::{Kind, Outcome};
pub(crate) use ranking::{sort_keys, RowOptions};
pub(crate) use rows::{EventRows, Row};
pub(crate) use scan::{scan, warn_of_hidden_callers, ScanOptions, Seen};
pub(crate) use tally::{figure_keys, weighted_key, Figure, Tally, LATENCY_TOTAL, PERIOD};
pub(crate) use write::{columns, write_omitted, EventList};

// Over all events, so that a report stays within a gigabyte.
const ROW_LIMIT: usize = 1_800_000;
const ACCESS_LIMIT: usize = 12_000_000;

#[inline]
fn check_rows(rows: usize) -> Result<()> {
    ensure!(
        rows <= ROW_LIMIT,
        "the report is over the limit of {ROW_LIMIT} rows; narrow it with a filter"
    );
    Ok(())
}

fn check_accesses(accesses: usize) -> Result<()> {
    ensure!(
        accesses <= ACCESS_LIMIT,
        "the report is over the limit of {ACCESS_LIMIT} loads and stores; \
         narrow it with --time or --process"
    );
    Ok(())
}

pub(crate) struct Report<'a> {
    pub(crate) by: By,
    pub(crate) header: Header,
    pub(crate) symbols: Symbolizer<'a>,
    pub(crate) events: Vec<EventRows>,
    /// The samples of another kind, and those without what [`By::needs`].
    other_samples: u64,
}

impl<'a> Report<'a> {
    /// Counts the samples of these `kinds`. If there are none, the error says how to get some.
    pub(crate) fn collect(
        mut recording: Recording,
        kinds: &[Kind],
        by: By,
        options: &'a ScanOptions,
        warnings: &'a Warnings,
    ) -> Result<Self> {
        let mut symbols = Symbolizer::new(&options.symbols, warnings)?;
        let mut events = BTreeMap::new();
        let (mut other_samples, mut keyless, mut rows, mut accesses) = (0, 0, 0, 0);

        if !options.filter.needs_order() {
            recording.loosen_order();
        }
        let scanned = scan(recording, &options.filter, &mut symbols, warnings, |seen| {
            let kind = seen.observation.kind;
            let event = events.entry((kind, seen.sample.event));
            let event = || event.or_insert_with(|| EventRows::new(by, kind));
            if !kinds.contains(&kind) {
                other_samples += 1;
            } else if let Some(key) = by.key(seen) {
                let event = event();
                let count = event.count(seen)?;
                rows += event.tally(key, seen, count);
                check_rows(rows)?;
            } else if let Some(access) = Blocks::access(seen).filter(|_| by.is_block()) {
                let event = event();
                let period = event.count(seen)?.period;
                let spot = Spot::of(seen, by == By::CacheLine);
                let is_update = by == By::CacheLine && seen.is_update(&access.0);
                (event.blocks.get_or_insert_default()).add(seen, access, spot, is_update, period);
                accesses += 1;
                check_accesses(accesses)?;
            } else {
                keyless += 1;
            }
            Ok(())
        })?;

        let header = scanned.header;
        match (by.needs(), kinds) {
            _ if !events.is_empty() || scanned.is_partial => {}
            (Some(needed), _) if keyless > 0 => bail!(
                "no sample has a {needed}; on an AMD processor, record with \
                 `perf record -a -R -d -e ibs_op// -- COMMAND`"
            ),
            (_, [Kind::Hazard]) => return Err(hazard::why_absent(&header)),
            _ if kinds.contains(&Kind::Plain) => {}
            _ => return Err(ibs::why_absent(&header)),
        }

        let events = events.into_iter().map(|((_, index), mut rows)| {
            let event = &header.events[index];
            if let Some(blocks) = &mut rows.blocks {
                let size = if by == By::Page {
                    header.page_size()
                } else {
                    header.line_size()
                };
                blocks.finish(size, ibs::drops_stores(&header, event));
            }
            rows.finish(&event.name);
            rows
        });
        let report = Self {
            by,
            events: events.collect(),
            header,
            symbols,
            other_samples: other_samples + keyless,
        };
        report.warn(
            scanned.lost_stores && options.filter.splits_lines(),
            warnings,
        );
        Ok(report)
    }

    fn warn(&self, filter_dropped_stores: bool, warnings: &Warnings) {
        for event in &self.events {
            if event.has_unknown_data() {
                warnings.add(
                    "some data lies in no recorded mapping; \
                     `perf record -d` records heaps, stacks and files",
                );
            }
            let cause = match &event.blocks {
                _ if self.by != By::CacheLine => continue,
                _ if filter_dropped_stores => "the filters leave stores out",
                Some(lines) if lines.lacks_stores => "the event leaves the stores out",
                _ => continue,
            };
            warnings.add(format!(
                "{}: {cause}, and without them false sharing cannot be told from true",
                event.name
            ));
        }
    }

    /// The names and the figures of `row`.
    pub(crate) fn describe(&self, event: &EventRows, row: &Row) -> Object {
        let has_periods = event.whole.has_periods;
        let mut fields = event.names(row, &self.symbols);
        if let Some(place) = event.place(row, &self.header, &self.symbols) {
            fields.extend(place.names(&self.symbols));
        }
        let figures = row.tally.figures(event.kind, event.whole);
        fields.extend(figures.into_iter().map(|f| (f.key.into(), f.value)));
        if let Some(contention) = event.contention(row.index) {
            fields.extend(contention.describe(has_periods));
        }
        if let Some(blocks) = &event.blocks {
            let step = if self.by == By::Page {
                self.header.line_size()
            } else {
                1
            };
            fields.extend(blocks.users(row.index, step, &self.header, &self.symbols));
        }
        if event.kind == Kind::Hazard {
            for aspect in Aspect::ALL {
                let values = row.tally.values(aspect);
                let map = |part: fn(&Count) -> u64| {
                    let entries = values
                        .iter()
                        .map(|(label, n)| (label.name.into(), part(n).into()));
                    entries.collect::<Object>()
                };
                let estimates = has_periods.then(|| map(|count| count.period));
                fields.insert(aspect.name().into(), map(|count| count.samples).into());
                fields.insert(format!("estimated_{}", aspect.name()), estimates.into());
            }
        }
        fields
    }
}
