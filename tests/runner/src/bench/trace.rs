// SPDX-License-Identifier: GPL-2.0

//! Attributes the instructions of a trace to a driver, to the perf core or to a model.

use std::collections::BTreeMap;

pub struct Symbols(BTreeMap<u64, String>);

impl Symbols {
    /// Reads `/proc/kallsyms`.
    pub fn parse(text: &str) -> Self {
        let symbol = |line: &str| {
            let [address, "t" | "T" | "W", name, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let name = format!("{:#}", rustc_demangle::demangle(name));

            Some((u64::from_str_radix(address, 16).ok()?, name))
        };

        Self(text.lines().filter_map(symbol).collect())
    }

    fn at(&self, address: u64) -> &str {
        (self.0.range(..=address).next_back()).map_or("", |(_, name)| name)
    }
}

/// Says of a function whose instructions it and its callees run.
#[derive(Clone, Copy)]
pub struct Rules {
    /// Measuring lasts from entering one of these until it returns.
    pub is_entry: fn(&str) -> bool,
    /// Counts towards the total only.
    pub is_core: fn(&str) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Own,
    Core,
    Model,
}

#[derive(Default)]
pub struct Cost {
    pub own: u64,
    pub total: u64,
    /// The most bytes of stack that the driver's own code had in use.
    pub stack: u64,
    /// Own instructions by function.
    pub profile: BTreeMap<String, u64>,
}

/// `trace` holds the tracer's three words for each instruction.
pub fn measure(trace: impl Iterator<Item = [u64; 3]>, symbols: &Symbols, rules: Rules) -> Cost {
    let mut cost = Cost::default();
    let mut returns = Vec::new();
    // Each part that is running, with the call depth at which it began.
    let mut parts: Vec<(Part, usize)> = Vec::new();
    let mut stack_top = 0;

    for [address, stack_pointer, call_length] in trace {
        returns.pop_if(|expected| *expected == address);
        parts.retain(|&(_, depth)| depth <= returns.len());

        let function = symbols.at(address);
        let entered = match parts.last().map(|&(part, _)| part) {
            None if (rules.is_entry)(function) => {
                stack_top = stack_pointer;
                Some(Part::Own)
            }
            Some(Part::Own | Part::Core) if function.contains("_model") => Some(Part::Model),
            Some(Part::Own) if (rules.is_core)(function) => Some(Part::Core),
            _ => None,
        };
        parts.extend(entered.map(|part| (part, returns.len())));

        match parts.last() {
            Some((Part::Own, _)) => {
                cost.own += 1;
                cost.total += 1;
                cost.stack = cost.stack.max(stack_top.saturating_sub(stack_pointer));
                *cost.profile.entry(function.into()).or_default() += 1;
            }
            Some((Part::Core, _)) => cost.total += 1,
            _ => {}
        }
        if call_length != 0 {
            returns.push(address + call_length);
        }
    }
    cost
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callees_belong_to_their_caller_and_tail_calls_are_followed() {
        let symbols =
            Symbols::parse("100 T nmi\n200 t handler\n300 t shim\n400 T core\n500 t a_model");
        let rules = Rules {
            is_entry: |function| function == "handler",
            is_core: |function| function == "core",
        };
        let trace = [
            [0x100, 900, 5], // Calls the handler,
            [0x200, 892, 5], // which calls a shim,
            [0x300, 800, 0], // which jumps to the core,
            [0x400, 800, 5], // which calls the same shim.
            [0x301, 700, 0],
            [0x405, 800, 0],
            [0x205, 892, 5], // The handler calls the model.
            [0x500, 600, 0],
            [0x20a, 892, 0],
            [0x105, 900, 0],
        ];
        let cost = measure(trace.into_iter(), &symbols, rules);

        assert_eq!((cost.own, cost.total, cost.stack), (4, 7, 92));
        assert_eq!(cost.profile["shim"], 1);
    }
}
