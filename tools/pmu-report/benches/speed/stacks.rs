// SPDX-License-Identifier: GPL-2.0

//! The commands that unwind the stacks of `--call-graph dwarf`, as `pmu-report record` takes them.

use crate::support::snapshot::Snapshot;
use crate::timing::{compare, heading, time_once};
use crate::{has_libdw, BY_SYMBOL};

pub fn run() {
    let snapshot = Snapshot::new();
    for stacks in [1000, 50_000] {
        let recording = snapshot.repeated("x86_64", snapshot.ip(), usize::MAX, stacks);
        snapshot.app.write("perf.data", recording);
        heading(&format!("{stacks} copied stacks"));
        if has_libdw() {
            let report = format!("{BY_SYMBOL} --no-inline");
            compare(&snapshot.app, ["", &report], ["called from", "_start"]);
            let lines = ["samples --format json", "perf script --no-inline"];
            compare(&snapshot.app, lines, ["_start"; 2]);
        }
        time_once(&snapshot.app, "pprof -o -");
    }
}
