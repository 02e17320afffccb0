// SPDX-License-Identifier: GPL-2.0

//! A table of functions by address.

use std::borrow::Cow;

struct Symbol {
    start: u64,
    end: u64,
    name: Box<str>,
}

#[derive(Default)]
pub(super) struct SymbolTable {
    symbols: Vec<Symbol>,
}

impl SymbolTable {
    pub(super) fn push(&mut self, start: u64, end: u64, name: &str) {
        let name = name.into();
        self.symbols.push(Symbol { start, end, name });
    }

    /// Readies the table for lookups. Of aliases it keeps the one that reads best: `malloc`, say,
    /// and not `__libc_malloc`.
    pub(super) fn sorted(mut self) -> Self {
        self.symbols.sort_by_key(|symbol| {
            let underscores = symbol.name.bytes().take_while(|&b| b == b'_').count();
            (symbol.start, underscores)
        });
        self.symbols.dedup_by_key(|symbol| symbol.start);
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// The start of the function that holds `address`.
    pub(super) fn start_of(&self, address: u64) -> Option<u64> {
        self.find(address).map(|symbol| symbol.start)
    }

    /// The demangled name of the function that holds `address`.
    pub(super) fn name_of(&self, address: u64) -> Option<Cow<'_, str>> {
        let name = &*self.find(address)?.name;
        Some(demangle(name).map_or(name.into(), Cow::Owned))
    }

    fn find(&self, address: u64) -> Option<&Symbol> {
        let after = self.symbols.partition_point(|s| s.start <= address);
        self.symbols[..after].last().filter(|s| address < s.end)
    }
}

fn demangle(name: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    // Without the prefix, a C function named `f` would be taken for the type `float`.
    let cpp = name.starts_with("_Z").then_some(name)?;
    cpp_demangle::Symbol::new(cpp).ok()?.demangle().ok()
}
