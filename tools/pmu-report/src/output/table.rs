// SPDX-License-Identifier: GPL-2.0

//! Columns of text for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::printable;
use super::shorten::{shorten, without_end};

pub(crate) const SCREEN_WIDTH: usize = 100;
const GAP: &str = "  ";
const NOTE_INDENT: &str = "         ";
/// A longer cell, such as a C++ name, pushes its own row out and leaves the others alone.
const WIDEST_COLUMN: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Align {
    Left,
    Right,
}

pub(crate) struct Table {
    alignments: Vec<Align>,
    rows: Vec<Vec<String>>,
    /// Lines that stand outside the columns, each with the number of rows above it.
    notes: Vec<(usize, String)>,
    fits_screen: bool,
}

impl Table {
    pub(crate) fn new(alignments: impl IntoIterator<Item = Align>) -> Self {
        Self {
            alignments: alignments.into_iter().collect(),
            rows: Vec::new(),
            notes: Vec::new(),
            fits_screen: false,
        }
    }

    /// Shortens the text that would make it wider than a screen, unless it `is_wide`.
    pub(crate) fn fit(self, is_wide: bool) -> Self {
        let fits_screen = !is_wide;
        Self {
            fits_screen,
            ..self
        }
    }

    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells = cells.into_iter().map(|c| printable(c.as_ref()).into());
        self.rows.push(cells.collect());
    }

    /// Adds a line that stands outside the columns.
    pub(crate) fn push_heading(&mut self, heading: &str) {
        self.notes
            .push((self.rows.len(), printable(heading).into()));
    }

    /// Adds an indented line below the last row.
    pub(crate) fn push_note(&mut self, note: &str) {
        self.push_heading(&format!("{NOTE_INDENT}{note}"));
    }

    /// Adds a note that ends with source code.
    pub(crate) fn push_quote(&mut self, quote: &str) {
        let room = match self.fits_screen {
            true => SCREEN_WIDTH - NOTE_INDENT.len(),
            false => usize::MAX,
        };
        self.push_note(&without_end(&printable(quote), room));
    }

    fn widths(&self) -> Vec<usize> {
        let widest = if self.fits_screen {
            SCREEN_WIDTH
        } else {
            WIDEST_COLUMN
        };
        let mut widths = vec![0; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, widest);
            }
        }
        let columns = widths.iter().filter(|&&width| width != 0);
        let needed: usize = columns.map(|width| width + GAP.len()).sum();
        for _ in (SCREEN_WIDTH + GAP.len()..needed).filter(|_| self.fits_screen) {
            let columns = widths.iter_mut().zip(&self.alignments);
            let texts = columns.filter(|column| *column.1 == Align::Left);
            if let Some(width) = texts.map(|column| column.0).max() {
                *width = width.saturating_sub(1);
            }
        }
        widths
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let widths = self.widths();
        let fitted =
            |text: &str, width| shorten(text, if self.fits_screen { width } else { usize::MAX });
        let mut notes = self.notes.iter().peekable();
        for index in 0..=self.rows.len() {
            while let Some((_, note)) = notes.next_if(|note| note.0 == index) {
                writeln!(out, "{}", fitted(note, SCREEN_WIDTH))?;
            }
            let Some(row) = self.rows.get(index) else {
                break;
            };
            let mut line = String::new();
            for ((cell, &width), align) in row.iter().zip(&widths).zip(&self.alignments) {
                let cell = fitted(cell, width);
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(match align {
                    Align::Left => [&cell, &padding, GAP],
                    Align::Right => [&padding, &cell, GAP],
                });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Writes a line that fits a screen.
pub(crate) fn write_line(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", shorten(&printable(text), SCREEN_WIDTH))
}

/// The same for source code.
pub(crate) fn write_quote(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", without_end(&printable(text), SCREEN_WIDTH))
}
