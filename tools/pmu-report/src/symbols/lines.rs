// SPDX-License-Identifier: GPL-2.0

//! Source lines and inlined functions, from DWARF.

use std::cell::OnceCell;
use std::path::PathBuf;

use addr2line::Loader;

use super::table::demangle;

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) file: &'a str,
    /// The compiler gives no number to code that it cannot ascribe to one line.
    pub(crate) number: Option<u32>,
}

impl<'a> Line<'a> {
    fn new(location: addr2line::Location<'a>) -> Option<Self> {
        Some(Self {
            file: location.file?,
            number: location.line.filter(|&number| number != 0),
        })
    }
}

/// One of the functions that were inlined into each other at an address.
pub(crate) struct Scope<'a> {
    pub(crate) function: Option<String>,
    pub(crate) line: Option<Line<'a>>,
}

/// The DWARF of a file, which is read when it is first needed.
pub(super) struct Lines {
    path: PathBuf,
    /// The file that `dwz` moved shared data to.
    supplement: Option<PathBuf>,
    loader: OnceCell<Option<Loader>>,
}

impl Lines {
    pub(super) fn new(path: PathBuf, supplement: Option<PathBuf>) -> Self {
        Self {
            path,
            supplement,
            loader: OnceCell::new(),
        }
    }

    fn loader(&self) -> Option<&Loader> {
        let load = || Loader::new_with_sup(&self.path, self.supplement.as_ref()).ok();
        self.loader.get_or_init(load).as_ref()
    }

    pub(super) fn line(&self, address: u64) -> Option<Line<'_>> {
        Line::new(self.loader()?.find_location(address).ok()??)
    }

    /// The innermost comes first.
    pub(super) fn scopes(&self, address: u64) -> Option<Vec<Scope<'_>>> {
        let mut frames = self.loader()?.find_frames(address).ok()?;
        let mut scopes = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.as_ref().and_then(|f| f.raw_name().ok());
            scopes.push(Scope {
                function: name.map(|name| demangle(&name).unwrap_or_else(|| name.into())),
                line: frame.location.and_then(Line::new),
            });
        }
        Some(scopes)
    }
}
