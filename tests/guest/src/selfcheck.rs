// SPDX-License-Identifier: GPL-2.0

//! The self-check for real machines, on the models.

use crate::{
    ktap::{note, Test},
    system::{read, sh, PMUS},
    tests,
};
use std::path::Path;

pub fn tests() -> Vec<Test> {
    tests![
        passes_or_skips_and_leaves_no_trace,
        skips_without_root,
        tidies_up_when_interrupted
    ]
}

fn state() -> String {
    sh("cut -d' ' -f1 /proc/modules; ls /tmp; cat /proc/sys/kernel/perf_event_*")
}

fn passes_or_skips_and_leaves_no_trace() {
    let pmus = ["ibs_op", "ibs_fetch", "trace_imc"].map(|pmu| Path::new(PMUS).join(pmu).exists());
    let targets =
        pmus.iter().filter(|&&there| there).count() + cfg!(target_arch = "powerpc64") as usize;

    // One module is loaded beforehand, and has to be so afterwards.
    sh("modprobe sier_hazard_rust 2>/dev/null || true");
    let before = state();
    let status = sh("rust_perf_check /out/report 500 >/dev/null && echo 0 || echo $?");
    let report = read("/out/report");
    let ran = report
        .lines()
        .filter(|line| line.starts_with("ok ") && !line.contains("# SKIP"));

    note(&report);
    assert_eq!(status, if targets > 0 { "0\n" } else { "4\n" });
    assert_eq!(ran.count(), 3 * targets + usize::from(targets > 0));
    assert_eq!(state(), before);
}

fn skips_without_root() {
    let output = sh("su user -c 'rust_perf_check /out/user' || echo status $?");

    assert!(output.ends_with("status 4\n"), "{output}");
}

fn tidies_up_when_interrupted() {
    let before = state();

    sh("rust_perf_check /out/cut 300 >/dev/null & \
        until grep -qs -e '# C:' -e kernel_log /out/cut; do sleep 0.1; done; \
        kill $! 2>/dev/null || true; wait");
    let report = read("/out/cut");

    assert!(report.contains("SKIP interrupted") || report.contains("SKIP nothing ran"));
    assert_eq!(state(), before);
}

/// For the suites that run with the drivers built in.
pub fn skips_built_in_drivers() {
    let output = sh("rust_perf_check /out/report || echo status $?");

    assert_eq!(output.matches("is built in").count(), 6, "{output}");
    assert!(output.ends_with("status 4\n"), "{output}");
}
