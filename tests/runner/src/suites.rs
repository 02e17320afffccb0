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
    pub cpus: u32,
    /// A table for the model to replay, relative to the checkout.
    pub samples: Option<&'static str>,
    pub kernel_arguments: &'static str,
}

impl Suite {
    pub const fn new(name: &'static str, profiles: &'static [&'static str]) -> Self {
        Self {
            name,
            profiles,
            kernel: "test",
            cpus: 2,
            samples: None,
            kernel_arguments: "",
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Suite> {
    x86::SUITES.iter().chain(power::SUITES)
}
