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

fn report(system: &System, arguments: &str, out: PathBuf) -> Result<()> {
    let command = arguments.split(' ').next().unwrap_or_default();
    let mut tool = report_tool::cargo("run");

    println!("$ pmu-report {arguments} {command}.data");
    tool.args(["--quiet", "--"]).args(arguments.split(' '));
    tool.arg(out.join(command).with_extension("data"));
    tool.arg("--symfs").arg(&system.root);
    tool.arg("--kallsyms").arg(out.join("kallsyms"));
    print!("{}", build::output(&mut tool)?);
    Ok(())
}

pub fn main() -> Result<()> {
    let x86 = System::build(Arch::X86, "bench")?;
    let ibs = show(&x86, "zen4-decoding", "ibs", None)?;

    println!("\npmu-report gets all of that from the first recording (a minute, to build it):");
    report(&x86, "ibs --limit 3", ibs)?;

    let power = System::build(Arch::Power, "bench")?;
    let hazards = show(&power, "power9", "power", Some("sier.tsv"))?;
    report(&power, "hazards --limit 3", hazards)
}
