// SPDX-License-Identifier: GPL-2.0

//! Functions and variables by address.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::elf::Segment;
use super::lines::Lines;

/// The symbols by which perf records where a kernel starts and ends.
pub(super) const LANDMARKS: [&str; 4] = ["_text", "_stext", "_etext", "_edata"];
const HINT_STEP: u64 = 16;
const MOST_HINTS: usize = 1 << 14;
pub(super) const PLT_SUFFIX: &str = "@plt";

/// What is known of one program, kernel or JIT compiler.
#[derive(Default)]
pub(super) struct Symbols {
    pub(super) functions: SymbolTable,
    pub(super) variables: SymbolTable,
    /// The addresses of the [`LANDMARKS`].
    pub(super) landmarks: FxHashMap<String, u64>,
    pub(super) segments: Vec<Segment>,
    pub(super) lines: Option<Lines>,
    /// Whether only the exported functions have names.
    pub(super) is_stripped: bool,
}

pub(super) struct Symbol {
    pub(super) start: u64,
    end: u64,
    pub(super) raw_name: Box<str>,
    demangled: OnceCell<Option<Box<str>>>,
}

impl Symbol {
    pub(super) fn new(start: u64, end: u64, raw_name: &str) -> Self {
        Self {
            start,
            end,
            raw_name: raw_name.into(),
            demangled: OnceCell::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        let demangled = self.demangled.get_or_init(|| {
            let name = self.raw_name.strip_suffix(PLT_SUFFIX);
            let suffix = name.map_or("", |_| PLT_SUFFIX);
            Some((demangle(name.unwrap_or(&self.raw_name))? + suffix).into())
        });
        demangled.as_ref().unwrap_or(&self.raw_name)
    }
}

#[derive(Default)]
pub(super) struct SymbolTable {
    /// Apart from the symbols, so that a search touches little memory.
    extents: Vec<Range<u64>>,
    /// What was last found for each [`HINT_STEP`] bytes, wrapping around. It saves most searches.
    hints: Vec<Cell<u32>>,
    symbols: Vec<Symbol>,
}

impl SymbolTable {
    /// Of aliases this keeps the first that reads best: `malloc`, say, and not `__libc_malloc`.
    pub(super) fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_by_key(|symbol| {
            let underscores = symbol.raw_name.bytes().take_while(|&b| b == b'_').count();
            (symbol.start, underscores)
        });
        symbols.dedup_by_key(|symbol| symbol.start);
        let limits = symbols
            .iter()
            .skip(1)
            .map(|next| next.start)
            .chain([u64::MAX]);
        let extents = symbols
            .iter()
            .zip(limits)
            .map(|(s, limit)| s.start..s.end.min(limit));
        Self {
            extents: extents.collect(),
            hints: vec![Cell::new(0); (symbols.len() * 8).min(MOST_HINTS).next_power_of_two()],
            symbols,
        }
    }

    pub(super) fn first_address(&self) -> Option<u64> {
        Some(self.extents.first()?.start)
    }

    /// The index of the symbol that holds `address`.
    #[inline]
    pub(super) fn find(&self, address: u64) -> Option<u32> {
        let hint = self
            .hints
            .get((address / HINT_STEP) as usize & self.hints.len().wrapping_sub(1))?;
        let holds = |index: u32| {
            self.extents
                .get(index as usize)
                .is_some_and(|e| e.contains(&address))
        };
        if !holds(hint.get()) {
            let after = self
                .extents
                .partition_point(|extent| extent.start <= address);
            hint.set(after.saturating_sub(1) as u32);
        }
        holds(hint.get()).then(|| hint.get())
    }

    pub(super) fn get(&self, index: u32) -> Option<&Symbol> {
        self.symbols.get(index as usize)
    }
}

pub(super) fn demangle(name: &str) -> Option<String> {
    use addr2line::gimli::{DW_LANG_C_plus_plus, DW_LANG_Rust};

    // Without the prefix, a C function named `f` would be taken for the type `float`.
    let cpp = || addr2line::demangle(name.starts_with("_Z").then_some(name)?, DW_LANG_C_plus_plus);
    addr2line::demangle(name, DW_LANG_Rust).or_else(cpp)
}
