// SPDX-License-Identifier: GPL-2.0

//! Hazard data, from a sampled SIER and from the driver's payload.

use serde_json::{json, Value};

use crate::support::writer::*;
use crate::support::*;

const POWER7: &str = "63,513";
const POWER8: &str = "77,512";
pub const POWER9: &str = "78,4610";
const POWER10: &str = "128,512";
const MARKED: u64 = 0x401e0;
const UNMARKED: u64 = 0x1001e;

const VALID: u64 = 1 << 22;
const LOAD: u64 = VALID | 1 << 15;
const BRANCH: u64 = VALID | 3 << 15;

fn with_sier(cpuid: &str, pmu_type: u32, config: u64, values: &[u64]) -> Vec<u8> {
    let mut event = Event::new("marked", pmu_type, config, SAMPLE_REGS_INTR);
    event.regs_intr = 1 << 32 | 1 << 43;
    let mut writer = Writer::new(false, "ppc64le", cpuid, &[event]);
    for &sier in values {
        writer.sample(0x100, |b| b.words(&[2, 0x100, sier]));
    }
    writer.file()
}

fn decoded(cpuid: &str, sier: u64) -> Value {
    samples(&with_sier(cpuid, TYPE_RAW, MARKED, &[sier]))[0]["hazard"].take()
}

pub fn payload_writer(big_endian: bool) -> Writer {
    let events = [
        Event::new("r401e0", TYPE_RAW, MARKED, SAMPLE_RAW),
        Event::new("cycles", 0, 0, SAMPLE_RAW),
    ];
    Writer::new(big_endian, "ppc64", POWER9, &events)
}

pub fn payload(writer: &mut Writer, version: u16, fields: [u8; 6]) {
    writer.sample(0x100, |b| {
        b.sized(|b| {
            b.u16(version)
                .raw(&[9, 0])
                .raw(&fields)
                .u16(0)
                .u64(0x1234_0040_8080)
        })
    });
}

#[test]
fn types_and_hazards_by_generation() {
    let reject = |reason: u64| LOAD | reason << 27;
    let mispredict = |how: u64| 1 << 10 | how << 8;
    #[rustfmt::skip]
    let cases = [
        (POWER9, 0x408000, Some("load"), None),
        (POWER9, 0x408080, Some("load"), Some("lsu_derat_miss")),
        (POWER8, 0x40428000, Some("fixed_point"), Some("isu_resource_collision")),
        (POWER9, 0x40428000, Some("fixed_point"), None),
        (POWER8, 0x80428000, Some("fixed_point"), Some("isu_source_unavailable")),
        (POWER8, 0xc0428000, Some("fixed_point"), Some("isu_resource_collision")),
        (POWER9, 0x438000, None, None),
        (POWER10, 0x438000, Some("larx_stcx"), None),
        (POWER10, 0x408080, Some("load"), None),
        (POWER9, 0x410080, Some("store"), Some("lsu_derat_miss")),
        (POWER9, 0x420080, Some("floating_point"), None),
        (POWER9, 0x430000, Some("cr_or_sc"), None),
        (POWER9, reject(2), Some("load"), None),
        (POWER8, reject(0) | 0x80, Some("load"), Some("lsu_erat_miss")),
        (POWER8, reject(1), Some("load"), Some("lsu_lmq_full")),
        (POWER8, reject(2) | 1 << 30, Some("load"), Some("lsu_lhs")),
        (POWER8, reject(3), Some("load"), Some("lsu_mispredict")),
        (POWER8, reject(1) | 0x80, Some("load"), Some("lsu_lmq_full_derat_miss")),
        (POWER8, reject(2) | 0x80, Some("load"), Some("lsu_lhs_derat_miss")),
        (POWER8, reject(3) | 0x80, Some("load"), Some("lsu_mispredict_derat_miss")),
        (POWER8, LOAD | mispredict(1), Some("load"), Some("bru_direction")),
        (POWER9, BRANCH | mispredict(2), Some("branch"), Some("bru_target_address")),
        (POWER9, BRANCH | mispredict(3), Some("branch"), Some("bru_mispredict")),
        (POWER8, BRANCH | mispredict(0) | 1 << 31, Some("branch"), Some("isu_source_unavailable")),
        (POWER9, BRANCH | 1 << 8, Some("branch"), None),
    ];
    for (cpuid, sier, instruction, hazard) in cases {
        let expected = json!({ "instruction": instruction, "hazard": hazard });
        assert_fields(&decoded(cpuid, sier), expected);
    }
}

#[test]
fn every_stall_and_cache_level() {
    #[rustfmt::skip]
    let stalls = [
        "", "other_before_ntc", "", "", "lsu_dcache_miss", "lsu_load_finish", "lsu_store_forward",
        "lsu_store", "fxu_multi_cycle", "bru_finish_mispredict", "vsu_multi_cycle", "",
        "fxu_fixed_cycle", "vsu_fixed_cycle", "bru_fixed_cycle", "",
    ];
    let levels = ["", "l1_hit", "l2_hit", "l3_hit", "l3_miss", "", "", ""].repeat(2);
    let values: Vec<_> = (0..16).map(|n| VALID | n << 57 | (n % 8) << 12).collect();
    let csv = |cpuid| {
        let recording = with_sier(cpuid, TYPE_RAW, MARKED, &values);
        run(&recording, &["samples", "--format", "csv"])
    };
    for cpuid in [POWER8, POWER9] {
        assert_eq!(csv(cpuid).column("hazard.stall"), stalls);
        assert_eq!(csv(cpuid).column("hazard.icache"), levels);
    }
    assert_eq!(csv(POWER10).column("hazard.stall"), [""; 16]);
    assert_eq!(csv(POWER10).column("hazard.icache"), [""; 16]);
}

