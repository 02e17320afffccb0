// SPDX-License-Identifier: GPL-2.0

//! The `pmu-report` program: arguments, input, progress and exit status.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish};
use pmu_report::commands::{Cli, Command};
use pmu_report::output::{printable, Warnings};
use pmu_report::recording::Recording;

/// Smaller files are read before a progress bar could be seen.
const LONG_FILE: u64 = 64 << 20;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let warnings = Warnings::default();
    let result = run(&cli.command, &warnings);

    for warning in warnings.take() {
        tell("warning", &warning);
    }
    match result {
        Err(error) if !is_broken_pipe(&error) => {
            tell("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(command: &Command, warnings: &Warnings) -> Result<()> {
    let path = command.file();
    // A bar would garble rows that are printed while the file is read.
    let show_progress = !(matches!(command, Command::Samples(_)) && io::stdout().is_terminal());
    let recording =
        open(path, show_progress, warnings).with_context(|| path.display().to_string())?;

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    command.run(recording, &mut out, warnings)?;
    Ok(out.flush()?)
}

fn open(path: &Path, show_progress: bool, warnings: &Warnings) -> Result<Recording> {
    if path == Path::new("-") {
        return Recording::from_stream(io::stdin(), warnings);
    }

    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(
        !metadata.is_dir(),
        "is a directory; for `perf record --kcore`, name the file `data` in it"
    );
    if !metadata.is_file() {
        Recording::from_stream(file, warnings)
    } else if show_progress && metadata.len() >= LONG_FILE {
        let bar = ProgressBar::new(metadata.len()).with_finish(ProgressFinish::AndClear);
        Recording::from_file(bar.wrap_read(file), warnings)
    } else {
        Recording::from_file(file, warnings)
    }
}

fn tell(level: &str, message: &str) {
    // If standard error is closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "pmu-report: {level}: {}", printable(message));
}

/// A reader such as `head` has seen enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
