// SPDX-License-Identifier: GPL-2.0

//! The command line, and a module for each command.

mod coresight;
mod groups;
mod hazards;
mod ibs;
mod ibs_metrics;
mod samples;
mod summary;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::output::{Format, Warnings};
use crate::recording::Recording;

const EXAMPLES: &str = "\
Examples:
  Which functions miss the caches, on AMD:
    perf record -a -R -e ibs_op// -- ./workload
    pmu-report ibs perf.data --sort l1_misses

  What holds instructions up, on POWER:
    perf record -e r401e0 --intr-regs=sier -- ./workload
    pmu-report hazards perf.data

  A recording from another machine:
    pmu-report ibs perf.data --symfs rootfs --vmlinux vmlinux

  Every sample with its registers, from a pipe:
    perf record --intr-regs -o - -- ./workload | pmu-report samples - --format json";

/// Turns IBS, hazard, register and CoreSight recordings of Linux perf into answers
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    /// What to report.
    #[command(subcommand)]
    pub command: Command,
}

/// A report and its options.
#[derive(Subcommand)]
pub enum Command {
    /// The machine, the events, and counts of samples, lost records and throttling
    #[command(after_help = "Example:\n  pmu-report summary perf.data --format json")]
    Summary(Input),
    /// AMD IBS: cache, TLB, branch and latency figures by function
    #[command(after_help = "Examples:
  pmu-report ibs perf.data --sort l3_miss_percent
  pmu-report ibs perf.data --by instruction --format csv")]
    Ibs(ibs::Options),
    /// POWER: instruction types, hazards and stalls by function
    #[command(after_help = "Example:\n  pmu-report hazards perf.data --kallsyms kallsyms")]
    Hazards(hazards::Options),
    /// Every sample, with its decoded IBS data, hazard data and registers
    #[command(after_help = "Example:\n  pmu-report samples perf.data --format json | jq .ibs")]
    Samples(samples::Options),
    /// Arm CoreSight: each CPU's trace metadata
    #[command(after_help = "Example:\n  pmu-report coresight perf.data")]
    Coresight(Input),
}

/// The options of every command.
#[derive(Args)]
pub struct Input {
    /// The recording, or - for standard input
    file: PathBuf,
    /// How to write the report
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

impl Command {
    fn file(&self) -> &Path {
        match self {
            Self::Summary(input) | Self::Coresight(input) => &input.file,
            Self::Ibs(options) => &options.input.file,
            Self::Hazards(options) => &options.input.file,
            Self::Samples(options) => &options.input.file,
        }
    }

    /// Reads the recording that `open` gives for the path that the user named, and writes the report to `out`.
    pub fn run(
        &self,
        open: &dyn Fn(&Path) -> Result<Recording>,
        out: &mut dyn Write,
        warnings: &Warnings,
    ) -> Result<()> {
        let recording = open(self.file())?;
        match self {
            Self::Summary(input) => summary::run(input.format, recording, out, warnings),
            Self::Ibs(options) => ibs::run(options, recording, out, warnings),
            Self::Hazards(options) => hazards::run(options, recording, out, warnings),
            Self::Samples(options) => samples::run(options, recording, out, warnings),
            Self::Coresight(input) => coresight::run(input.format, recording, out, warnings),
        }
    }
}
