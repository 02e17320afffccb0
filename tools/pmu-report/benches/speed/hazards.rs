// SPDX-License-Identifier: GPL-2.0

//! The commands that report on POWER's marked instructions.

use fastrand::Rng;

use crate::input::{pointer_chaser, sampled, write_samples, SIZES};
use crate::support::power::{POWER9, REG_SIER};
use crate::support::writer::{Event, Writer, SAMPLE_REGS_INTR, TYPE_RAW};
use crate::timing::{compare, heading, time_each_format, time_once};
use crate::BY_SYMBOL;

/// What `perf record` writes before the registers of a 64-bit task.
const ABI_64: u64 = 2;

/// A valid SIER in which every decoded field is random: the worst case for a row's counts.
fn random_sier(rng: &mut Rng) -> u64 {
    const FIELDS: u64 = 0xf << 57 | 7 << 53 | 0x3_ff8e;
    rng.u64(..) & FIELDS | 1 << 22
}

pub fn run() {
    let (app, instructions) = pointer_chaser();
    let event = Event {
        regs_intr: REG_SIER,
        ..Event::new("r401e0", TYPE_RAW, 0x401e0, SAMPLE_REGS_INTR)
    };

    for samples in SIZES {
        let writer = Writer::new(false, "ppc64le", POWER9, std::slice::from_ref(&event));
        write_samples(&app, writer, samples, |writer, rng| {
            let (ip, sier) = (sampled(rng, &instructions), random_sier(rng));
            writer.sample(ip, |b| b.words(&[ABI_64, sier]));
        });
        heading(&format!("{samples} marked instructions"));

        compare(&app, ["hazards", BY_SYMBOL], ["function_0"; 2]);
        compare(&app, ["", BY_SYMBOL], ["function_0"; 2]);
        let lines = ["samples --format json", "perf script -F ip,sym,iregs"];
        compare(&app, lines, ["function_99"; 2]);
        for line in ["hazards", "hazards --by line", "diff perf.data", "samples"] {
            time_each_format(&app, line);
        }
        time_once(&app, "pprof -o -");
    }
}
