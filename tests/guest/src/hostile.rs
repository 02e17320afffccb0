// SPDX-License-Identifier: GPL-2.0

//! The driver that does the worst that safe code can.

#[path = "../../modules/trick.rs"]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) mod trick;

use crate::{perf::Attr, system::Module};
use std::fs;

pub fn set_registered(on: bool) {
    let digit = u8::from(on).to_string();

    fs::write("/sys/kernel/debug/rust_pmu_hostile/registered", digit).unwrap();
}

pub fn load() -> Module {
    let module = Module::load("rust_pmu_hostile");

    set_registered(true);
    module
}

/// An event of one of its PMUs: `hostile`, `meddler`, `soft` or `uncore`.
pub fn attr(pmu: &str, trick: u64, fields: u64) -> Attr {
    Attr {
        config: trick,
        ..Attr::new(pmu, 1, fields)
    }
}
