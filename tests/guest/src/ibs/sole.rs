// SPDX-License-Identifier: GPL-2.0

//! The series up to the hand-over, where the driver registers the PMUs itself.

use super::model::{status, MODULE};
use crate::{
    ktap::Test,
    perf::{flag, Attr, Event},
    system::{self, sh, Module, PMUS},
    tests,
};
use std::path::Path;

pub fn tests() -> Vec<Test> {
    tests![
        the_pmus_come_and_go_with_the_module,
        sysfs_has_the_files_of_the_c_driver,
        stock_perf_samples_both_pmus_and_precise_cycles,
    ]
}

fn the_pmus_come_and_go_with_the_module() {
    let exist = || ["ibs_op", "ibs_fetch"].map(|pmu| Path::new(PMUS).join(pmu).exists());
    let precise_cycles = Attr {
        period: 100_000,
        flags: flag::PRECISE_1,
        ..Attr::default()
    };
    let open = || Event::open(&precise_cycles, 0, -1, None).map(drop);

    assert_eq!(exist(), [false; 2]);
    assert_eq!(open(), Err(libc::ENOENT));
    let module = Module::load(MODULE);
    assert_eq!(exist(), [true; 2]);
    assert_eq!(open(), Ok(()));
    drop(module);
    assert_eq!(exist(), [false; 2]);
    assert_eq!(open(), Err(libc::ENOENT));
}

/// Those of `ibs.c`, on a processor that has every capability.
fn sysfs_has_the_files_of_the_c_driver() {
    let _module = Module::load(MODULE);

    for (file, text) in [
        ("ibs_fetch/format/rand_en", "config:57"),
        ("ibs_fetch/format/swfilt", "config2:0"),
        ("ibs_fetch/format/l3missonly", "config:59"),
        ("ibs_fetch/format/fetchlat", "config1:0-10"),
        ("ibs_fetch/caps/zen4_ibs_extensions", "1"),
        ("ibs_fetch/caps/fetchlat", "1"),
        ("ibs_op/format/swfilt", "config2:0"),
        ("ibs_op/format/cnt_ctl", "config:19"),
        ("ibs_op/format/l3missonly", "config:16"),
        ("ibs_op/format/ldlat", "config1:0-11"),
        ("ibs_op/format/strmst", "config1:12"),
        ("ibs_op/caps/zen4_ibs_extensions", "1"),
        ("ibs_op/caps/ldlat", "1"),
        ("ibs_op/caps/dtlb_pgsize", "1"),
        ("ibs_op/caps/strmst", "1"),
        ("ibs_op/caps/rmtsocket", "1"),
    ] {
        assert_eq!(system::read(format!("{PMUS}/{file}")), text);
    }
}

fn stock_perf_samples_both_pmus_and_precise_cycles() {
    let _module = Module::load(MODULE);

    for event in ["ibs_op//", "ibs_op/loads/", "ibs_fetch//", "cycles:pp"] {
        let before = status().seen_by_rust;
        let script = sh(&format!(
            "perf record -q -c 100000 -e {event} workload 90; perf script -F ip"
        ));

        assert!((1..=status().seen_by_rust - before).contains(&(script.lines().count() as u64)));
    }
    assert_eq!(status().seen_by_c, 0);
}