#[test]
fn nothing_is_invented() {
    let sier = 4 << 57 | 0x9080;
    let expected = json!({ "cpu": "power8", "sier": "0x800000000009080" });
    assert_eq!(decoded(POWER8, sier), expected);

    for (cpuid, pmu_type, config, cause) in [
        (
            POWER9,
            TYPE_RAW,
            UNMARKED,
            "none of its events is a marked event",
        ),
        (POWER9, 1, MARKED, "none of its events is a marked event"),
        (
            POWER7,
            TYPE_RAW,
            MARKED,
            "(63,513) has no known SIER layout",
        ),
    ] {
        let recording = with_sier(cpuid, pmu_type, config, &[sier | VALID]);
        assert_fields(&samples(&recording)[0], json!({ "hazard": null }));
        run(&recording, &["hazards"])
            .fails_with(cause)
            .fails_with("perf record");
    }
}

#[test]
fn the_payload_is_read_in_either_byte_order() {
    for big_endian in [false, true] {
        let mut writer = payload_writer(big_endian);
        payload(&mut writer, 1, [1, 2, 4, 5, 6, 1]);
        payload(&mut writer, 1, [0, 0, 7, 3, 0, 0]);
        writer.event = 1;
        writer.sample(0x100, |b| b.sized(|b| b.u32(0)));

        let rows = samples(&writer.file());
        let expected = json!({
            "cpu": "power9", "sier": "0x123400408080", "instruction": "load",
            "hazard": "lsu_derat_miss", "stall": "fxu_multi_cycle", "icache": "l2_hit",
        });
        assert_eq!(rows[0]["hazard"], expected);
        assert_eq!(rows[1]["hazard"]["hazard"], "unknown_7_3");
        assert_fields(&rows[2], json!({ "event": "cycles", "hazard": null }));
        assert_eq!(report(&writer.file(), &["hazards"])["other_samples"], 1);
    }
}

#[test]
fn an_unknown_payload_is_refused() {
    let mut writer = payload_writer(false);
    payload(&mut writer, 2, [0; 6]);
    run(&writer.file(), &["hazards"]).fails_with("unknown hazard payload version 2");

    let mut writer = payload_writer(false);
    writer.sample(0x100, |b| b.sized(|b| b.u32(1).u64(0)));
    run(&writer.file(), &["hazards"]).fails_with("has 12 bytes, not 20");
}

#[test]
fn the_report_counts_each_aspect() {
    let values = [LOAD | 0x80 | 4 << 57, LOAD | 1 << 12, LOAD, BRANCH, 0];
    let recording = with_sier(POWER9, TYPE_RAW, MARKED, &values);
    let expected = json!({
        "function": "[unknown]", "samples": 5, "instruction": { "load": 3, "branch": 1 },
        "hazard": { "lsu_derat_miss": 1 }, "stall": { "lsu_dcache_miss": 1 },
        "icache": { "l1_hit": 1 },
    });
    assert_fields(
        &report(&recording, &["hazards"])["events"][0]["rows"][0],
        expected,
    );

    let csv = run(&recording, &["hazards", "--format", "csv"]);
    assert_eq!(csv.column("count"), ["3", "1", "1", "1", "1"]);
    let table = run(&recording, &["hazards"]);
    assert!(table.text().contains("60.0%  load from memory"));
    assert!(table
        .text()
        .contains("20.0%  waited for data that was not in the cache"));
}

/// Harmless additions, and then fewer loads that miss the cache, in another library.
fn two_functions() -> Vec<u8> {
    let mut writer = payload_writer(false);
    (0..30).for_each(|_| payload(&mut writer, 1, [5, 1, 0, 0, 6, 2]));
    writer.mmap(0, 0x1000, 0, "/misses", &[]);
    (0..15).for_each(|_| payload(&mut writer, 1, [1, 1, 4, 5, 4, 1]));
    (0..5).for_each(|_| payload(&mut writer, 1, [1, 2, 0, 0, 4, 1]));
    writer.file()
}

#[test]
fn rows_can_be_sorted_by_what_costs_time() {
    for key in ["stalls", "hazard_percent", "lsu_dcache_miss"] {
        let rows = rows(&two_functions(), &["hazards", "--sort", key]);
        let expected =
            json!({ "samples": 20, "hazards": 15, "stall_percent": 100.0, "icache_misses": 5 });
        assert_fields(&rows[0], expected);
        assert_fields(
            &rows[1],
            json!({ "samples": 30, "hazards": 0, "stalls": 0 }),
        );
    }
}

#[test]
fn the_table_opens_with_a_line_a_function_and_ends_with_cures() {
    run(&two_functions(), &["hazards"])
        .shows("Main cause 30 60.0% 60.00% 0.0% 0.0% 0.0% [unknown] ([unknown]) 20 40.0%")
        .shows("75.0% 100.0% 25.0% [unknown] (misses) waited for data that was not in the cache")
        .shows("integer arithmetic harmless 100.0% waited for an ordinary integer operation")
        .shows(
            "What usually helps: waited for data that was not in the cache: make the data smaller",
        );
}

#[test]
fn power10_has_no_hazard_figures() {
    let recording = with_sier(POWER10, TYPE_RAW, MARKED, &[LOAD]);
    assert_fields(
        &rows(&recording, &["hazards"])[0],
        json!({ "hazards": null, "stalls": null }),
    );
    run(&recording, &["hazards"]).shows("only the instruction type is known");
}
