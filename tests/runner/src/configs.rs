// SPDX-License-Identifier: GPL-2.0

//! The guests of `make configs`.

use crate::{ktap::Tally, setting, suites::Suite, test};
use anyhow::Result;
use std::slice;

/// Zen 3 takes the driver's timer too, and `example` the callbacks that IBS does not have.
const X86: &[(&str, &str)] = &[
    ("ibs-differential", "zen3"),
    ("ibs-perf", "zen4"),
    ("example", "no-ibs"),
];

/// Each flavour of `scripts/kernel.sh`, with its suites and their profiles.
const KERNELS: [(&str, &[(&str, &str)]); 5] = [
    ("debian13", X86),
    ("hardened", X86),
    ("realtime", X86),
    // The other suites need two CPUs.
    ("uniprocessor", &[("ibs-recordings", "zen4")]),
    ("small-pages", &[("imc-driver", "power10")]),
];

pub fn main() -> Result<()> {
    let wanted = setting("KERNEL");
    let mut tally = Tally::default();

    for (kernel, runs) in KERNELS {
        if wanted.as_ref().is_some_and(|wanted| wanted != kernel) {
            continue;
        }

        let suites = Vec::from_iter(runs.iter().map(|(name, profile)| Suite {
            kernel,
            ..Suite::new(name, slice::from_ref(profile))
        }));
        println!("# The {kernel} kernel");
        tally += test::run_guests(&test::jobs(&suites, None)?)?;
    }
    tally.conclude()
}
