// SPDX-License-Identifier: GPL-2.0

//! Reads a table of samples for a model to replay.

use crate::profile::Arch;
use anyhow::{anyhow, bail, ensure, Context, Result};
use csv::StringRecord;
use std::{fs::File, io::Read, path::Path};

const MAX_ROWS: usize = 65536;
const MAX_BYTES: u64 = 64 << 20;
const IBS_COLUMNS: [&str; 10] = [
    "ctl",
    "rip",
    "data",
    "data2",
    "data3",
    "linad",
    "physad",
    "br_target",
    "data4",
    "extd_ctl",
];

/// A table in the form that a model's device takes: little-endian 64-bit words.
///
/// - `ibs-model`: the numbers of op and of fetch rows, then those rows. A row is a mask of the
///   registers that it gives, then a word for each of `IBS_COLUMNS`.
/// - `imc-model`: `ip` and `val` for each row.
/// - `sier-model`: `sier` for each row.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub device: &'static str,
    words: Vec<u64>,
}

/// Makes `Br Target` and `br_target` the same column.
fn column_key(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-'], "")
}

/// The rows under a header.
struct Sheet {
    header: Vec<String>,
    rows: Vec<(usize, StringRecord)>,
}

impl Sheet {
    /// Takes the first separator with which a row is a header.
    fn parse(text: &str) -> Result<Self> {
        for separator in [b'\t', b',', b';'] {
            if let Some(sheet) = Self::split(text, separator)? {
                return Ok(sheet);
            }
        }
        bail!("it needs a header row, with a column ctl, ip or sier")
    }

    fn split(text: &str, separator: u8) -> Result<Option<Self>> {
        let mut rows = Vec::new();

        // Line by line, so that a stray quotation mark in a note cannot swallow later rows.
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let mut reader = csv::ReaderBuilder::new();
            reader
                .delimiter(separator)
                .has_headers(false)
                .trim(csv::Trim::All);

            let Some(row) = reader.from_reader(line.as_bytes()).records().next() else {
                continue;
            };
            let row = row?;
            if row.iter().any(|cell| !cell.is_empty()) && !row[0].starts_with('#') {
                rows.push((index + 1, row));
            }
            ensure!(rows.len() <= MAX_ROWS + 1, "it has over {MAX_ROWS} rows");
        }

        // Titles may stand above the header.
        let names = |row: &StringRecord| row.iter().map(column_key).collect::<Vec<_>>();
        let is_key = |name: &String| ["ctl", "ip", "sier"].contains(&name.as_str());
        let titles = rows
            .iter()
            .position(|(_, row)| names(row).iter().any(is_key));
        let Some(titles) = titles else {
            return Ok(None);
        };
        rows.drain(..titles);
        ensure!(rows.len() > 1, "it has no row of values");

        let header = names(&rows.remove(0).1);
        Ok(Some(Self { header, rows }))
    }

    fn has(&self, column: &str) -> bool {
        self.header.contains(&column_key(column))
    }

    /// The columns that no model uses. One of them may be a register, misspelt.
    fn unknown_columns(&self) -> impl Iterator<Item = &String> {
        let known = [
            &IBS_COLUMNS[..],
            &["kind", "ip", "val", "sier", "source", ""],
        ]
        .concat();

        (self.header.iter()).filter(move |name| !known.iter().any(|k| column_key(k) == **name))
    }

    fn check_shape(&self) -> Result<()> {
        for (index, name) in self.header.iter().enumerate() {
            let repeated = !name.is_empty() && self.header[..index].contains(name);
            ensure!(!repeated, "the header has the column {name:?} twice");
        }
        for (line, row) in &self.rows {
            let overlong = (row.iter().skip(self.header.len())).any(|cell| !cell.is_empty());
            ensure!(!overlong, "line {line} has more cells than the header");
        }
        Ok(())
    }

    fn cell<'a>(&self, row: &'a StringRecord, column: &str) -> &'a str {
        let index = self
            .header
            .iter()
            .position(|name| *name == column_key(column));
        index.and_then(|index| row.get(index)).unwrap_or_default()
    }

    fn value(&self, (line, row): &(usize, StringRecord), column: &str) -> Result<Option<u64>> {
        let cell = self.cell(row, column);
        if matches!(cell, "" | "-") {
            return Ok(None);
        }

        let lower = cell.to_lowercase();
        let digits = lower.strip_prefix("0x").unwrap_or(&lower);
        u64::from_str_radix(digits, 16).map(Some).map_err(|_| {
            anyhow!(
                "line {line}, column {column}: {cell:?} is not a 64-bit hexadecimal number \
                 (in a spreadsheet, format the column as text)"
            )
        })
    }

    fn required(&self, columns: &[&str]) -> Result<Vec<u64>> {
        let mut words = Vec::new();

        for row in &self.rows {
            for column in columns {
                let value = self.value(row, column)?;
                words.push(value.with_context(|| format!("line {} has no {column}", row.0))?);
            }
        }
        Ok(words)
    }

    fn ibs(&self) -> Result<Vec<u64>> {
        let (mut op, mut fetch) = (Vec::new(), Vec::new());

        for row in &self.rows {
            let mut words = [0; 1 + IBS_COLUMNS.len()];
            for (index, column) in IBS_COLUMNS.iter().enumerate() {
                if let Some(value) = self.value(row, column)? {
                    words[0] |= 1 << index;
                    words[1 + index] = value;
                }
            }
            ensure!(words[0] != 0, "line {} gives no register", row.0);
            match self.cell(&row.1, "kind").to_lowercase().as_str() {
                "op" => op.push(words),
                "fetch" => fetch.push(words),
                kind => bail!("line {}: the kind is {kind:?}, not op or fetch", row.0),
            }
        }

        let counts = [op.len() as u64, fetch.len() as u64];
        Ok([&counts[..], op.as_flattened(), fetch.as_flattened()].concat())
    }
}

