// SPDX-License-Identifier: GPL-2.0

//! Hazard data, from a sampled SIER and from the driver's payload.

use serde_json::{json, Value};

use crate::support::power::{POWER9, REG_SIER};
use crate::support::writer::*;
use crate::support::*;

const POWER7: &str = "63,513";
const POWER8: &str = "77,512";
const POWER10: &str = "128,512";
const MARKED: u64 = 0x401e0;
const UNMARKED: u64 = 0x1001e;

const VALID: u64 = 1 << 22;
pub const LOAD: u64 = VALID | 1 << 15;
const BRANCH: u64 = VALID | 3 << 15;

fn with_sier(cpuid: &str, pmu_type: u32, config: u64, values: &[u64]) -> Vec<u8> {
    sier_writer(cpuid, pmu_type, config, values).file()
}

fn sier_writer(cpuid: &str, pmu_type: u32, config: u64, values: &[u64]) -> Writer {
    let mut event = Event::new("marked", pmu_type, config, SAMPLE_REGS_INTR);
    event.regs_intr = 1 << 32 | REG_SIER;
    let mut writer = Writer::new(false, "ppc64le", cpuid, &[event]);
    for &sier in values {
        writer.sample(0x100, |b| b.words(&[2, 0x100, sier]));
    }
    writer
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

/// Of the fields that a driver decodes, this has the instruction type alone.
fn payload_of(writer: &mut Writer, version: u16, cpu: u8, sier: u64) {
    let fields = [cpu, 0, (sier >> 15 & 7) as u8, 0, 0, 0, 0, 0, 0, 0];
    writer.sample(0x100, |b| {
        b.sized(|b| b.u16(version).raw(&fields).u64(sier))
    });
}

pub fn payload(writer: &mut Writer, sier: u64) {
    payload_of(writer, 1, 9, sier);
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
        (POWER10, 0x438080, Some("larx_stcx"), Some("lsu_derat_miss")),
        (POWER10, 0x408080, Some("load"), Some("lsu_derat_miss")),
        (POWER10, reject(2) | 3 << 30, Some("load"), None),
        (POWER10, BRANCH | mispredict(1), Some("branch"), Some("bru_direction")),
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
    assert_eq!(csv(POWER10).column("hazard.icache"), levels);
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
        payload(&mut writer, 0x1000_1234_0040_a080);
        writer.event = 1;
        writer.sample(0x100, |b| b.sized(|b| b.u32(0)));

        let rows = samples(&writer.file());
        let expected = json!({
            "cpu": "power9", "sier": "0x100012340040a080", "instruction": "load",
            "hazard": "lsu_derat_miss", "stall": "fxu_multi_cycle", "icache": "l2_hit",
        });
        assert_eq!(rows[0]["hazard"], expected);
        assert_fields(&rows[1], json!({ "event": "cycles", "hazard": null }));
        assert_eq!(report(&writer.file(), &["hazards"])["other_samples"], 1);
    }
}

#[test]
fn an_unknown_payload_is_refused() {
    let mut writer = payload_writer(false);
    payload_of(&mut writer, 2, 9, 0);
    run(&writer.file(), &["hazards"]).fails_with("unknown hazard payload version 2");

    let mut writer = payload_writer(false);
    payload_of(&mut writer, 1, 7, 0);
    run(&writer.file(), &["hazards"]).fails_with("unknown hazard payload processor 7");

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
    assert_eq!(csv.column("count"), ["3", "1", "1", "1", "1", "1"]);
    let table = run(&recording, &["hazards"]);
    assert!(table.text().contains("60.0%  load from memory"));
    assert!(table
        .text()
        .contains("20.0%  waited for data that was not in the cache"));
}

/// Harmless additions, and then fewer loads that miss the cache, in another library.
fn two_functions() -> Vec<u8> {
    let mut writer = payload_writer(false);
    (0..30).for_each(|_| payload(&mut writer, 12 << 57 | VALID | 5 << 15 | 1 << 12));
    writer.mmap(0, 0x1000, 0, "/misses", &[]);
    (0..15).for_each(|_| payload(&mut writer, 4 << 57 | LOAD | 1 << 12 | 0x80));
    (0..5).for_each(|_| payload(&mut writer, 4 << 57 | LOAD | 2 << 12));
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
    run(&two_functions(), &["hazards", "--wide"])
        .shows("Main cause 30 60.00% 0.0% 0.0% 0.0% [unknown] ([unknown]) 20 40.00%")
        .shows("75.0% 100.0% 25.0% [unknown] (misses) waited for data that was not in the cache")
        .shows("integer arithmetic harmless 100.0% waited for an ordinary integer operation")
        .shows(
            "What usually helps: waited for data that was not in the cache: make the data smaller",
        );
}

