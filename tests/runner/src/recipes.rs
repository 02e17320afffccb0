// SPDX-License-Identifier: GPL-2.0

//! Runs the commands of `Documentation/ibs-recipes.rst`: perf in a guest, and the others here.

use crate::{
    build::{self, System},
    guest::Guest,
    ktap::{expect, Tally},
    profile::{Arch, Profile},
};
use anyhow::{ensure, Result};
use std::{collections::HashMap, env, fs, path::Path, process::Command};

pub const SUITE: &str = "ibs-recipes";

const PAGE: &str = include_str!("../../../Documentation/ibs-recipes.rst");

struct Step {
    command: &'static str,
    /// The lines that the page shows under it.
    shown: Vec<&'static str>,
}

impl Step {
    fn all() -> Vec<Self> {
        let step = |text: &'static str| {
            let mut lines = text.lines().take_while(|line| !line.is_empty());

            Some(Self {
                command: lines.next()?,
                shown: lines.collect(),
            })
        };

        PAGE.split("\n    $ ").skip(1).filter_map(step).collect()
    }

    fn runs_in_guest(&self) -> bool {
        self.command.starts_with("perf ")
    }

    /// Shares differ a little from run to run.
    fn agrees_with(&self, output: &str) -> bool {
        fn words<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
            let words = lines.flat_map(str::split_whitespace);

            words.filter(|word| !word.ends_with('%')).collect()
        }

        self.shown.is_empty() || words(self.shown.iter().copied()) == words(output.lines())
    }
}

/// Builds `faulty.rs` as the page says, and with shared libraries as most users' programs have.
fn compile(directory: &Path) -> Result<()> {
    let mut rustc = Command::new("rustc");

    fs::create_dir_all(directory)?;
    rustc.args(
        "--edition 2021 -O -Crelocation-model=static -Clink-arg=-Wl,--emit-relocs".split(' '),
    );
    rustc.arg("-o").arg(directory.join("program"));
    build::output(rustc.arg(build::top().join("tests/guest/faulty.rs"))).map(drop)
}

/// Returns how many direct branches the recording has, if objdump agrees with each one's target.
fn count_real_branches(shell: impl Fn(&str) -> Result<String>) -> Result<usize> {
    let listing = shell("objdump -d --no-show-raw-insn program")?;
    let code =
        HashMap::<_, _>::from_iter(listing.lines().filter_map(|l| l.trim().split_once(":\t")));
    let mut direct = 0;

    for entry in shell("perf script -i branches.data -F brstack")?.split_whitespace() {
        let fields = Vec::from_iter(entry.split('/').map(|hex| hex.trim_start_matches("0x")));
        // The rest are in libraries.
        let Some(instruction) = code.get(fields[0]) else {
            continue;
        };
        let is_direct = instruction.contains(&format!(" {} <", fields[1]));

        ensure!(
            is_direct || instruction.contains('*') || instruction.starts_with("ret"),
            "{entry} is no branch of {instruction:?}"
        );
        direct += usize::from(is_direct);
    }
    Ok(direct)
}

pub fn run() -> Result<Tally> {
    let (system, steps) = (System::build(Arch::X86, "test")?, Step::all());
    let files = build::cache().join(SUITE);
    let mut script = String::from("set -e; modprobe amd_ibs_rust; cp program /out; cd /out\n");

    for (number, step) in steps.iter().enumerate().filter(|(_, s)| s.runs_in_guest()) {
        script += &format!("su user -c '{}' >{number}.log\n", step.command);
    }
    compile(&files)?;
    let guest = Guest {
        script: Some(script.into()),
        files: Some(files),
        kernel_arguments: "kunit.enable=0",
        ..Guest::new(&system, Profile::find("zen4-decoding")?, SUITE)
    };

    println!("# {SUITE} on {}", guest.profile.name);
    guest.run().inspect_err(|_| print!("{}", guest.output()))?;

    // perf2bolt calls perf, and this machine's may be too old for the recording.
    let path = format!("{}/bin:{}", system.root.display(), env::var("PATH")?);
    let shell = |command: &str| {
        let mut sh = Command::new("/bin/sh");

        build::output(
            sh.args(["-c", command])
                .env("PATH", &path)
                .current_dir(guest.out()),
        )
    };
    let mut tally = Tally::default();

    for (number, step) in steps.iter().enumerate() {
        let output = match step.runs_in_guest() {
            true => Ok(fs::read_to_string(
                guest.out().join(format!("{number}.log")),
            )?),
            false => shell(step.command),
        };
        let check = |output: String| expect(step.agrees_with(&output), output);

        tally.judge(step.command, output.and_then(check));
    }
    tally.judge(
        "the recorded branches are the program's",
        count_real_branches(shell).and_then(|count| expect(count > 100, count)),
    );
    Ok(tally)
}
