// SPDX-License-Identifier: GPL-2.0

//! `make test`.

use crate::{
    build::{self, System},
    commands, faults,
    guest::Guest,
    host_tests,
    ktap::Tally,
    manual,
    profile::Profile,
    setting,
    suites::{self, Suite},
    table::Table,
    unsound,
};
use anyhow::{ensure, Result};
use std::{
    collections::{btree_map::Entry, BTreeMap, BTreeSet},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

fn run_suite(suite: &Suite, profile: Profile, system: &System) -> Result<Tally> {
    let table = (suite.samples).map(|path| Table::read(&build::top().join(path), profile.arch()));
    // KUnit would run again each time that a test loads a module.
    let kunit = u8::from(suite.name == "kunit");
    let kernel_arguments = &format!("kunit.enable={kunit} {}", suite.kernel_arguments);
    let guest = Guest {
        script: Some(format!("pmu-test {}", suite.name).into()),
        table: table.transpose()?,
        kernel_arguments,
        // Loading a module is slow under KASAN, and some suites do it hundreds of times.
        timeout: Duration::from_secs(1500),
        ..Guest::new(system, profile, suite.name)
    };
    let start = Instant::now();
    let result = guest.run();
    let output = guest.output();
    let mut tally = Tally::of(&output);

    let seconds = start.elapsed().as_secs();
    let mut report = format!("# {} on {}, {seconds} s\n", suite.name, profile.name);
    report.extend(output.lines().map(|line| format!("  {line}\n")));
    let crashed_in = |function: &&str| guest.console().contains(&format!("] {function}+0x"));
    if let Some(function) = suite.may_crash_in.filter(crashed_in) {
        report += &format!("# The kernel crashed in {function}, as it may\n");
        (tally.passed, tally.failed) = (1, 0);
    } else if let Err(error) = result {
        report += &format!("# FAILED: {error}\n");
        tally.failed = tally.failed.max(1);
    }
    print!("{report}");
    if suite.name == faults::SUITE && tally.failed == 0 {
        tally += faults::check(&guest.out().join("faulty.data"), &system.root)?;
    }
    Ok(tally)
}

/// Pairs each suite with each of its profiles, or `only` with one.
pub fn jobs<'a>(
    suites: impl IntoIterator<Item = &'a Suite>,
    only: Option<Profile>,
) -> Result<Vec<(&'a Suite, Profile)>> {
    let mut jobs = Vec::new();

    for suite in suites {
        for name in suite.profiles {
            if only.is_none_or(|only| only.name == *name) {
                jobs.push((suite, Profile::find(name)?));
            }
        }
    }
    Ok(jobs)
}

pub fn run_guests(jobs: &[(&Suite, Profile)]) -> Result<Tally> {
    let mut systems = BTreeMap::new();
    for (suite, profile) in jobs {
        let flavour = setting("KERNEL").unwrap_or(suite.kernel.into());
        if let Entry::Vacant(entry) = systems.entry((profile.arch(), suite.kernel)) {
            entry.insert(System::build(profile.arch(), &flavour)?);
        }
    }

    let queue = Mutex::new(jobs.iter());
    let next = || queue.lock().unwrap().next();
    let work = || {
        let mut tally = Tally::default();
        while let Some((suite, profile)) = next() {
            tally += run_suite(suite, *profile, &systems[&(profile.arch(), suite.kernel)])?;
        }
        anyhow::Ok(tally)
    };

    thread::scope(|scope| {
        let cores = thread::available_parallelism()?.get();
        let workers: Vec<_> = (0..cores.min(4)).map(|_| scope.spawn(work)).collect();
        let mut tally = Tally::default();

        for worker in workers {
            tally += worker.join().expect("a worker panicked")?;
        }
        Ok(tally)
    })
}

pub fn main() -> Result<()> {
    let wanted = setting("SUITE");
    let only = setting("CPU").as_deref().map(Profile::find).transpose()?;
    let names: BTreeSet<_> = (suites::all().map(|suite| suite.name))
        .chain(host_tests::SUITES)
        .chain([unsound::SUITE, manual::SUITE, commands::SUITE])
        .collect();
    if let Some(name) = &wanted {
        let choices = Vec::from_iter(names.iter().copied()).join(", ");
        let known = names.contains(name.as_str());
        ensure!(known, "unknown suite {name:?}; choose from {choices}");
    }

    let chosen = suites::all().filter(|suite| wanted.as_ref().is_none_or(|n| n == suite.name));
    let jobs = jobs(chosen, only)?;
    let mut tally = run_guests(&jobs)?;

    let recorded = (jobs.iter()).filter(|(suite, _)| suite.name == host_tests::RECORDING_SUITE);
    let recorded: Vec<_> = recorded.map(|(_, profile)| profile.name).collect();
    tally += host_tests::check_recordings(&recorded)?;
    let is_due = |suite: &&str| only.is_none() && wanted.as_ref().is_none_or(|name| name == suite);
    if is_due(&unsound::SUITE) {
        tally += unsound::run()?;
    }
    if is_due(&manual::SUITE) {
        tally += manual::run()?;
    }
    if is_due(&commands::SUITE) {
        tally += commands::run()?;
    }
    for suite in host_tests::SUITES.into_iter().filter(is_due) {
        tally += host_tests::run(suite)?;
    }

    tally.conclude()
}
