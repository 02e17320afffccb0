// SPDX-License-Identifier: GPL-2.0

//! `make demo`.

use crate::{
    build::{self, System},
    guest::Guest,
    profile::{Arch, Profile},
    report_tool,
    table::Table,
};
use anyhow::Result;
use std::{fs, path::PathBuf};

/// Runs a script of `tests/demo`, and returns the directory with what it left in `/out`.
fn show(system: &System, profile: &str, script: &str, table: Option<&str>) -> Result<PathBuf> {
    let tests = build::top().join("tests");
    let table = table.map(|name| Table::read(&tests.join("samples").join(name), system.arch));
    let guest = Guest {
        script: Some(fs::read(
            tests.join("demo").join(script).with_extension("sh"),
        )?),
        table: table.transpose()?,
        echo: true,
        ..Guest::new(system, Profile::find(profile)?, &format!("demo-{script}"))
    };

    guest.run()?;
    Ok(guest.out())
}

fn report(system: &System, command: &str, out: PathBuf) -> Result<()> {
    let recording = out.join(command).with_extension("data");
    let mut tool = report_tool::cargo("run");

    println!("\n=== pmu-report {command} {}", recording.display());
    tool.args(["--quiet", "--", command]).arg(recording);
    tool.arg("--symfs").arg(&system.root);
    tool.arg("--kallsyms").arg(out.join("kallsyms"));
    for line in build::output(&mut tool)?.lines().take(20) {
        println!("{line}");
    }
    Ok(())
}

pub fn main() -> Result<()> {
    let x86 = System::build(Arch::X86, "bench")?;
    let ibs = show(&x86, "zen4", "ibs", None)?;
    show(&x86, "zen4", "captures", Some("ibs-captures.tsv"))?;

    let power = System::build(Arch::Power, "bench")?;
    let hazards = show(&power, "power9", "power", Some("sier.tsv"))?;

    eprintln!("==> Building pmu-report");
    build::output(&mut report_tool::cargo("build"))?;
    report(&x86, "ibs", ibs)?;
    report(&power, "hazards", hazards)
}
