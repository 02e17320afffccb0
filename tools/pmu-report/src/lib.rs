// SPDX-License-Identifier: GPL-2.0

//! Reads `perf.data` recordings and reports on their IBS, hazard, register and CoreSight data.
//!
//! The library exists for the program, its tests and its fuzzer. The command line and the output
//! are the stable interface; see `Documentation/pmu-report.rst`.

mod call_tree;
pub mod commands;
mod coresight;
mod dwarf;
mod fields;
mod hazard;
mod ibs;
mod memory;
pub mod output;
mod pprof;
pub mod progress;
pub mod recording;
mod registers;
mod report;
mod symbols;
