// SPDX-License-Identifier: GPL-2.0

//! Writes results as tables, JSON or CSV. Names in a recording are untrusted, so all text passes
//! through here.

mod csv;
mod table;

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) use self::csv::Csv;
pub(crate) use table::{Align, Table};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Csv,
}

pub(crate) type Object = Map<String, Value>;

/// A value that is shown in hexadecimal. In JSON it is a string, which keeps all 64 bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hex(pub(crate) u64);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What went wrong without stopping the report. Each message is kept once.
#[derive(Default)]
pub struct Warnings(RefCell<Vec<String>>);

impl Warnings {
    pub(crate) fn add(&self, message: impl AsRef<str>) {
        let mut messages = self.0.borrow_mut();
        if !messages.iter().any(|known| known == message.as_ref()) {
            messages.push(message.as_ref().to_owned());
        }
    }

    /// The messages so far, or `null` if there are none.
    pub(crate) fn to_json(&self) -> Value {
        let messages = self.0.borrow();
        (!messages.is_empty()).then(|| messages.clone()).into()
    }

    /// Hands over the messages so far.
    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

/// Control characters, and those that reorder the text around them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces the characters that could steer a terminal with `\uXXXX`, as JSON writes them.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match steers_terminal(c) {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    escaped.into()
}

/// A value as a cell. An absent one is empty.
pub(crate) fn cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => printable(text),
        other => other.to_string().into(),
    }
}

/// The fields of a struct, with `null` for the absent ones.
pub(crate) fn to_object(value: impl Serialize) -> Object {
    match serde_json::to_value(value) {
        Ok(Value::Object(object)) => object,
        _ => unreachable!("only structs and maps with string keys are passed"),
    }
}

/// `part` of `whole` as a percentage with two decimals, if there is a whole.
pub(crate) fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole != 0).then(|| (part as f64 * 1e4 / whole as f64).round() / 100.0)
}

/// Writes an indented JSON document.
pub(crate) fn write_json(out: &mut dyn Write, value: Value) -> Result<()> {
    // serde_json leaves DEL and the C1 controls as they are.
    for line in serde_json::to_string_pretty(&without_nulls(value))?.lines() {
        writeln!(out, "{}", printable(line))?;
    }
    Ok(())
}

pub(crate) fn write_json_line(out: &mut dyn Write, value: Value) -> Result<()> {
    let line = serde_json::to_string(&without_nulls(value))?;
    Ok(writeln!(out, "{}", printable(&line))?)
}

fn without_nulls(mut value: Value) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(object) => object.retain(|_, value| {
                prune(value);
                !value.is_null()
            }),
            Value::Array(array) => array.iter_mut().for_each(prune),
            _ => {}
        }
    }
    prune(&mut value);
    value
}