impl Table {
    pub fn read(path: &Path, arch: Arch) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?
                .take(MAX_BYTES + 1)
                .read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over 64 MiB");
            Self::parse(&bytes, arch)
        };

        read().with_context(|| format!("cannot use the samples table {}", path.display()))
    }

    fn parse(bytes: &[u8], arch: Arch) -> Result<Self> {
        let sheet = Sheet::parse(&encoding_rs::UTF_8.decode(bytes).0)?;
        let has_all = |columns: &[&str]| columns.iter().all(|column| sheet.has(column));
        let (device, words) = match arch {
            Arch::X86 if has_all(&["kind", "ctl"]) => ("ibs-model", sheet.ibs()),
            Arch::X86 => bail!(
                "a header row must name the columns kind, ctl, and any of {}",
                IBS_COLUMNS[1..].join(", ")
            ),
            Arch::Power => match (has_all(&["ip", "val"]), sheet.has("sier")) {
                (true, false) => ("imc-model", sheet.required(&["ip", "val"])),
                (false, true) => ("sier-model", sheet.required(&["sier"])),
                _ => bail!("a header row must name the columns: either ip and val, or sier"),
            },
        };

        sheet.check_shape()?;
        for column in sheet.unknown_columns() {
            eprintln!("warning: the samples table's column {column:?} is not used");
        }
        Ok(Self {
            device,
            words: words?,
        })
    }

    pub fn bytes(&self) -> Vec<u8> {
        (self.words.iter().flat_map(|word| word.to_le_bytes())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "kind\tctl\trip\tdata\nfetch\t1\t-\t-\nop\tff\t-\tabc\n";

    fn error(text: &str, arch: Arch) -> String {
        Table::parse(text.as_bytes(), arch).unwrap_err().to_string()
    }

    #[test]
    fn op_rows_come_first_and_mark_what_they_give() {
        let words = Table::parse(CLEAN.as_bytes(), Arch::X86).unwrap().words;

        assert_eq!(words[..6], [1, 1, 0b101, 0xff, 0, 0xabc]);
        assert_eq!(words[13..15], [0b1, 1]);
    }

    #[test]
    fn a_spreadsheet_export_reads_like_a_clean_file() {
        let saved =
            "\u{feff}Title\r\nData\t\"CTL\"\tKind\t\r\n\t\t\r\n\t 0x1\tFetch\r\nABC\t00ff\top\r\n";
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = Table::parse(CLEAN.as_bytes(), Arch::X86).unwrap();

        assert_eq!(Table::parse(saved.as_bytes(), Arch::X86).unwrap(), clean);
        assert_eq!(Table::parse(&utf16, Arch::X86).unwrap(), clean);
    }

    #[test]
    fn commas_and_semicolons_separate_like_tabs() {
        let clean = Table::parse(CLEAN.as_bytes(), Arch::X86).unwrap();
        let noted =
            "Title\t\nkind\tctl\trip\tdata\tsource\nfetch\t1\t\t\t\"a, b; c\"\nop\tff\t-\tabc";

        for (text, separator) in [(CLEAN, ","), (CLEAN, ";"), (noted, ","), (noted, ";")] {
            let saved = text.replace('\t', separator);
            assert_eq!(Table::parse(saved.as_bytes(), Arch::X86).unwrap(), clean);
        }
    }

    #[test]
    fn errors_name_the_place_and_the_cause() {
        assert!(error("kind\tctl\n\nop\t1.2E+15", Arch::X86).contains("line 3, column ctl"));
        assert!(error("kind\tctl\nload\t1", Arch::X86).contains("not op or fetch"));
        assert!(error("kind ctl\nop 1", Arch::X86).contains("needs a header row"));
        assert!(error("ip\tval\n1\t-", Arch::Power).contains("line 2 has no val"));
        assert!(error("sier\n1\t2", Arch::Power).contains("more cells"));
        assert!(error(CLEAN, Arch::Power).contains("ip and val, or sier"));
    }

    #[test]
    fn too_many_rows_are_refused() {
        let text = format!("sier\n{}", "1\n".repeat(MAX_ROWS + 1));

        assert!(error(&text, Arch::Power).contains("over 65536 rows"));
    }
}
