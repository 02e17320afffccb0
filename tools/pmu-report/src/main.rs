// SPDX-License-Identifier: GPL-2.0

//! The `pmu-report` program: arguments, input, progress and exit status.

mod out_of_memory;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use pmu_report::commands::{Cli, Command};
use pmu_report::output::{printable, Warnings};
use pmu_report::progress;
use pmu_report::recording::Recording;

fn main() -> ExitCode {
    let cli = Cli::new(std::env::args_os());
    let warnings = Warnings::default();
    let result = run(&cli, &warnings);

    for warning in warnings.messages() {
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

fn run(cli: &Cli, warnings: &Warnings) -> Result<()> {
    // A bar would garble rows that are printed while the file is read.
    let prints_early =
        matches!(cli.command, Some(Command::Samples(_))) && io::stdout().is_terminal();
    let open = |path: &Path| {
        let bar = match prints_early {
            true => ProgressBar::hidden(),
            false => progress::delayed_bar(),
        };
        Recording::open(path, bar, warnings).with_context(|| path.display().to_string())
    };

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    cli.run(&open, &mut out, warnings)?;
    Ok(out.flush()?)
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
