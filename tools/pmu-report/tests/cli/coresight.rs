// SPDX-License-Identifier: GPL-2.0

//! CoreSight metadata.

use serde_json::{json, Value};

use crate::support::coresight::*;
use crate::support::*;

fn cpus(big_endian: bool, version: u64, cpus: &[(u64, u64)]) -> Value {
    let mut report = report(&writer(big_endian, version, cpus).file(), &["coresight"]);
    assert_fields(
        &report,
        json!({ "version": version, "pmu_type": 8, "snapshot": true }),
    );
    report["cpus"].take()
}

#[test]
fn version_0_has_fixed_lists() {
    let cpus = cpus(false, 0, &[(ETMV4, 7), (ETMV3, 4)]);
    assert_fields(
        &cpus[0]["params"],
        json!({ "TRCCONFIGR": "0x1", "TRCAUTHSTATUS": "0x7" }),
    );
    let params = json!({ "ETMCR": "0x1", "ETMTRACEIDR": "0x2", "ETMCCER": "0x3", "ETMIDR": "0x4" });
    assert_eq!(
        cpus[1],
        json!({ "cpu": 1, "kind": "ETMv3", "params": params })
    );
}

#[test]
fn each_unit_grows_by_itself_and_extras_are_kept() {
    for (big_endian, version) in [(false, 1), (true, 2)] {
        let cpus = cpus(big_endian, version, &[(ETMV4, 9), (0x60, 1), (ETE, 10)]);
        let etmv4 =
            json!({ "TS_SOURCE": "0x8", "Unknown parameter [11]": "0x9", "TRCDEVARCH": null });
        let ete =
            json!({ "TRCDEVARCH": "0x8", "TS_SOURCE": "0x9", "Unknown parameter [12]": "0xa" });
        assert_fields(&cpus[0]["params"], etmv4);
        assert_eq!(cpus[1]["kind"], "unknown");
        assert_fields(&cpus[2]["params"], ete);
    }
}

#[test]
fn table_and_csv_show_the_parameters() {
    let file = writer(false, 1, &[(ETMV3, 2)]).file();
    let csv = run(&file, &["coresight", "--format", "csv"]);
    assert_eq!(
        csv.text(),
        "cpu,kind,param,value\n0,ETMv3,ETMCR,0x1\n0,ETMv3,ETMTRACEIDR,0x2\n"
    );
    assert!(run(&file, &["coresight"])
        .text()
        .contains("CPU 0: ETMv3\n  ETMCR        0x1\n"));
}

#[test]
fn bad_metadata_is_refused() {
    for (version, cpu, cause) in [
        (3, (ETE, 9), "unknown CoreSight header version 3"),
        (0, (ETE, 8), "header version 0 lacks"),
        (1, (ETE, u64::MAX), "shorter than its header says"),
    ] {
        run(&writer(false, version, &[cpu]).file(), &["coresight"]).fails_with(cause);
    }
}
