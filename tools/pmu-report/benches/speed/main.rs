// SPDX-License-Identifier: GPL-2.0

//! Times `pmu-report` and perf side by side, on constructed recordings of a compiled program.
//!
//! `cargo bench` runs all the [`PARTS`], and `cargo bench --bench speed NAME` one of them. It needs
//! gcc, binutils, GNU time, 1.2 GB of temporary space, and perf on the `PATH` or as `$PERF`.

mod coresight;
mod hazards;
mod ibs;
mod input;
mod pgo;
mod stacks;
#[path = "../../tests/support/mod.rs"]
mod support;
mod timing;

use std::env::args;

const PARTS: [(&str, fn()); 5] = [
    ("ibs", ibs::run),
    ("stacks", stacks::run),
    ("hazards", hazards::run),
    ("coresight", coresight::run),
    ("pgo", pgo::run),
];
const BY_SYMBOL: &str = "perf report --stdio --sort sym";

/// A perf without libdw or libunwind finds neither lines nor callers, and is not compared on those.
fn has_libdw() -> bool {
    args().all(|word| word != "--without-libdw")
}

fn main() {
    let wanted = Vec::from_iter(args().skip(1).filter(|word| !word.starts_with('-')));
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run();
        }
    }
}
