// SPDX-License-Identifier: GPL-2.0

//! Builds and runs `tools/pmu-report`.

use crate::build;
use std::process::Command;

/// Returns `cargo ACTION` for the tool.
pub fn cargo(action: &str) -> Command {
    let mut cargo = Command::new("cargo");

    cargo.args([action, "--locked", "--manifest-path"]);
    cargo.arg(build::top().join("tools/pmu-report/Cargo.toml"));
    cargo.env("CARGO_TARGET_DIR", build::cache().join("cargo"));
    cargo
}
