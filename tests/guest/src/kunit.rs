// SPDX-License-Identifier: GPL-2.0

//! Relays the results of the KUnit suites.

use crate::{ktap::Test, system};
use std::fs;

const RESULTS: &str = "/sys/kernel/debug/kunit";

/// Loads `modules`, which runs their suites, and returns a test for each case of the suites that
/// begin with one of `prefixes`. One more checks that each prefix has a suite.
pub fn suite(modules: &[&'static str], prefixes: &'static [&'static str]) -> Vec<Test> {
    let _loaded: Vec<_> = modules.iter().map(|m| system::Module::load(m)).collect();
    let mut tests = Vec::new();

    for entry in fs::read_dir(RESULTS).unwrap() {
        let suite = entry.unwrap().file_name().into_string().unwrap();
        if !prefixes.iter().any(|prefix| suite.starts_with(prefix)) {
            continue;
        }
        let results = system::read(format!("{RESULTS}/{suite}/results"));

        for line in results.lines().filter_map(|line| line.strip_prefix("    ")) {
            let passed = line.starts_with("ok ");
            if passed || line.starts_with("not ok ") {
                let name = format!("{suite}.{}", line.rsplit(' ').next().unwrap());
                let results = results.clone();
                tests.push(Test::new(name, move || assert!(passed, "{results}")));
            }
        }
    }

    let names: Vec<_> = tests.iter().map(|test| test.name.clone()).collect();
    tests.push(Test::new("every_suite_ran", move || {
        for prefix in prefixes {
            assert!(names.iter().any(|n| n.starts_with(prefix)), "no {prefix}");
        }
    }));
    tests
}
