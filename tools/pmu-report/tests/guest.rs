// SPDX-License-Identifier: GPL-2.0

//! Checks every IBS field against `perf report -D`, on recordings from QEMU guests.

mod support;

use std::{env, fs};

#[test]
#[ignore = "needs NAME.data and NAME.dump pairs in the directory $PMU_REPORT_GUEST_RECORDINGS"]
fn ibs_fields_agree_with_perf() {
    let dir = env::var_os("PMU_REPORT_GUEST_RECORDINGS");
    let entries = fs::read_dir(dir.expect("PMU_REPORT_GUEST_RECORDINGS is not set")).unwrap();
    let mut recordings: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    recordings.retain(|path| path.extension().is_some_and(|e| e == "data"));
    recordings.sort();
    assert!(!recordings.is_empty(), "no recordings");

    for recording in recordings {
        let dump = fs::read(recording.with_extension("dump")).unwrap();
        let compared = support::perf_dump::compare(&recording, &String::from_utf8_lossy(&dump));
        println!("{}: {compared} samples agree", recording.display());
        assert!(compared > 0, "no IBS sample in {recording:?}");
    }
}
