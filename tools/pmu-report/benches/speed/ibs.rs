// SPDX-License-Identifier: GPL-2.0

//! Every command that reports on IBS ops.

use fastrand::Rng;

use crate::input::{pointer_chaser, sampled, write_samples, SIZES};
use crate::support::amd::{OP_CTL, ZEN4};
use crate::timing::{compare, heading, time_each_format, time_once};
use crate::{has_libdw, BY_SYMBOL};

const BY_LINE: &str = "ibs --by line --limit 0";

fn random_op(rng: &mut Rng, instructions: &[u64]) -> [u64; 9] {
    let ip = sampled(rng, instructions);
    let (data, data3) = match rng.u8(..100) {
        0..4 => (0, 0x16_0081 | rng.u64(100..1000) << 32), // load from memory
        4..10 => (0, 0x6_0081 | rng.u64(10..40) << 32),    // load from L2
        10..35 => (0, 0x6_0001),                           // load from L1
        35..50 => (0, 0x6_0002),                           // store
        50..70 => (1 << 37 | rng.u64(..2) << 36, 0),       // branch
        _ => (0, 0),
    };
    [
        OP_CTL,
        ip,
        data,
        3,
        data3,
        rng.u64(..1 << 47),
        rng.u64(..1 << 40),
        ip,
        0,
    ]
}

pub fn run() {
    let (app, instructions) = pointer_chaser();
    let record = |samples| {
        write_samples(&app, ZEN4.writer(), samples, |writer, rng| {
            ZEN4.op(writer, random_op(rng, &instructions))
        });
        heading(&format!("{samples} IBS ops"));
    };

    for samples in SIZES {
        record(samples);
        compare(&app, ["ibs --limit 0", BY_SYMBOL], ["function_99"; 2]);
        compare(&app, ["", BY_SYMBOL], ["node", "function_99"]);
        if has_libdw() {
            let lines = [BY_LINE, "perf report --stdio --sort srcline"];
            compare(&app, lines, [".c:10"; 2]);
        }
        let lines = ["samples --format json", "perf script"];
        compare(&app, lines, ["function_99"; 2]);
        for line in [
            "summary",
            "ibs",
            "ibs --by line",
            "ibs --by field",
            "ibs --by cache-line --limit 20",
            "latency",
            "diff perf.data",
            "samples",
        ] {
            time_each_format(&app, line);
        }
        time_once(&app, "pprof -o -");
    }

    record(10_000_000);
    for line in [
        "",
        "ibs --limit 0",
        BY_LINE,
        "ibs --by field",
        "ibs --by cache-line",
        "samples --format json",
    ] {
        time_once(&app, line);
    }
}
