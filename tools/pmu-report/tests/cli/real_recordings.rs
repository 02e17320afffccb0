// SPDX-License-Identifier: GPL-2.0

//! Recordings of other projects. The expected values are what perf reads in them.

use std::path::{Path, PathBuf};

use serde_json::{json, Value};

use crate::support::*;

fn find(name: &str) -> PathBuf {
    let dir = std::env::var_os("PMU_REPORT_RECORDINGS").expect("PMU_REPORT_RECORDINGS is not set");
    Path::new(&dir).join(name).with_added_extension("data")
}

fn on(name: &str, command: &str) -> Outcome {
    run_on(&find(name), &[command, "--format", "json"])
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn sample_counts() {
    for (name, samples, lost) in [
        ("armv7-32bit", 3893, 0),
        ("auxtrace-not-coresight", 15, 0),
        ("coresight-ete-simpleperf", 0, 0),
        ("coresight-etmv4-n1", 0, 0),
        ("coresight-etmv4-simpleperf", 0, 0),
        ("lost-samples.pipe", 191, 2),
        ("power7-big-endian.pipe", 9997, 0),
        ("raw-not-ibs", 441, 0),
        ("regs-32bit-task", 1, 0),
        ("regs-absent", 27, 0),
        ("weight-struct", 14, 0),
        ("zstd", 8, 0),
        ("zstd2-trailing-text.pipe", 7, 0),
    ] {
        let path = find(name);
        let summary = run_on(&path, &["summary", "--format", "json"]);
        assert_fields(&summary.json(), json!({ "samples": samples, "lost": lost }));
        // The last four bytes of `weight-struct` belong to no section.
        if name.contains("trailing-text") || name == "weight-struct" {
            summary.warns("junk");
        } else if lost > 0 {
            summary.warns("records lost");
        } else {
            assert_eq!(summary.stderr, "", "{name}");
        }

        let piped = run_piped(
            &std::fs::read(path).unwrap(),
            &["samples", "--format", "json"],
        );
        let rows = piped.json_lines();
        assert_eq!(rows.len(), samples, "{name}");
        let invented = |row: &Value| row.get("ibs").or(row.get("hazard")).is_some();
        assert!(!rows.iter().any(invented), "{name}");
    }
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn coresight_metadata() {
    let n1 = json!({
        "TRCCONFIGR": "0x8880", "TRCIDR0": "0x28000ea1", "TRCIDR1": "0x4100f421",
        "TS_SOURCE": "0xffffffffffffffff", "TRCDEVARCH": null,
    });
    let etmv4 = json!({ "TRCAUTHSTATUS": "0x8c", "TS_SOURCE": null });
    let ete = json!({ "TRCDEVARCH": "0x47715a13", "TS_SOURCE": null });
    for (name, kind, cpu_count, param_count, params) in [
        ("coresight-etmv4-n1", "ETMv4", 4, 8, n1),
        ("coresight-etmv4-simpleperf", "ETMv4", 8, 7, etmv4),
        ("coresight-ete-simpleperf", "ETE", 2, 8, ete),
    ] {
        let outcome = on(name, "coresight");
        let cpus = outcome.json()["cpus"].as_array().unwrap().clone();
        assert_eq!(cpus.len(), cpu_count);
        assert_fields(&cpus[0]["params"], params);
        for cpu in cpus {
            assert_eq!(cpu["kind"], kind);
            assert_eq!(cpu["params"].as_object().unwrap().len(), param_count);
        }
    }
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn registers_of_a_32_bit_task_keep_their_64_bit_mask() {
    let outcome = on("regs-32bit-task", "samples");
    let registers = &outcome.json_lines()[0]["regs_user"];
    assert_eq!(registers.as_object().unwrap().len(), 33);
    let expected =
        json!({ "x3": "0x24", "lr": "0x7127f76c98", "sp": "0x7fd7036740", "pc": "0x7127fc0f48" });
    assert_fields(registers, expected);
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn register_abi_0_gives_no_registers() {
    let outcome = on("regs-absent", "samples");
    for sample in outcome.json_lines() {
        assert_fields(&sample, json!({ "regs_user": null, "regs_intr": null }));
    }
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn data_source_follows_weight_struct() {
    let outcome = on("weight-struct", "samples");
    let expected = json!({
        "ip": "0x1ada15a", "addr": "0x448253ad3300", "weight": 240, "data_src": "0x10650100842",
    });
    assert_fields(&outcome.json_lines()[6], expected);
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn libraries_of_a_32_bit_recording() {
    let outcome = on("armv7-32bit", "samples");
    let mut cycles = outcome.json_lines();
    cycles.retain(|sample| sample["event"] == "cycles");
    for (library, count) in [("[kernel.kallsyms]", 540), ("/lib/libc-2.15.so", 26)] {
        let found = cycles.iter().filter(|sample| sample["library"] == library);
        assert_eq!(found.count(), count, "{library}");
    }
}

#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn other_data_is_not_mistaken_for_ours() {
    for (name, command, cause, advice) in [
        (
            "raw-not-ibs",
            "ibs",
            "none of its events is an IBS",
            "-e ibs_op//",
        ),
        (
            "raw-not-ibs",
            "hazards",
            "made on x86_64",
            "--intr-regs=sier",
        ),
        (
            "auxtrace-not-coresight",
            "coresight",
            "Intel PT",
            "-e cs_etm//",
        ),
    ] {
        let outcome = on(name, command);
        outcome.fails_with(cause).fails_with(advice);
    }
}

/// The levels are those that `perf script -F data_src` prints.
#[test]
#[ignore = "needs $PMU_REPORT_RECORDINGS"]
fn loads_of_perf_mem_record_by_source() {
    let outcome = run_on(
        &find("weight-struct"),
        &["ibs", "--by", "source", "--format", "csv"],
    );
    assert_eq!(outcome.column("source"), ["pending_miss", "l1", "l3", "l2"]);
    assert_eq!(outcome.column("samples"), ["5", "4", "4", "1"]);
}
