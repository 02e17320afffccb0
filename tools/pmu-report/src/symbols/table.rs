// SPDX-License-Identifier: GPL-2.0

//! Functions or variables by address, where their ranges may nest and overlap.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::names::{are_one_function, demangle};

const HINT_STEP: u64 = 16;
const MOST_HINTS: usize = 1 << 16;

pub(super) struct Symbol {
    pub(super) range: Range<u64>,
    pub(super) raw_name: Box<str>,
    demangled: OnceCell<Option<Box<str>>>,
}

impl Symbol {
    pub(super) fn new(range: Range<u64>, raw_name: &str) -> Self {
        Self {
            range,
            raw_name: raw_name.into(),
            demangled: OnceCell::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        let demangled = self
            .demangled
            .get_or_init(|| demangle(&self.raw_name).map(Into::into));
        demangled.as_ref().unwrap_or(&self.raw_name)
    }
}

/// Addresses that all belong to one symbol.
struct Extent {
    range: Range<u64>,
    symbol: u32,
}

#[derive(Default)]
pub(super) struct SymbolTable {
    /// In order, and without overlap.
    extents: Vec<Extent>,
    /// What was last found for each [`HINT_STEP`] bytes, wrapping around. It saves most searches.
    hints: Vec<Cell<u32>>,
    symbols: Vec<Symbol>,
}

impl SymbolTable {
    /// An address belongs to the symbol that starts last before it, and then to the shortest. Of
    /// aliases, it is the first that reads best: `malloc`, say, and not `__libc_malloc`.
    pub(super) fn innermost_wins(mut symbols: Vec<Symbol>) -> Self {
        symbols.reverse();
        symbols.sort_by_key(|symbol| {
            let underscores = symbol.raw_name.bytes().take_while(|&b| b == b'_').count();
            (symbol.range.start, Reverse((symbol.range.end, underscores)))
        });
        Self::last_wins(symbols)
    }

    /// An address belongs to the last of `symbols` that has it.
    pub(super) fn last_wins(symbols: Vec<Symbol>) -> Self {
        let range = |index: u32| &symbols[index as usize].range;
        let mut waiting = Vec::from_iter(0..symbols.len() as u32);
        waiting.sort_by_key(|&index| Reverse(range(index).start));

        let (mut extents, mut begun, mut address) = (Vec::new(), BinaryHeap::new(), 0);
        while address != u64::MAX {
            while let Some(index) = waiting.pop_if(|index| range(*index).start <= address) {
                begun.push(index);
            }
            while begun
                .peek()
                .is_some_and(|&index| range(index).end <= address)
            {
                begun.pop();
            }
            let mut end = waiting.last().map_or(u64::MAX, |&next| range(next).start);
            if let Some(&symbol) = begun.peek() {
                end = end.min(range(symbol).end);
                extents.push(Extent {
                    range: address..end,
                    symbol,
                });
            }
            address = end;
        }
        Self {
            hints: vec![Cell::new(0); (extents.len() * 16).min(MOST_HINTS).next_power_of_two()],
            extents,
            symbols,
        }
    }

    pub(super) fn first_address(&self) -> Option<u64> {
        Some(self.extents.first()?.range.start)
    }

    #[inline]
    fn extent(&self, address: u64) -> Option<&Extent> {
        let hint = self
            .hints
            .get((address / HINT_STEP) as usize & self.hints.len().wrapping_sub(1))?;
        let hinted = || {
            let extent = self.extents.get(hint.get() as usize);
            extent.filter(|extent| extent.range.contains(&address))
        };
        hinted().or_else(|| {
            let after = self
                .extents
                .partition_point(|extent| extent.range.start <= address);
            hint.set(after.saturating_sub(1) as u32);
            hinted()
        })
    }

    /// The index of the symbol that `address` belongs to.
    #[inline]
    pub(super) fn find(&self, address: u64) -> Option<u32> {
        Some(self.extent(address)?.symbol)
    }

    pub(super) fn get(&self, index: u32) -> Option<&Symbol> {
        self.symbols.get(index as usize)
    }

    /// The symbol of this index, and the others for just the same addresses.
    pub(super) fn aliases(&self, index: u32) -> impl Iterator<Item = &Symbol> {
        let (before, symbol) = (
            self.symbols.iter().take(index as usize + 1),
            self.get(index),
        );
        before
            .rev()
            .take_while(move |other| symbol.is_some_and(|s| s.range == other.range))
    }

    /// Whether the code at `address` is that of several functions, as when a linker folds them.
    pub(super) fn is_shared(&self, address: u64) -> bool {
        let mut aliases = self.find(address).into_iter().flat_map(|i| self.aliases(i));
        let first = aliases.next().map_or("", |symbol| &symbol.raw_name);
        aliases.any(|other| !are_one_function(first, &other.raw_name))
    }

    /// Whether any addresses have symbols of different names.
    pub(super) fn has_rivals(&self) -> bool {
        self.symbols.iter().any(|symbol| {
            let extent = self
                .extent(symbol.range.start)
                .filter(|_| !symbol.range.is_empty());
            extent.is_some_and(|extent| {
                extent.range.end < symbol.range.end
                    || self.symbols[extent.symbol as usize].raw_name != symbol.raw_name
            })
        })
    }
}
