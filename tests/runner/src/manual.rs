// SPDX-License-Identifier: GPL-2.0

//! Runs the commands that the manual shows after a prompt, `$` as an ordinary user and `#` as root.

use crate::{
    build::{self, System},
    guest::Guest,
    ktap::{expect, Tally},
    profile::{Arch, Profile},
    report_tool,
    table::Table,
};
use anyhow::{ensure, Context, Result};
use std::{collections::HashMap, env, fs, path::Path, process::Command};

pub const SUITE: &str = "manual";

/// Each page with its profile.
const PAGES: [(&str, &str); 7] = [
    ("amd-ibs", "zen4-decoding"),
    ("ibs-recipes", "zen4-decoding"),
    ("many-machines", "zen4"),
    ("pmu-report", "zen4-decoding"),
    ("writing-a-driver", "no-ibs"),
    ("trace-imc", "power9"),
    ("sier-hazards", "power9"),
];

/// A guest lacks these, so they run here afterwards, on the files that it left.
const HOST_PROGRAMS: [&str; 4] = ["pmu-report", "perf2bolt", "llvm-bolt", "./program.bolt"];

struct Step<'a> {
    as_root: bool,
    command: &'a str,
    /// The lines that the page shows under it.
    shown: String,
}

impl<'a> Step<'a> {
    fn all(page: &'a str) -> Vec<Self> {
        let mut steps = Vec::new();

        for paragraph in page.split("\n\n") {
            let earlier = steps.len();

            for line in paragraph.lines() {
                match line.trim_start().split_once(' ') {
                    Some((prompt @ ("$" | "#"), command)) => steps.push(Self {
                        as_root: prompt == "#",
                        command,
                        shown: String::new(),
                    }),
                    _ => {
                        if let Some(step) = steps[earlier..].last_mut() {
                            step.shown += &format!("{line}\n");
                        }
                    }
                }
            }
        }
        steps
    }

    fn runs_here(&self) -> bool {
        (HOST_PROGRAMS.iter()).any(|program| self.command.starts_with(program))
    }

    /// Numbers differ from run to run, and with them the order of rows. Only a 0 has to stay.
    fn agrees_with(&self, output: &str) -> bool {
        let shape = |word: &str| word.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        let rows_agree = |shown: &str, got: &str| {
            let [shown, got] = [shown, got].map(|row| Vec::from_iter(row.split_whitespace()));
            let words_agree = |(shown, got): (&&str, &&str)| match *shown {
                "0" => *got == "0",
                _ => shape(shown) == shape(got),
            };

            shown.len() == got.len() && shown.iter().zip(&got).all(words_agree)
        };

        (self.shown.lines()).all(|shown| output.lines().any(|got| rows_agree(shown, got)))
    }
}

/// Builds `faulty.rs` as the page says, and with shared libraries as most users' programs have.
fn compile(directory: &Path) -> Result<()> {
    let mut rustc = Command::new("rustc");

    fs::create_dir_all(directory)?;
    rustc.args(
        "--edition 2021 -O -g -Crelocation-model=static -Clink-arg=-Wl,--emit-relocs".split(' '),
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

fn guest_script(steps: &[Step]) -> String {
    let mut script = String::from(
        "set -e; mkdir /etc/modprobe.d /etc/modules-load.d; cd /out; cp /bin/workload .\n\
         [ ! -e /tmp/program ] || cp /tmp/program .\n",
    );

    for (number, step) in steps.iter().enumerate().filter(|(_, s)| !s.runs_here()) {
        script += &match step.as_root {
            true => format!("{{ {}\n}} >{number}.log 2>&1\n", step.command),
            false => format!("su user -c '{}' >{number}.log\n", step.command),
        };
    }
    script
}

fn check_page(name: &str, profile: Profile, files: &Path, tool: &Path) -> Result<Tally> {
    let page = fs::read_to_string(build::top().join(format!("Documentation/{name}.rst")))?;
    let (system, steps) = (System::build(profile.arch(), "test")?, Step::all(&page));
    let hazards = || Table::read(&build::top().join("tests/samples/sier.tsv"), Arch::Power);
    let guest = Guest {
        script: Some(guest_script(&steps).into()),
        files: (profile.arch() == Arch::X86).then(|| files.into()),
        table: (name == "sier-hazards").then(hazards).transpose()?,
        kernel_arguments: "kunit.enable=0",
        ..Guest::new(&system, profile, &format!("{SUITE}-{name}"))
    };
    let mut tally = Tally::default();

    println!("# {SUITE}: {name} on {}", profile.name);
    ensure!(!steps.is_empty(), "{name} shows no command");
    let booted = guest.run().inspect_err(|_| print!("{}", guest.output()));
    tally.judge("the commands in the guest succeed", booted);

    // perf2bolt calls perf, and this machine's may be too old for the recording.
    let path = format!("{}/bin:{}", system.root.display(), env::var("PATH")?);
    let shell = |command: &str| {
        let mut sh = Command::new("/bin/sh");
        let command = command.replace("pmu-report ", "report ");

        sh.arg("-c");
        sh.arg(format!(
            "report() {{ \"$TOOL\" \"$@\" --symfs ..; }}; {command}"
        ));
        sh.env("PATH", &path).env("TOOL", tool);
        build::output(sh.current_dir(guest.out()))
    };

    for (number, step) in steps.iter().enumerate() {
        let log = guest.out().join(format!("{number}.log"));
        let output = match step.runs_here() {
            true => shell(step.command),
            false => fs::read_to_string(log).map_err(Into::into),
        };
        let check = |output: String| expect(step.agrees_with(&output), format!("\n{output}"));

        tally.judge(step.command, output.and_then(check));
    }
    if name == "ibs-recipes" {
        tally.judge(
            "the recorded branches are the program's",
            count_real_branches(shell).and_then(|count| expect(count > 100, count)),
        );
    }
    Ok(tally)
}

/// The demo must print what the README shows of it, in two screens of 50 by 100.
fn check_demo() -> Result<()> {
    let readme = fs::read_to_string(build::top().join("README.md"))?;
    let (_, excerpt) = readme.split_once("```text\n").context("no excerpt")?;
    let step = Step {
        as_root: false,
        command: "make -s demo KERNEL=test 2>&1",
        shown: excerpt.split("```").next().unwrap_or_default().into(),
    };
    let mut sh = Command::new("sh");
    let output = build::output(sh.args(["-c", step.command]).current_dir(build::top()))?;
    let fits = output.lines().count() <= 100 && output.lines().all(|line| line.len() <= 100);

    expect(fits && step.agrees_with(&output), format!("\n{output}"))
}

pub fn run() -> Result<Tally> {
    let [built, files] = ["built", "files"].map(|name| build::cache().join(SUITE).join(name));
    let tool = report_tool::program()?;
    let mut tally = Tally::default();

    compile(&built)?;
    build::script("files.sh", &[&built, &files])?;
    for (name, profile) in PAGES {
        tally += check_page(name, Profile::find(profile)?, &files, &tool)?;
    }
    println!("# {SUITE}: README");
    tally.judge("make demo", check_demo());
    Ok(tally)
}
