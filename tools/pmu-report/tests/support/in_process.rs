// SPDX-License-Identifier: GPL-2.0

//! Runs a command without starting a process, for the property tests and the fuzzer.

use std::io::Cursor;
use std::path::Path;

use clap::Parser;
use pmu_report::commands::Cli;
use pmu_report::output::Warnings;
use pmu_report::recording::Recording;

/// Looks for symbols where there are none, whatever paths a damaged recording names.
const NO_SYMBOLS: &str = concat!("--symfs=", env!("CARGO_MANIFEST_DIR"));

pub fn command(line: &str) -> Cli {
    let mut words: Vec<_> = line.split(' ').collect();
    if !matches!(words[0], "summary" | "coresight") {
        words.push(NO_SYMBOLS);
    }
    Cli::parse_from(["pmu-report"].into_iter().chain(words).chain(["-"]))
}

/// Every command in every format.
pub fn all_commands() -> Vec<Cli> {
    let names = ["summary", "ibs", "hazards", "samples", "coresight"];
    let variants = ["table", "json", "csv"].into_iter().flat_map(|format| {
        names.map(|name| match (name, format) {
            ("ibs" | "hazards", "table") => format!("{name} --by instruction"),
            ("ibs" | "hazards", "csv") => format!("{name} --by process --format csv"),
            _ => format!("{name} --format {format}"),
        })
    });
    variants.map(|line| command(&line)).collect()
}

/// Gives the output and the warnings, or `None` for an error. The output must be safe to show.
pub fn run(cli: &Cli, recording: &[u8]) -> Option<(String, Vec<String>)> {
    let warnings = Warnings::default();
    let open = |_: &Path| Recording::from_file(Cursor::new(recording.to_vec()), &warnings);
    let mut out = Vec::new();
    let result = cli.command.run(&open, &mut out, &warnings);

    let text = String::from_utf8(out).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    result.ok().map(|()| (text, warnings.take()))
}
