// SPDX-License-Identifier: GPL-2.0

//! Which rows are shown, and in what order.

use std::cell::Cell;
use std::cmp::Reverse;

use clap::builder::PossibleValuesParser;
use clap::Args;

use super::rows::Ranking;
use super::{figure_keys, weighted_key, By, Kind, Report, LATENCY_TOTAL, PERIOD};
use crate::output::Format;

/// Rows that fit a screen.
const TABLE_ROWS: usize = 20;
const NAME: &str = "name";
const CONTENDED_LATENCY: &str = "contended_latency";
const ESTIMATED_CONTENDED: &str = "estimated_contended";
const CONTENTION: [&str; 3] = ["contended", ESTIMATED_CONTENDED, CONTENDED_LATENCY];

/// What `--sort` accepts for rows of these kinds.
pub(crate) fn sort_keys(kinds: &[Kind]) -> PossibleValuesParser {
    let contended = CONTENTION.into_iter().filter(|_| kinds.contains(&Kind::Op));
    PossibleValuesParser::new(
        figure_keys(kinds)
            .into_iter()
            .chain(contended)
            .chain([NAME]),
    )
}

#[derive(Args)]
pub(crate) struct RowOptions {
    /// Show this many rows an event; 0 for all [default: 20 in a table, otherwise all]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
    /// When sorting by a percentage or a latency, put last the rows where fewer samples give it
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub(crate) min_samples: u64,
    /// In a table, show every column, and names in full
    #[arg(long)]
    pub(crate) wide: bool,
}

impl RowOptions {
    pub(crate) fn limit(&self, format: Format) -> usize {
        match self.limit {
            None if format == Format::Table => TABLE_ROWS,
            None | Some(0) => usize::MAX,
            Some(rows) => rows,
        }
    }
}

impl Report<'_> {
    /// Puts the rows with the most of `key` first, and those without it last. Ties go to the row
    /// with the greater share.
    pub(crate) fn rank(&mut self, key: Option<&str>, options: &RowOptions, format: Format) {
        let (by, symbols) = (self.by, &self.symbols);
        let key = key.unwrap_or(match by {
            By::CacheLine => CONTENDED_LATENCY,
            By::Field => LATENCY_TOTAL,
            _ => PERIOD,
        });

        for event in &mut self.events {
            let (kind, whole) = (event.kind, event.whole);
            let key = weighted_key(key, kind, whole.has_periods);
            let (mut any_too_few, total) = (false, Cell::new(None));
            let add = |part| total.set(Some(total.get().unwrap_or(0) + part));
            let mut by_figure = |index: u32| {
                let figure = event.row(index as usize).tally.figure(key, kind, whole)?;
                // Figures are never negative, so their bits order as they do.
                let value = figure.value.as_f64()?.to_bits();
                let has_enough = figure
                    .basis
                    .is_none_or(|basis| basis >= options.min_samples);
                any_too_few |= !has_enough;
                figure
                    .value
                    .as_u64()
                    .filter(|_| figure.basis.is_none())
                    .map(add);
                Some((has_enough, value))
            };

            let mut order = event.order.clone();
            order.sort_by_cached_key(|&index| Reverse(event.period(index as usize)));
            match key {
                PERIOD | "percent" | "period_percent" => {}
                NAME => order.sort_by_cached_key(|&index| {
                    by.title(&event.names(&event.row(index as usize), symbols))
                }),
                _ if CONTENTION.contains(&key) => sort_by_key(&mut order, |index| {
                    let contention = event.contention(index as usize).unwrap_or_default();
                    let latency = if key == CONTENDED_LATENCY {
                        contention.latency
                    } else {
                        0
                    };
                    add(if key == CONTENDED_LATENCY {
                        latency
                    } else {
                        contention.count.period
                    });
                    Reverse((latency, contention.count.period))
                }),
                _ => sort_by_key(&mut order, |index| Reverse(by_figure(index))),
            }
            event.ranking = Ranking {
                key: match key {
                    NAME | PERIOD | "period_percent" => None,
                    "contended" if whole.has_periods => Some(ESTIMATED_CONTENDED.into()),
                    _ => Some(key.into()),
                },
                min_samples: any_too_few.then_some(options.min_samples),
                total: total.get(),
                is_wide: options.wide,
                omitted: order.len().saturating_sub(options.limit(format)),
            };
            order.truncate(options.limit(format));
            event.order = order;
        }
    }
}

/// Asks for the key of each row exactly once, even of a lone one.
fn sort_by_key<K: Ord>(order: &mut [u32], mut key: impl FnMut(u32) -> K) {
    match *order {
        [lone] => _ = key(lone),
        _ => order.sort_by_cached_key(|&index| key(index)),
    }
}
