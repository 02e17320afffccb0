// SPDX-License-Identifier: GPL-2.0

//! The rows of one event. Events differ in what they sample, so their samples are never mixed.

use std::borrow::Cow;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::blocks::Blocks;
use super::by::Key;
use super::place::{heaviest, Place};
use super::sharing::Contention;
use super::{By, Count, Kind, Seen, Tally, Whole};
use crate::fields::Field;
use crate::output::Object;
use crate::recording::Header;
use crate::symbols::{Location, Symbolizer};

pub(crate) struct EventRows {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) whole: Whole,
    pub(super) unresolved: u64,
    by: By,
    /// Unless the rows are `blocks`.
    tallied: IndexMap<Key, Tallied, FxBuildHasher>,
    pub(super) blocks: Option<Blocks>,
    /// The instructions that touch each field, with the cycles that they stand for.
    sites: FxHashMap<&'static Field, FxHashMap<Location, u128>>,
    /// The rows to show, by their indices.
    pub(super) order: Vec<u32>,
    pub(super) ranking: Ranking,
}

/// How the rows were sorted.
#[derive(Default)]
pub(super) struct Ranking {
    /// The figure, unless it was the name or the share.
    pub(super) key: Option<String>,
    /// `--min-samples`, if it moved a row.
    pub(super) min_samples: Option<u64>,
    /// How many rows were cut off by `--limit`.
    pub(super) omitted: usize,
    /// The sum of `key` over all rows, if it is one.
    pub(super) total: Option<u64>,
    pub(super) is_wide: bool,
}

struct Tallied {
    /// The function, or else the library, that all the row's samples have in common.
    code: Location,
    tally: Tally,
}

pub(crate) struct Row<'a> {
    pub(super) index: usize,
    pub(crate) tally: Cow<'a, Tally>,
}

impl EventRows {
    pub(super) fn new(by: By, kind: Kind) -> Self {
        Self {
            name: String::new(),
            kind,
            whole: Whole::default(),
            unresolved: 0,
            by,
            tallied: IndexMap::default(),
            blocks: None,
            sites: FxHashMap::default(),
            order: Vec::new(),
            ranking: Ranking::default(),
        }
    }

    #[inline(always)]
    pub(super) fn count(&mut self, seen: &Seen) -> Result<Count> {
        self.unresolved += u64::from(seen.location.symbol.is_none());
        (self.whole).add(
            seen.observation.outcome,
            seen.sample.stands_for(seen.header),
        )
    }

    /// Gives how many new rows and sites that made.
    #[inline(always)]
    pub(super) fn tally(&mut self, key: Key, seen: &Seen, count: Count) -> usize {
        let new_sites = match key {
            Key::Field(Some(field)) => self.add_site(field, seen, count),
            _ => 0,
        };
        let code = seen.location.whole_symbol();
        let row = self.tallied.entry(key).or_insert_with(|| Tallied {
            code,
            tally: Tally::default(),
        });
        row.tally.add(seen.observation.outcome, count);
        if matches!(self.by, By::Line | By::OwnLine) && row.code != code {
            row.code = Location {
                image: row.code.image.filter(|_| row.code.image == code.image),
                ..Location::default()
            };
        }
        new_sites + usize::from(row.tally.total.samples == 1)
    }

    #[inline(never)]
    fn add_site(&mut self, field: &'static Field, seen: &Seen, count: Count) -> usize {
        let sites = self.sites.entry(field).or_default();
        let (known, cycles) = (sites.len(), seen.observation.outcome.latency().unwrap_or(1));
        *sites.entry(seen.location).or_default() += u128::from(count.period) * u128::from(cycles);
        sites.len() - known
    }

    /// Where the field of `row` cost most.
    pub(super) fn place(&self, row: &Row, header: &Header, symbols: &Symbolizer) -> Option<Place> {
        let (&Key::Field(field), _) = self.tallied.get_index(row.index)? else {
            return None;
        };
        let sites = self.sites.get(field?)?.iter();
        Some(heaviest(sites.map(|(&code, &cost)| (Place::of(code, header, symbols), cost)))[0].0)
    }

    /// The source text of a row by line.
    pub(super) fn text(&self, row: &Row, header: &Header, symbols: &Symbolizer) -> Option<String> {
        match self.tallied.get_index(row.index)? {
            (&Key::Line(line), row) => symbols.text(header, row.code, line),
            _ => None,
        }
    }

    /// Also those that `--limit` leaves out.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&'static Field, &Tally)> {
        self.tallied.iter().filter_map(|(key, row)| match *key {
            Key::Field(field) => Some((field?, &row.tally)),
            _ => None,
        })
    }

    /// Gives the rows an order that does not depend on that of the samples.
    pub(super) fn finish(&mut self, name: &str) {
        self.name = name.into();
        self.tallied.sort_unstable_keys();
        let rows = self.blocks.as_ref().map_or(self.tallied.len(), Blocks::len);
        self.order = (0..rows as u32).collect();
    }

    /// Keeps the rows with timed loads, the nearest source first.
    pub(crate) fn keep_timed_sources(&mut self) {
        let timed = self.rows().filter(|row| !row.tally.latencies().is_empty());
        let mut order: Vec<_> = timed.map(|row| row.index as u32).collect();
        order.sort_by_key(|&index| self.tallied.keys()[index as usize] == Key::Source(None));
        self.order = order;
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.order.iter().map(|&index| self.row(index as usize))
    }

    pub(super) fn row(&self, index: usize) -> Row<'_> {
        let tally = match &self.blocks {
            Some(blocks) => Cow::Owned(blocks.tally(index)),
            None => Cow::Borrowed(&self.tallied[index].tally),
        };
        Row { index, tally }
    }

    pub(super) fn period(&self, index: usize) -> u64 {
        match &self.blocks {
            Some(blocks) => blocks.period(index),
            None => self.tallied[index].tally.total.period,
        }
    }

    /// Only a cache line has any.
    pub(super) fn contention(&self, index: usize) -> Option<Contention> {
        let lines = self.blocks.as_ref().filter(|_| self.by == By::CacheLine);
        lines.map(|lines| lines.contention(index))
    }

    /// The [`By::keys`] of `row`.
    pub(crate) fn names(&self, row: &Row, symbols: &Symbolizer) -> Object {
        let mut names = match self.tallied.get_index(row.index) {
            Some((key, row)) => key.names(row.code, symbols),
            None => self
                .blocks
                .iter()
                .flat_map(|b| b.names(row.index, symbols))
                .collect(),
        };
        names.retain(|key, value| self.by.keys().contains(&key.as_str()) && !value.is_null());
        names
    }

    pub(super) fn has_unknown_data(&self) -> bool {
        self.tallied.contains_key(&Key::Data(Location::default()))
    }
}
