// SPDX-License-Identifier: GPL-2.0

//! Columns of text for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::printable;

/// A longer cell, such as a C++ name, pushes its own row out and leaves the others alone.
const WIDEST_COLUMN: usize = 60;

#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
}

pub(crate) struct Table {
    alignments: Vec<Align>,
    rows: Vec<Vec<String>>,
    /// Lines that stand outside the columns, each with the index of the row above it.
    notes: Vec<(usize, String)>,
}

impl Table {
    pub(crate) fn new(alignments: impl IntoIterator<Item = Align>) -> Self {
        Self {
            alignments: alignments.into_iter().collect(),
            rows: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells = cells.into_iter().map(|c| printable(c.as_ref()).into());
        self.rows.push(cells.collect());
    }

    /// Adds an indented line below the last row.
    pub(crate) fn push_note(&mut self, note: &str) {
        self.notes
            .push((self.rows.len() - 1, printable(note).into()));
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut widths = vec![0; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, WIDEST_COLUMN);
            }
        }

        let mut notes = self.notes.iter().peekable();
        for (index, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for ((cell, width), align) in row.iter().zip(&widths).zip(&self.alignments) {
                let gap = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(match align {
                    Align::Left => [cell, &gap, "  "],
                    Align::Right => [&gap, cell, "  "],
                });
            }
            writeln!(out, "{}", line.trim_end())?;
            while let Some((_, note)) = notes.next_if(|note| note.0 == index) {
                writeln!(out, "         {note}")?;
            }
        }
        Ok(())
    }
}
