// SPDX-License-Identifier: GPL-2.0

//! Builds and runs `tools/pmu-report`.

use crate::build;
use anyhow::Result;
use std::{path::PathBuf, process::Command};

/// Returns `cargo ACTION` for the tool.
pub fn cargo(action: &str) -> Command {
    let mut cargo = Command::new("cargo");

    cargo.args([action, "--locked", "--manifest-path"]);
    cargo.arg(build::top().join("tools/pmu-report/Cargo.toml"));
    cargo.env("CARGO_TARGET_DIR", build::cache().join("cargo"));
    cargo
}

/// Builds the tool, and returns its file.
pub fn program() -> Result<PathBuf> {
    build::output(cargo("build").arg("--quiet"))?;
    Ok(build::cache().join("cargo/debug/pmu-report"))
}
