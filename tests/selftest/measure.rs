// SPDX-License-Identifier: GPL-2.0

//! Profiles a workload with stock perf, and compares two such profiles.

use crate::{
    machine::{output, read, Result},
    workloads::Workload,
};
use std::{
    env,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

/// More than the last-level cache that one core can use.
const CHASE_BYTES: usize = 64 << 20;
/// For a short run, which would otherwise be all preparation.
const SHORT_CHASE_BYTES: usize = 64 << 10;

/// How far the two drivers' shares of samples in the right place may be apart.
const TOLERANCE_PERCENT: usize = 25;

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) module: &'static str,
    /// Present where the hardware is.
    pub(crate) pmu: &'static str,
    pub(crate) arch: &'static str,
    pub(crate) options: &'static str,
    /// The module adds this many bytes to each sample. If none, it serves the PMU.
    pub(crate) added_bytes: usize,
}

pub(crate) struct Settings<'a> {
    pub(crate) directory: &'a Path,
    pub(crate) milliseconds: u64,
}

/// The body of the child process: prints its rounds a second, and the module's reference count.
pub(crate) fn run_workload(workload: Workload, milliseconds: u64, module: &str) {
    let mut round = workload.prepare(match milliseconds {
        ..1000 => SHORT_CHASE_BYTES,
        _ => CHASE_BYTES,
    });
    let (start, mut rounds) = (Instant::now(), 0);

    while start.elapsed() < Duration::from_millis(milliseconds) {
        round();
        rounds += 1;
    }

    let rate = f64::from(rounds) / start.elapsed().as_secs_f64();
    println!("{rate} 0{}", read(format!("/sys/module/{module}/refcnt")));
}

/// Runs the workload under `command`, and returns its speed and whether it saw the module in use.
fn run(mut command: Command, work: (Workload, &str), settings: &Settings) -> Result<(f64, bool)> {
    let (workload, module) = work;

    command.arg(env::current_exe().map_err(|error| error.to_string())?);
    command.args(["--workload", &format!("{workload:?}")]);
    command.args([&settings.milliseconds.to_string(), module]);

    let printed = output(&mut command)?;
    let numbers: Vec<f64> = printed.split_whitespace().flat_map(str::parse).collect();
    match numbers[..] {
        [rate, references] => Ok((rate, references > 0.0)),
        _ => Err(format!("the workload printed {printed:?}")),
    }
}

pub(crate) fn speed_unprofiled(workload: Workload, settings: &Settings) -> Result<f64> {
    Ok(run(Command::new("env"), (workload, "none"), settings)?.0)
}

pub(crate) struct Profile {
    samples: usize,
    /// The share of user samples in the workload's function or, for system calls, of all samples
    /// in the kernel.
    percent_in_place: usize,
    sample_bytes: usize,
    speed: f64,
    module_in_use: bool,
}

impl Profile {
    pub(crate) fn take(target: &Target, workload: Workload, settings: &Settings) -> Result<Self> {
        let file = settings.directory.join("perf.data");
        let read_back =
            |arguments: &[&str]| output(Command::new("perf").args(arguments).arg("-i").arg(&file));
        let mut record = Command::new("perf");

        record
            .args(["record", "--quiet", "--no-buildid-cache", "-o"])
            .arg(&file);
        record.args(target.options.split(' ')).arg("--");
        let (speed, module_in_use) = run(record, (workload, target.module), settings)?;

        let script = read_back(&["script", "-F", "misc,ip,sym"])?;
        let count = |mode, function| {
            let lines = script.lines().filter(|line| line.starts_with(mode));
            lines.filter(|line| line.contains(function)).count()
        };
        let samples = count("", "");
        // Starting the process takes kernel time that has nothing to do with the workload.
        let (in_place, among) = match workload {
            Workload::PointerChase => (count("U", "pointer_chase"), count("U", "")),
            Workload::Mispredict => (count("U", "mispredict"), count("U", "")),
            Workload::SystemCalls => (count("K", ""), samples),
        };

        // As in: 1234 0x5d0 [0x78]: PERF_RECORD_SAMPLE(IP, 0x4002)
        let dump = read_back(&["report", "-D"])?;
        let size = |line: &str| {
            let (_, size) = line
                .split_once("]: PERF_RECORD_SAMPLE")?
                .0
                .split_once("[0x")?;
            usize::from_str_radix(size, 16).ok()
        };

        Ok(Self {
            samples,
            percent_in_place: (100 * in_place).div_ceil(among.max(1)),
            sample_bytes: dump.lines().filter_map(size).max().unwrap_or(0),
            speed,
            module_in_use,
        })
    }

    pub(crate) fn describe(&self, unprofiled: f64) -> String {
        format!(
            "{} samples of {} bytes, {}% in the expected place, overhead {:.1}%",
            self.samples,
            self.sample_bytes,
            self.percent_in_place,
            100.0 * (unprofiled / self.speed - 1.0)
        )
    }

    /// The overhead is reported and not judged: it takes a quiet machine and many runs.
    pub(crate) fn compare(target: &Target, c: &Self, rust: &Self) -> Result<()> {
        let problem = if c.percent_in_place == 0 || rust.percent_in_place == 0 {
            "no samples arrived in the expected place"
        } else if target.added_bytes == 0 && !rust.module_in_use {
            "the Rust driver did not serve the event"
        } else if rust.sample_bytes != c.sample_bytes + target.added_bytes {
            "the samples have the wrong size"
        } else if c.percent_in_place.abs_diff(rust.percent_in_place) > TOLERANCE_PERCENT {
            "the two profiles differ"
        } else {
            return Ok(());
        };

        Err(problem.into())
    }
}
