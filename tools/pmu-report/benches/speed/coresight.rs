// SPDX-License-Identifier: GPL-2.0

//! `pmu-report coresight`, on a recording that is nearly all trace, as real ones are.

use crate::input::{compile, write_rounds};
use crate::support::coresight::{self, ETMV4};
use crate::timing::{heading, time_each_format};

const CPUS: usize = 128;
/// What perf's default AUX buffer holds.
const BUFFER: usize = 4 << 20;

pub fn run() {
    let app = compile(|_| String::new());
    for buffers in [1, 250] {
        let writer = coresight::writer(false, 2, &[(ETMV4, 8); CPUS]);
        write_rounds(&app, writer, buffers, |writer| {
            coresight::add_trace(writer, &vec![0; BUFFER])
        });
        heading(&format!("{} MiB of trace", buffers * (BUFFER as u64 >> 20)));
        time_each_format(&app, "coresight");
        time_each_format(&app, "summary");
    }
}
