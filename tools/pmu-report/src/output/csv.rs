// SPDX-License-Identifier: GPL-2.0

//! CSV that a spreadsheet can open without running or converting a name.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{cell, printable, LineSink, Object, Scalar, Sink, Warnings};

pub(crate) struct Csv<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    columns: Vec<String>,
}

impl<'a> Csv<'a> {
    /// Writes the header. A column `a.b` takes its values from the key `b` of the object `a`.
    pub(crate) fn new(
        out: &'a mut dyn Write,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> io::Result<Self> {
        let columns: Vec<String> = columns.into_iter().map(Into::into).collect();
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&columns).map_err(into_io)?;
        Ok(Self { writer, columns })
    }

    pub(crate) fn write(&mut self, row: &Object) -> io::Result<()> {
        for column in &self.columns {
            let value = match column.split_once('.') {
                Some((outer, inner)) => row.get(outer).and_then(|object| object.get(inner)),
                None => row.get(column),
            };
            let text = match value.unwrap_or(&Value::Null) {
                Value::String(text) => spreadsheet_text(text),
                other => cell(other),
            };
            self.writer.write_field(&*text).map_err(into_io)?;
        }
        self.writer.write_record(None::<&str>).map_err(into_io)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Collects the names, such as `ibs.load`, of the fields that it is given.
#[derive(Default)]
pub(crate) struct Columns {
    positions: FxHashMap<String, usize>,
    /// The name of the present group, with its dot.
    prefix: String,
}

impl Sink for Columns {
    fn put(&mut self, key: &str, _: Scalar) {
        let next = self.positions.len();
        self.positions
            .entry(self.prefix.clone() + key)
            .or_insert(next);
    }

    fn group(&mut self, key: &str, fill: impl FnOnce(&mut Self)) {
        self.prefix = format!("{key}.");
        fill(self);
        self.prefix.clear();
    }
}

pub(crate) struct CsvLines<'a> {
    csv: Csv<'a>,
    columns: Columns,
    cells: Vec<String>,
}

impl<'a> CsvLines<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, columns: Columns) -> io::Result<Self> {
        let mut names: Vec<_> = columns.positions.keys().collect();
        names.sort_by_key(|&name| columns.positions[name]);
        Ok(Self {
            cells: vec![String::new(); names.len()],
            csv: Csv::new(out, names)?,
            columns,
        })
    }
}

impl Sink for CsvLines<'_> {
    fn put(&mut self, key: &str, value: Scalar) {
        let Columns { positions, prefix } = &mut self.columns;
        let prefix_len = prefix.len();
        *prefix += key;
        match (value, positions.get(prefix)) {
            (Scalar::Absent, _) | (_, None) => {}
            (Scalar::Text(text), Some(&at)) => self.cells[at] += &spreadsheet_text(text),
            // Writing to a string cannot fail.
            (_, Some(&at)) => _ = write!(self.cells[at], "{value}"),
        }
        prefix.truncate(prefix_len);
    }

    fn group(&mut self, key: &str, fill: impl FnOnce(&mut Self)) {
        self.columns.prefix.extend([key, "."]);
        fill(self);
        self.columns.prefix.clear();
    }
}

impl LineSink for CsvLines<'_> {
    fn end_line(&mut self) -> io::Result<()> {
        self.csv.writer.write_record(&self.cells).map_err(into_io)?;
        self.cells.iter_mut().for_each(String::clear);
        Ok(())
    }

    fn finish(self, _: &Warnings) -> io::Result<()> {
        self.csv.finish()
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is still recognised.
fn into_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    match is_more_than_text(text.trim()) {
        true => format!("'{text}").into(),
        false => text,
    }
}

/// Whether a spreadsheet would take `text` for a formula, a number, a date or a truth value.
fn is_more_than_text(text: &str) -> bool {
    let numeric = |c: char| c.is_ascii_digit() || ".,:/+-%eE ".contains(c);
    text.starts_with(['=', '+', '-', '@'])
        || text.chars().all(numeric) && text.contains(|c: char| c.is_ascii_digit())
        || text.eq_ignore_ascii_case("true")
        || text.eq_ignore_ascii_case("false")
}
