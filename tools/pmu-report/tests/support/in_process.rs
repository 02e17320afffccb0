// SPDX-License-Identifier: GPL-2.0

//! Runs a command without starting a process, for the property tests and the fuzzer.

use std::io::Cursor;
use std::path::Path;

use pmu_report::commands::{Cli, Command};
use pmu_report::output::Warnings;
use pmu_report::recording::Recording;

/// Looks for symbols where there are none, whatever paths a damaged recording names.
const NO_SYMBOLS: &str = concat!("--symfs=", env!("CARGO_MANIFEST_DIR"));

pub fn command(line: &str) -> Cli {
    let mut words: Vec<_> = line.split(' ').collect();
    if !matches!(words[0], "summary" | "coresight") {
        words.push(NO_SYMBOLS);
    }
    Cli::new(["pmu-report"].into_iter().chain(words).chain(["-"]))
}

/// Every command, and every format of those that have one.
pub fn all_commands() -> Vec<Cli> {
    let formats = [
        ("table", "cache-line", "instruction"),
        ("json", "data", "line"),
        ("csv", "page", "process"),
    ];
    let lines = formats.into_iter().flat_map(|(format, memory, code)| {
        let lines = [
            "summary".into(),
            format!("ibs --by {memory}"),
            format!("ibs --by {code} --sort latency_p90"),
            format!("hazards --by {code}"),
            format!("diff --by {code} -"),
            "latency".into(),
            "samples --lines".into(),
            "coresight".into(),
        ];
        lines.map(|line: String| format!("{line} --format {format}"))
    });
    lines
        .chain(["pprof -o -", "--time=0,", "ibs --by field --wide"].map(String::from))
        .map(|line| command(&line))
        .collect()
}

/// Gives the output and the warnings, or `None` for an error. The output must be safe to show.
pub fn run(cli: &Cli, recording: &[u8]) -> Option<(String, Vec<String>)> {
    let warnings = Warnings::default();
    let open = |_: &Path| Recording::from_file(Cursor::new(recording.to_vec()), &warnings);
    let mut out = Vec::new();
    let result = cli.run(&open, &mut out, &warnings);

    if matches!(cli.command, Some(Command::Pprof(_))) {
        out.clear();
    }
    let text = String::from_utf8(out).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    result.ok().map(|()| (text, warnings.messages()))
}
