// SPDX-License-Identifier: GPL-2.0

//! The real captures of `tests/samples/ibs-captures.tsv`, replayed to stock perf.

use super::model::{Driver, Rig};
use crate::{ktap::Test, system::sh, tests};

const CAPTURES: &str = include_str!("../../../samples/ibs-captures.tsv");

pub fn tests() -> Vec<Test> {
    tests![op_captures_reach_perf, fetch_captures_reach_perf]
}

/// Checks that perf prints each capture of `kind`, for each pair of a column and perf's label.
fn check(kind: &str, labels: &[(&str, &str)]) -> String {
    let rig = Rig::free(Driver::Rust);
    let dump = sh(&format!(
        "perf record -q -e ibs_{kind}// -c 500000 -R workload 150; perf report -D"
    ));
    let mut rows = (CAPTURES.lines().filter(|line| !line.starts_with('#')))
        .map(|line| line.split('\t').collect::<Vec<_>>());
    let header = rows.next().unwrap();

    for row in rows.filter(|row| row[0] == kind) {
        let cell = |column| row[header.iter().position(|&name| name == column).unwrap()];
        let printed = |sample: &str| {
            (labels.iter())
                .all(|&(column, label)| sample.contains(&format!("{label}:\t{}", cell(column))))
        };

        assert!(dump.split("PERF_RECORD_SAMPLE").any(printed), "{row:?}");
    }
    assert!(rig.seen() > 0);
    dump
}

fn op_captures_reach_perf() {
    let dump = check(
        "op",
        &[
            ("rip", "IbsOpRip"),
            ("data", "ibs_op_data"),
            ("data3", "ibs_op_data3"),
        ],
    );

    // What perf-amd-ibs.txt shows for its capture.
    assert!(dump.contains("IbsDCPhysAd:\t00000008a5398920"));
}

fn fetch_captures_reach_perf() {
    let dump = check("fetch", &[("linad", "IbsFetchLinAd")]);

    assert!(dump.contains("IbsFetchPhysAd:\t000000115cedfd40"));
}
