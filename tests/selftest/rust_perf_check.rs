// SPDX-License-Identifier: GPL-2.0

//! Compares the Rust PMU drivers with the C ones on the machine that it runs on.
//!
//! It needs root and `perf`, prints KTAP, and writes the same to a report.

mod machine;
mod measure;
mod workloads;

use machine::{Module, Result, Session};
use measure::{Profile, Settings, Target};
use std::{
    env,
    fs::File,
    io::Write,
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use workloads::Workload;

const USAGE: &str = "usage: rust_perf_check [REPORT [MILLISECONDS-FOR-EACH-RUN]]";
const KSFT_SKIP: u8 = 4;

const TARGETS: [Target; 4] = [
    Target {
        name: "ibs_op",
        module: "amd_ibs_rust",
        pmu: "ibs_op",
        arch: "x86_64",
        options: "-e ibs_op// -c 500000 -R -d -W",
        added_bytes: 0,
    },
    Target {
        name: "ibs_fetch",
        module: "amd_ibs_rust",
        pmu: "ibs_fetch",
        arch: "x86_64",
        options: "-e ibs_fetch// -c 500000 -R",
        added_bytes: 0,
    },
    Target {
        name: "trace_imc",
        module: "trace_imc_rust",
        pmu: "trace_imc",
        arch: "powerpc64",
        // Given a frequency, the core stops the event at each tick, and C then loses records.
        options: "-e trace_imc/trace_cycles/ -c 1000",
        added_bytes: 0,
    },
    Target {
        name: "sier_hazard",
        module: "sier_hazard_rust",
        pmu: "cpu",
        arch: "powerpc64",
        options: "-e r1011e -c 2000000 -R",
        added_bytes: 16,
    },
];

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Turns the signals that would end this program into a flag, so that it can tidy up.
fn catch_interrupts() {
    extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    }
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Relaxed);
    }

    // SIGHUP, SIGINT and SIGTERM.
    for number in [1, 2, 15] {
        // SAFETY: The handler only stores to an atomic.
        unsafe { signal(number, note) };
    }
}

struct Report {
    file: File,
    tests: usize,
    passed: usize,
    failed: usize,
}

impl Report {
    fn line(&mut self, line: &str) {
        println!("{line}");
        writeln!(self.file, "{line}").expect("cannot write the report");
    }

    fn note(&mut self, text: &str) {
        text.lines()
            .for_each(|line| self.line(&format!("# {line}")));
    }

    fn skip(&mut self, name: &str, why: &str) {
        self.tests += 1;
        self.line(&format!(
            "ok {} {name} # SKIP {}",
            self.tests,
            why.replace('\n', ": ")
        ));
    }

    fn result(&mut self, name: &str, result: Result<()>) {
        self.tests += 1;
        match result {
            Ok(()) => {
                self.passed += 1;
                self.line(&format!("ok {} {name}", self.tests));
            }
            Err(why) => {
                self.failed += 1;
                self.note(&why);
                self.line(&format!("not ok {} {name}", self.tests));
            }
        }
    }
}

/// Returns the module if both drivers can be tried, and otherwise why not.
fn prepare(target: &Target) -> Result<Module> {
    if target.arch != env::consts::ARCH || !machine::has_pmu(target.pmu) {
        return Err("this machine does not have the hardware".into());
    }
    if !machine::is_root() {
        return Err("switching drivers needs root".into());
    }
    machine::output(std::process::Command::new("perf").arg("--version"))?;

    let module = Module::new(target.module);
    module.set_loaded(true)?;
    module.set_loaded(false)?;
    Ok(module)
}

fn check(target: &Target, settings: &Settings, report: &mut Report) {
    let module = prepare(target);

    for workload in Workload::ALL {
        let name = format!("{}.{workload:?}", target.name);
        let mut compare = |module: &Module| {
            let unprofiled = measure::speed_unprofiled(workload, settings)?;
            let mut profile = |driver, loaded| {
                module.set_loaded(loaded)?;
                let profile = Profile::take(target, workload, settings)?;
                report.note(&format!("{driver}: {}", profile.describe(unprofiled)));
                Result::Ok(profile)
            };

            Profile::compare(target, &profile("C", false)?, &profile("Rust", true)?)
        };

        match &module {
            Ok(module) if !INTERRUPTED.load(Relaxed) => {
                let result = compare(module);
                report.result(&name, result);
            }
            Ok(_) => report.skip(&name, "interrupted"),
            Err(why) => report.skip(&name, why),
        }
    }
}

fn check_all(path: &str, milliseconds: u64) -> Result<u8> {
    catch_interrupts();
    let session = Session::new()?;
    let settings = Settings {
        directory: &session.directory,
        milliseconds,
    };
    let mut report = Report {
        file: File::create(path).map_err(|error| format!("cannot write {path}: {error}"))?,
        tests: 0,
        passed: 0,
        failed: 0,
    };
    let old_log = machine::kernel_log();

    report.line("KTAP version 1");
    report.line(&format!("1..{}", TARGETS.len() * Workload::ALL.len() + 1));
    report.note(&machine::describe());
    TARGETS
        .iter()
        .for_each(|target| check(target, &settings, &mut report));

    let log = machine::kernel_log();
    let last_old = old_log.lines().last().unwrap_or_default();
    let news = (log.strip_prefix(&old_log))
        .or(log.split_once(last_old).map(|(_, news)| news))
        .unwrap_or(&log);
    let signs = ["WARNING:", "BUG:", "for unknown reason"];

    report.note(news.trim());
    match signs.iter().find(|sign| news.contains(*sign)) {
        Some(sign) => report.result("kernel_log", Err(format!("the log has {sign:?}"))),
        None if report.passed + report.failed == 0 => report.skip("kernel_log", "nothing ran"),
        None => report.result("kernel_log", Ok(())),
    }
    println!("# The report is in {path}");

    Ok(match (report.failed, report.passed) {
        (0, 0) => KSFT_SKIP,
        (0, _) => 0,
        _ => 1,
    })
}

fn dispatch(arguments: &[&str]) -> Result<u8> {
    let milliseconds = |text: &str| match text.parse() {
        Ok(count @ 10..=600_000) => Ok(count),
        _ => Err(format!("a run takes 10 to 600000 milliseconds\n{USAGE}")),
    };

    match *arguments {
        ["--workload", name, duration, module] => {
            let workload = Workload::ALL.into_iter().find(|w| format!("{w:?}") == name);

            measure::run_workload(workload.ok_or(USAGE)?, milliseconds(duration)?, module);
            Ok(0)
        }
        [option, ..] if option.starts_with('-') => Err(USAGE.into()),
        [] => check_all("rust-perf-report.txt", 4000),
        [path] => check_all(path, 4000),
        [path, duration] => check_all(path, milliseconds(duration)?),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();

    ExitCode::from(dispatch(&arguments).unwrap_or_else(|error| {
        eprintln!("{error}");
        1
    }))
}