#[test]
fn a_power10_payload_with_only_a_type_gains_the_architected_fields() {
    let mut writer = payload_writer(false);
    payload_of(&mut writer, 1, 10, 4 << 57 | 0x41_a600);
    let expected = json!({
        "cpu": "power10", "sier": "0x80000000041a600", "instruction": "branch",
        "hazard": "bru_target_address", "icache": "l2_hit", "branch": "not_taken",
    });
    assert_eq!(samples(&writer.file())[0]["hazard"], expected);
    let expected = json!({ "hazards": 1, "icache_misses": 1, "stalls": null });
    assert_fields(&rows(&writer.file(), &["hazards"])[0], expected);
}

#[test]
fn only_a_branch_is_taken_and_only_a_load_has_a_source() {
    let both = 1 << 11 | 2 << 1;
    for (sier, branch, source) in [
        (BRANCH | both, Some("taken"), None),
        (LOAD | both, None, Some("l2")),
        (VALID | 2 << 15 | both, None, None),
    ] {
        let expected = json!({ "branch": branch, "data_source": source });
        assert_fields(&decoded(POWER10, sier), expected);
    }
}

/// Each row is a case of `isa207_find_source()`, by bits 55:53.
#[test]
fn the_source_of_a_load_is_the_one_that_linux_gives() {
    let (near, far, pmem) = ("dram", "remote_dram", "persistent_memory");
    let (peer, remote) = ("peer_cache", "remote_cache");
    for (cpuid, level, sources) in [
        (POWER9, 0, [""; 8]),
        (POWER8, 1, ["l1"; 8]),
        (POWER10, 3, ["l3"; 8]),
        (POWER9, 4, [near, near, far, far, far, far, far, far]),
        (POWER10, 4, ["", near, pmem, pmem, far, pmem, far, pmem]),
        (POWER9, 5, [peer, peer, peer, peer, peer, peer, "", ""]),
        (POWER10, 5, [peer; 8]),
        (POWER9, 6, [remote; 8]),
        (POWER10, 6, [remote, remote, remote, remote, "", "", "", ""]),
        (POWER10, 7, ["l1_miss"; 8]),
    ] {
        let values = Vec::from_iter((0..8).map(|n| LOAD | level << 1 | n << 53));
        let recording = with_sier(cpuid, TYPE_RAW, MARKED, &values);
        let csv = run(&recording, &["samples", "--format", "csv"]);
        assert_eq!(csv.column("hazard.data_source"), sources);
    }
}

/// The versions are those of `asm/reg.h`, and the names those of `cpu_specs_book3s_64.h`.
#[test]
fn each_processor_and_compatibility_mode_has_its_layout() {
    for (version, name, layout) in [
        (0x4b, "POWER8E (raw)", Some("power8")),
        (0x4c, "POWER8NVL (raw)", Some("power8")),
        (0x66, "HX-C2000", Some("power8")),
        (0x4e, "POWER8 (architected)", Some("power9")),
        (0x80, "POWER9 (architected)", Some("power10")),
        (0x82, "Power11 (raw)", Some("power10")),
        (0x83, "Power12 (raw)", Some("power10")),
        (0x90, "POWER9 (architected)", Some("power10")),
        (0x90, "Power12 (architected)", Some("power10")),
        (0x3f, "POWER7 (architected)", None),
    ] {
        let mut writer = sier_writer(&format!("{version},512"), TYPE_RAW, MARKED, &[LOAD]);
        writer.feature(8, |b| b.string(&format!("{name}, altivec supported")));
        let cpu = &samples(&writer.file())[0]["hazard"]["cpu"];
        assert_eq!(cpu.as_str(), layout, "{name}");
    }
}

#[test]
fn the_overview_ranks_the_causes_and_gives_their_cures() {
    run(&two_functions(), &[])
        .shows("1. 40.0% In misses, waited for data that was not in the cache")
        .shows("2. 30.0% In misses, the data's address translation was not cached")
        .shows("Try: use huge pages")
        .shows("More: pmu-report hazards --by line --library misses");
}
