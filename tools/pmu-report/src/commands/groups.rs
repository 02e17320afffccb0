// SPDX-License-Identifier: GPL-2.0

//! Sorts samples into the rows of the `ibs` and `hazards` reports.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::rc::Rc;

use clap::{Args, ValueEnum};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{json, Value};

use crate::output::{cell, percent, printable, to_object, Format, Hex, Object};
use crate::recording::{Header, Sample};
use crate::symbols::{Location, Symbolizer};

/// Rows that fit a screen.
const TABLE_ROWS: usize = 20;
const UNKNOWN: &str = "[unknown]";

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum By {
    Function,
    Instruction,
    Library,
    Process,
}

impl By {
    /// The keys that name a row.
    pub(super) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Function => &["function", "library"],
            Self::Instruction => &["address", "function", "offset", "library"],
            Self::Library => &["library"],
            Self::Process => &["pid", "process"],
        }
    }

    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Function => "Function",
            Self::Instruction => "Instruction",
            Self::Library => "Library",
            Self::Process => "Process",
        }
    }

    fn describe(self, key: &Key, symbols: &Symbolizer) -> Object {
        let mut fields = to_object(match *key {
            Key::Code(location) => json!({
                "address": Hex(location.address),
                "function": symbols.function_name(location).unwrap_or(UNKNOWN.into()),
                "offset": location.function.map(|start| Hex(location.address.wrapping_sub(start))),
                "library": symbols.library_path(location).unwrap_or(UNKNOWN),
            }),
            Key::Process(pid, ref name) => json!({
                "pid": pid,
                "process": name.as_deref().unwrap_or(UNKNOWN),
            }),
        });
        fields.retain(|key, _| self.keys().contains(&key.as_str()));
        fields
    }

    /// What the row with these fields stands for, in a few words.
    pub(super) fn title(self, fields: &Object) -> String {
        let field = |key| fields.get(key).map(cell).unwrap_or_default();
        let library = field("library");
        let file = library.rsplit('/').next().unwrap_or_default();
        match (self, field("offset")) {
            (Self::Function, _) => format!("{} ({file})", field("function")),
            (Self::Instruction, offset) if offset.is_empty() => {
                format!("{} ({file})", field("address"))
            }
            (Self::Instruction, offset) => format!("{}+{offset} ({file})", field("function")),
            (Self::Library, _) => library.into(),
            (Self::Process, _) => format!("{} ({})", field("process"), field("pid")),
        }
    }
}

#[derive(Args)]
pub(super) struct GroupOptions {
    /// What a row stands for
    #[arg(long, value_enum, default_value = "function")]
    pub(super) by: By,
    /// Show this many rows an event; 0 for all [default: 20 in a table, otherwise all]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
}

impl GroupOptions {
    pub(super) fn limit(&self, format: Format) -> usize {
        match self.limit {
            None if format == Format::Table => TABLE_ROWS,
            None | Some(0) => usize::MAX,
            Some(rows) => rows,
        }
    }
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key {
    Code(Location),
    Process(Option<i32>, Option<Rc<str>>),
}

struct EventGroups<T> {
    unresolved: u64,
    groups: FxHashMap<Key, (u64, T)>,
}

/// A tally of type `T` for each row of each event. Events differ in what they sample, so their
/// samples are never mixed.
pub(super) struct Groups<T> {
    by: By,
    events: BTreeMap<usize, EventGroups<T>>,
}

pub(super) struct Row<T> {
    /// The keys of [`By::keys`], then `samples` and `percent`.
    pub(super) fields: Object,
    pub(super) samples: u64,
    pub(super) tally: T,
}

/// Which rows come first. Ties go to the row with more samples.
pub(super) enum Order<'a, T> {
    Samples,
    Name,
    /// The highest figure first, and rows without one last.
    Figure(&'a dyn Fn(&T) -> Option<u64>),
}

/// The rows of one event.
pub(super) struct Report<T> {
    event: String,
    samples: u64,
    unresolved: u64,
    pub(super) rows: Vec<Row<T>>,
    omitted_rows: usize,
}

impl<T: Default> Groups<T> {
    pub(super) fn new(by: By) -> Self {
        Self {
            by,
            events: BTreeMap::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Counts `sample`, and returns the tally of its row.
    pub(super) fn count(
        &mut self,
        header: &Header,
        symbols: &Symbolizer,
        sample: &Sample,
    ) -> &mut T {
        let location = symbols.locate(header, sample);
        let key = match self.by {
            By::Instruction => Key::Code(location),
            By::Function => Key::Code(Location {
                address: 0,
                ..location
            }),
            By::Library => Key::Code(Location {
                image: location.image,
                ..Location::default()
            }),
            By::Process => Key::Process(sample.pid, symbols.process_name(sample.pid)),
        };

        let event = self.events.entry(sample.event).or_insert(EventGroups {
            unresolved: 0,
            groups: FxHashMap::default(),
        });
        event.unresolved += u64::from(location.function.is_none());
        let (samples, tally) = event.groups.entry(key).or_default();
        *samples += 1;
        tally
    }

    /// Only the first `limit` rows of each event are looked up and described.
    pub(super) fn into_reports(
        self,
        header: &Header,
        symbols: &Symbolizer,
        order: Order<T>,
        limit: usize,
    ) -> Vec<Report<T>> {
        let by = self.by;
        let reports = self.events.into_iter().map(|(index, mut event)| {
            let total = event.groups.values().map(|(samples, _)| samples).sum();
            let mut groups: Vec<_> = event.groups.iter_mut().collect();
            groups.sort_unstable_by_key(|&(key, &mut (samples, _))| (Reverse(samples), key));
            match order {
                Order::Samples => {}
                Order::Name => {
                    groups.sort_by_cached_key(|(key, _)| by.title(&by.describe(key, symbols)))
                }
                Order::Figure(figure) => {
                    groups.sort_by_cached_key(|(_, (_, tally))| Reverse(figure(tally)))
                }
            }

            let omitted_rows = groups.len().saturating_sub(limit);
            let rows = groups.into_iter().take(limit).map(|(key, group)| {
                let (samples, tally) = std::mem::take(group);
                let mut fields = by.describe(key, symbols);
                fields.insert("samples".into(), samples.into());
                fields.insert("percent".into(), percent(samples, total).into());
                Row {
                    fields,
                    samples,
                    tally,
                }
            });
            Report {
                event: header.events[index].name.clone(),
                samples: total,
                unresolved: event.unresolved,
                rows: rows.collect(),
                omitted_rows,
            }
        });
        reports.collect()
    }
}

impl<T> Report<T> {
    pub(super) fn event(&self) -> &str {
        &self.event
    }

    pub(super) fn to_json(&self, kind: &str) -> Value {
        json!({
            "event": self.event,
            "kind": kind,
            "samples": self.samples,
            "unresolved": self.unresolved,
            "rows": self.rows.iter().map(|row| &row.fields).collect::<Vec<_>>(),
        })
    }

    /// Writes the lines above and below the table that `body` writes.
    pub(super) fn write_framed(
        &self,
        out: &mut dyn Write,
        kind: &str,
        body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        writeln!(
            out,
            "{}: {} {kind} samples, {} unresolved\n",
            printable(&self.event),
            self.samples,
            self.unresolved
        )?;
        body(out)?;
        if self.omitted_rows > 0 {
            writeln!(
                out,
                "... and {} more; --limit 0 shows all",
                self.omitted_rows
            )?;
        }
        writeln!(out)
    }
}
