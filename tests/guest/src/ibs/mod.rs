// SPDX-License-Identifier: GPL-2.0

//! The suites that run on x86.

use crate::{ktap::Test, kunit};

pub fn find(name: &str) -> Option<Vec<Test>> {
    Some(match name {
        "kunit" => kunit::suite(&[], &["rust_perf"]),
        _ => return None,
    })
}
