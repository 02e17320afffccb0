// SPDX-License-Identifier: GPL-2.0

//! The suites of `make test` that run on this machine, and not in a guest.

use crate::{build, ktap::Tally, report_tool, setting};
use anyhow::{Context, Result};
use std::{fs, path::PathBuf, process::Command};

pub const SUITES: [&str; 2] = ["pmu-report", "runner"];

/// The guest suite whose recordings pmu-report is checked on.
pub const RECORDING_SUITE: &str = "ibs-recordings";

fn cargo_test(cargo: &mut Command) -> Result<Tally> {
    let output = cargo.output().context("cannot run cargo")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let count = |verdict| {
        let lines = text.lines().filter(|line| line.starts_with("test "));
        lines.filter(|line| line.ends_with(verdict)).count()
    };
    let mut tally = Tally {
        passed: count("... ok"),
        failed: count("... FAILED"),
        skipped: 0,
    };

    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("test result"))
    {
        println!("  {line}");
    }
    if !output.status.success() {
        print!("{}", String::from_utf8_lossy(&output.stderr));
        tally.failed = tally.failed.max(1);
    }
    Ok(tally)
}

/// `cargo package` unpacks its result away from this tree, and builds it there.
fn builds_from_its_package() -> Result<Tally> {
    let mut cargo = report_tool::cargo("package");
    let mut tally = cargo_test(cargo.arg("--allow-dirty"))?;
    let verdict = if tally.failed == 0 { "ok" } else { "FAILED" };

    println!("  test builds_from_its_package ... {verdict}");
    tally.passed = 1 - tally.failed;
    Ok(tally)
}

pub fn run(suite: &str) -> Result<Tally> {
    println!("# {suite} on this machine");
    if suite == "pmu-report" {
        let mut tally = cargo_test(&mut report_tool::cargo("test"))?;

        if setting("PMU_REPORT_RECORDINGS").is_some() {
            let only_those = ["--test", "cli", "real_recordings", "--", "--ignored"];
            tally += cargo_test(report_tool::cargo("test").args(only_those))?;
        }
        tally += builds_from_its_package()?;
        return Ok(tally);
    }

    let mut cargo = Command::new("cargo");
    cargo.args(["test", "--locked", "--package", suite, "--manifest-path"]);
    cargo_test(cargo.arg(build::top().join("tests/Cargo.toml")))
}

/// Checks pmu-report against `perf report -D` on what [`RECORDING_SUITE`] left for `profiles`.
pub fn check_recordings(profiles: &[&str]) -> Result<Tally> {
    let mut tally = Tally::default();

    for profile in profiles {
        let out: PathBuf = ["runs", &format!("{RECORDING_SUITE}-{profile}"), "out"]
            .iter()
            .collect();
        let mut cargo = report_tool::cargo("test");

        println!("# pmu-report on the recordings of {profile}");
        cargo.args(["--test", "guest", "--", "--ignored", "--show-output"]);
        cargo.env(
            "PMU_REPORT_GUEST_RECORDINGS",
            fs::canonicalize(build::cache().join(out))?,
        );
        tally += cargo_test(&mut cargo)?;
    }
    Ok(tally)
}
