// SPDX-License-Identifier: GPL-2.0

//! The line of the user's that some samples mostly come from.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde_json::json;

use crate::output::{file_name, to_object, Object};
use crate::recording::Header;
use crate::symbols::{Line, Location, Symbolizer, UNKNOWN};

/// A line, or a function that has none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    line: Option<Line>,
    function: Location,
}

/// Adds up the weights of equal keys. The heaviest comes first.
pub(super) fn heaviest<K: Ord, W: Copy + Default + Ord + AddAssign>(
    weights: impl IntoIterator<Item = (K, W)>,
) -> Vec<(K, W)> {
    let mut sums = BTreeMap::<K, W>::new();
    for (key, weight) in weights {
        *sums.entry(key).or_default() += weight;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
    sums
}

impl Place {
    pub(super) fn of(code: Location, header: &Header, symbols: &Symbolizer) -> Self {
        Self {
            line: symbols.own_line(header, code),
            function: code.whole_symbol(),
        }
    }

    pub(super) fn names(self, symbols: &Symbolizer) -> Object {
        to_object(json!({
            "function": symbols.function_name(self.function),
            "own_file": self.line.map(|line| line.file),
            "own_line": self.line.and_then(|line| line.number),
        }))
    }

    pub(super) fn title(self, symbols: &Symbolizer) -> String {
        let library = symbols.library_path(self.function).map(file_name);
        let function = symbols.bare_function_name(self.function);
        let function = function.unwrap_or_else(|| library.unwrap_or(UNKNOWN).into());
        match self.line {
            Some(line) => format!("{line} ({function})"),
            None => function,
        }
    }

    pub(super) fn text(self, header: &Header, symbols: &Symbolizer) -> Option<String> {
        symbols.text(header, self.function, self.line?)
    }
}
