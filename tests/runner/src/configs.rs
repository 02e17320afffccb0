// SPDX-License-Identifier: GPL-2.0

//! The guests of `make configs`: those that check a release, on kernels of their own.

use crate::{
    boots, jobs, setting,
    suites::{self, Suite},
};
use anyhow::Result;
use std::slice;

/// Zen 3 takes the driver's timer too, and `example` the callbacks that IBS does not have.
const X86: &[(&str, &str)] = &[
    ("ibs-differential", "zen3"),
    ("ibs-perf", "zen4"),
    ("example", "no-ibs"),
];

/// Each flavour of `scripts/kernel.sh`, with its suites and their profiles.
const KERNELS: [(&str, &[(&str, &str)]); 6] = [
    ("debian13", X86),
    ("hardened", X86),
    ("inline", X86),
    ("realtime", X86),
    // The other suites need two CPUs.
    ("uniprocessor", &[("ibs-recordings", "zen4")]),
    ("small-pages", &[("imc-driver", "power10")]),
];

pub fn main() -> Result<()> {
    let mut all = Vec::from_iter(suites::all().filter(Suite::is_for_releases));

    for (kernel, runs) in KERNELS {
        all.extend(runs.iter().map(|(name, profile)| Suite {
            kernel,
            ..Suite::new(name, slice::from_ref(profile))
        }));
    }

    let wanted = setting("KERNEL");
    all.retain(|suite| wanted.as_ref().is_none_or(|wanted| wanted == suite.kernel));
    jobs::run(boots::jobs(all, None)?)?.conclude()
}
