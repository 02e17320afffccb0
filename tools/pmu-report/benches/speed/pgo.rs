// SPDX-License-Identifier: GPL-2.0

//! `pmu-report pgo` against `perf script`, on branch stacks of a program with some 80,000 blocks.

use crate::input::{compile, sampled, write_samples, SIZES};
use crate::support::amd::ZEN4;
use crate::support::compiled::{hex, Compiled, BASE};
use crate::support::traced::{stack_event, TaggedBranch, TaggedOp};
use crate::support::writer::Writer;
use crate::timing::{compare, heading, time_once};

const CONVERT: &str = "pgo --binary app --for bolt -o -";
/// The fields that `llvm-profgen` asks perf for.
const SCRIPT: &str = "perf script -F ip,brstack";

/// Each instruction, with its target if it is a jump.
fn instructions(app: &Compiled) -> Vec<(u64, Option<u64>)> {
    let listing = app.run("objdump -d --no-show-raw-insn -j .text app");
    let (_, ours) = listing.split_once("<function_0>:").unwrap();
    let instructions = ours.lines().filter_map(|line| line.split_once(":\t"));
    let parse = |(address, text): (&str, &str)| {
        let target = text
            .split_whitespace()
            .nth(1)
            .filter(|_| text.starts_with('j'));
        (BASE + hex(address), target.map(|target| BASE + hex(target)))
    };
    instructions.map(parse).collect()
}

fn write_recording(app: &Compiled, instructions: &[(u64, Option<u64>)], samples: u64) {
    let writer = Writer::new(false, "x86_64", ZEN4.cpuid, &[stack_event(0)]);
    write_samples(app, writer, samples, |writer, rng| {
        let (ip, target) = sampled(rng, instructions);
        let branch = target.map(|to| TaggedBranch {
            from: ip,
            to,
            taken: rng.bool(),
        });
        TaggedOp { ip, branch }.write(writer, 100_000);
    });
    heading(&format!("{samples} branch stacks"));
}

pub fn run() {
    let app =
        compile(|n| format!("while (p->cells[{n}] > n) if (p->cells[n]++ & 1) p = p->next;\n"));
    let instructions = instructions(&app);

    for samples in SIZES {
        write_recording(&app, &instructions, samples);
        compare(&app, [CONVERT, SCRIPT], ["B ", "/P/"]);
    }
    write_recording(&app, &instructions, 10_000_000);
    time_once(&app, CONVERT);
}
