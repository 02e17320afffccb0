// SPDX-License-Identifier: GPL-2.0

//! Which suites `make test` runs, and where.

mod power;
mod x86;

/// A suite of `pmu-test`. It gets a boot of its own on each profile.
pub struct Suite {
    pub name: &'static str,
    pub profiles: &'static [&'static str],
    /// A flavour of `scripts/kernel.sh`.
    pub kernel: &'static str,
    /// A table for the model to replay, relative to the checkout.
    pub samples: Option<&'static str>,
    pub kernel_arguments: &'static str,
    /// The suite shows a bug in C, so it also passes if the kernel crashes in this function.
    pub may_crash_in: Option<&'static str>,
}

impl Suite {
    pub const fn new(name: &'static str, profiles: &'static [&'static str]) -> Self {
        Self {
            name,
            profiles,
            kernel: "test",
            samples: None,
            kernel_arguments: "",
            may_crash_in: None,
        }
    }
}

const SHARED: &[Suite] = &[
    Suite::new("selfcheck", &["zen4", "no-ibs", "power9"]),
    Suite::new("example", &["no-ibs", "power9"]),
    Suite {
        kernel: "fixed",
        kernel_arguments: "c_is_fixed=1",
        ..Suite::new("c-fixes", &["power10", "excavator", "next"])
    },
];

pub fn all() -> impl Iterator<Item = &'static Suite> {
    // POWER boots slowly, so it goes first and the short runs fill the gaps.
    [power::SUITES, SHARED, x86::SUITES].into_iter().flatten()
}
