// SPDX-License-Identifier: GPL-2.0

//! CSV that a spreadsheet can open without running or converting a name.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::Value;

use super::{cell, Object};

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
            let text = spreadsheet_cell(value.unwrap_or(&Value::Null));
            self.writer.write_field(&*text).map_err(into_io)?;
        }
        self.writer.write_record(None::<&str>).map_err(into_io)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is still recognised.
fn into_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

fn spreadsheet_cell(value: &Value) -> Cow<'_, str> {
    let text = cell(value);
    match value.is_string() && is_more_than_text(text.trim()) {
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
