// SPDX-License-Identifier: GPL-2.0

//! JSON documents and JSON lines, in which an absent value has no key.

use std::fmt::Display;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{printable, Describe, Hex, LineSink, Scalar, Sink, Warnings};

/// Writes an indented document: the members of `body`, and then the warnings.
pub(crate) fn write_json(
    out: &mut dyn Write,
    body: impl Serialize,
    warnings: &Warnings,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<T> {
        #[serde(flatten)]
        body: T,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        warnings: Vec<String>,
    }

    let warnings = warnings.messages();
    serde_json::to_writer_pretty(Printable(out), &Document { body, warnings })?;
    writeln!(out)
}

/// Escapes DEL and the controls above it, which serde_json leaves as they are.
struct Printable<'a>(&'a mut dyn Write);

impl Write for Printable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // serde_json never splits a character, or writes a newline together with text.
        match bytes.iter().any(|&byte| byte > b'~') {
            true => self
                .0
                .write_all(printable(&String::from_utf8_lossy(bytes)).as_bytes())?,
            false => self.0.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// An object with `rows`, each of which is made only as it is written.
#[derive(Serialize)]
#[serde(bound = "Rows<F>: Serialize")]
pub(crate) struct WithRows<F> {
    #[serde(flatten)]
    head: Value,
    rows: Rows<F>,
}

impl<F> WithRows<F> {
    pub(crate) fn new(head: Value, rows: F) -> Self {
        Self {
            head: without_nulls(head),
            rows: Rows(rows),
        }
    }
}

struct Rows<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Into<Value>>> Serialize for Rows<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0().map(|row| without_nulls(row.into())))
    }
}

pub(crate) fn without_nulls(mut value: Value) -> Value {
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

/// One JSON object a line. Each waits for the next, so that the last can take the warnings.
pub(crate) struct JsonLines<'a> {
    out: &'a mut dyn Write,
    /// The members so far, each with a comma after it.
    members: Vec<u8>,
    waiting: Vec<u8>,
}

impl<'a> JsonLines<'a> {
    pub(crate) fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            members: Vec::new(),
            waiting: Vec::new(),
        }
    }

    #[inline(always)]
    fn push(&mut self, text: &str) {
        self.members.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    fn push_key(&mut self, key: &str) {
        self.push("\"");
        self.push(key);
        self.push("\":");
    }

    fn push_text(&mut self, text: &str) {
        let is_plain = |byte| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
        if !text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
            return self.push(&printable(&Value::from(text).to_string()));
        }
        self.push("\"");
        self.push(text);
        self.push("\"");
    }

    fn push_hex(&mut self, Hex(number): Hex) {
        let digits = (0..=number.max(1).ilog2() / 4).rev();
        let digit = |place| b"0123456789abcdef"[(number >> (4 * place) & 0xf) as usize];
        self.push("\"0x");
        self.members.extend(digits.map(digit));
        self.push("\"");
    }

    fn close(&mut self, bracket: &str) {
        self.members.pop_if(|last| *last == b',');
        self.push(bracket);
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        if self.waiting.pop().is_some() {
            self.waiting.extend_from_slice(b"}\n");
            self.out.write_all(b"{")?;
            self.out.write_all(&self.waiting)?;
        }
        self.waiting.clear();
        Ok(())
    }
}

impl Sink for JsonLines<'_> {
    // Inlined, so that each key is a constant.
    #[inline(always)]
    fn put(&mut self, key: &str, value: Scalar) {
        if matches!(value, Scalar::Absent) {
            return;
        }
        self.push_key(key);
        match value {
            Scalar::Flag(true) => self.push("true"),
            Scalar::Flag(false) | Scalar::Absent => self.push("false"),
            Scalar::Unsigned(number) => self.push(itoa::Buffer::new().format(number)),
            Scalar::Signed(number) => self.push(itoa::Buffer::new().format(number)),
            Scalar::Hex(number) => self.push_hex(number),
            Scalar::Text(text) => self.push_text(text),
        }
        self.push(",");
    }

    fn group(&mut self, key: &str, fill: impl FnOnce(&mut Self)) {
        self.push_key(key);
        self.push("{");
        fill(self);
        self.close("},");
    }

    fn list(&mut self, key: &str, items: &[impl Describe + Display]) {
        self.push_key(key);
        self.push("[");
        for item in items {
            self.push("{");
            item.describe(self);
            self.close("},");
        }
        self.close("],");
    }
}

impl LineSink for JsonLines<'_> {
    fn end_line(&mut self) -> io::Result<()> {
        self.write_waiting()?;
        std::mem::swap(&mut self.members, &mut self.waiting);
        Ok(())
    }

    fn finish(mut self, warnings: &Warnings) -> io::Result<()> {
        let warnings = warnings.messages();
        if !self.waiting.is_empty() && !warnings.is_empty() {
            write!(
                self.waiting,
                "\"warnings\":{},",
                printable(&Value::from(warnings).to_string())
            )?;
        }
        self.write_waiting()
    }
}
