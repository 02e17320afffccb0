// SPDX-License-Identifier: GPL-2.0

//! What each vendor's samples can and cannot say. The words are built as the kernel's drivers and
//! perf's `util/arm-spe.c` build them.

use serde_json::{json, Value};

use crate::support::ops::*;
use crate::support::power::POWER9;
use crate::support::writer::*;
use crate::support::*;

const SKYLAKE: (&str, &str) = ("x86_64", "GenuineIntel,6,85,4");

/// Each sample has an address and a data source.
fn perf_mem((arch, cpuid): (&str, &str), samples: &[(u64, u64)]) -> Vec<u8> {
    let fields = SAMPLE_ADDR | SAMPLE_WEIGHT_STRUCT | SAMPLE_DATA_SRC;
    let mut writer = Writer::new(
        false,
        arch,
        cpuid,
        &[Event::new("mem", TYPE_RAW, 0, fields)],
    );
    for &(address, data_src) in samples {
        writer.sample(1, |b| b.words(&[address, 20, data_src]));
    }
    writer.file()
}

/// The row of three samples with one data source, and one with another.
fn row(machine: (&str, &str), [usual, rare]: [u64; 2]) -> Value {
    let samples = [usual, usual, usual, rare].map(|data_src| (8, data_src));
    rows(&perf_mem(machine, &samples), &["ibs"]).remove(0)
}

#[test]
fn a_tlb_whose_hits_are_not_told_has_no_miss_rate() {
    let expected = json!({ "l1_tlb_miss_percent": null, "l2_tlb_miss_percent": 25.0 });
    let [hit, miss, l1, l2, walker] = [27, 28, 29, 30, 31].map(|bit| 1 << bit);
    let (load, store) = (0x142, 0x144);
    for (machine, words) in [
        (SKYLAKE, [load | hit | l1 | l2, load | miss | l2]),
        (SKYLAKE, [store | hit | l2, store | miss | l2]),
        (("aarch64", ""), [load | hit | walker, load | miss | walker]),
    ] {
        assert_fields(&row(machine, words), expected.clone());
    }
}

#[test]
fn stores_have_no_rate_for_a_cache_that_they_never_report_missing() {
    let expected =
        json!({ "l1_miss_percent": 25.0, "l2_miss_percent": null, "l3_miss_percent": null });
    assert_fields(&row(SKYLAKE, [0x508_0144, 0x508_0184]), expected);

    let mut writer = op_writer();
    Op::at(1).accessing(STORE, 8).write(&mut writer, 3);
    Op::at(1)
        .accessing(STORE | L2_MISS, 8)
        .write(&mut writer, 1);
    let expected = json!({ "l2_miss_percent": 25.0, "l3_miss_percent": null });
    assert_fields(&rows(&writer.file(), &["ibs"])[0], expected);
}

#[test]
fn an_event_that_keeps_only_misses_has_no_rate_of_them() {
    let (l1_miss, l3missonly) = (1 << 3, 1 << 16);
    for (config, config3, l3_rate) in [(0, l1_miss, Some(100.0)), (l3missonly, 0, None)] {
        let mut writer = op_writer();
        (writer.events[0].config, writer.events[0].config3) = (config, config3);
        Op::at(1).loading_from_dram(8, 300).write(&mut writer, 3);
        let expected =
            json!({ "l1_misses": 3, "l1_miss_percent": null, "l3_miss_percent": l3_rate });
        assert_fields(&rows(&writer.file(), &["ibs"])[0], expected);
    }
}

#[test]
fn intels_remote_memory_and_devices_are_no_cache_and_no_dram() {
    let (load_hit, remote) = (0x42, 1 << 37);
    let shared_line_of_remote_memory = load_hit | 1 << 13 | 3 << 33 | remote;
    let memory_mapped_device = load_hit | 0xd << 33 | 7 << 46;
    let recording = perf_mem(
        SKYLAKE,
        &[(8, shared_line_of_remote_memory), (8, memory_mapped_device)],
    );
    let sources = rows(&recording, &["ibs", "--by=source"]);
    assert_eq!(each(&sources, "source"), json!(["remote_dram", "io"]));
}

#[test]
fn power_writes_all_ones_for_no_address() {
    let recording = perf_mem(("ppc64le", POWER9), &[(u64::MAX, 0x4_0020_0442)]);
    run(&recording, &["ibs", "--by=cache-line"]).fails_with("no sample has a data address");
    assert_fields(&samples(&recording)[0], json!({ "addr": null }));
}

#[test]
fn an_aborted_fetch_has_no_tlb_refill_latency() {
    let mut writer = amd::ZEN4.writer();
    amd::ZEN4.fetch(&mut writer, [0x0093_0040_186a_186a, 0x1000, 0x2000, 33]);
    let expected = json!({ "completed": false, "l1_tlb_miss": true, "tlb_refill_latency": null });
    assert_fields(&samples(&writer.file())[0]["ibs"], expected);
}

#[test]
fn one_event_that_asks_for_branch_counters_adds_them_to_its_whole_group() {
    const FEATURE_GROUP_DESC: u64 = 17;
    let (any, counters) = (1 << 3, 1 << 19);
    let events = [any, counters, any].map(|branch_sample_type| Event {
        branch_sample_type,
        ..Event::new(
            "event",
            TYPE_RAW,
            0,
            SAMPLE_BRANCH_STACK | SAMPLE_WEIGHT_STRUCT,
        )
    });
    let mut writer = Writer::new(false, SKYLAKE.0, SKYLAKE.1, &events);
    writer.feature(FEATURE_GROUP_DESC, |b| {
        b.u32(1).string("{anon_group}").u32(0).u32(2)
    });
    writer.sample(1, |b| b.words(&[1, 0x10, 0x20, 0, 3, 77]));
    writer.event = 2;
    writer.sample(1, |b| b.words(&[1, 0x10, 0x20, 0, 88]));
    for recording in [writer.file(), writer.pipe()] {
        assert_eq!(each(&samples(&recording), "weight"), json!([77, 88]));
    }
}

/// As `off_cpu_write()` in perf writes them.
#[test]
fn off_cpu_samples_have_their_fields_in_the_raw_data() {
    let events = [
        Event::new("cycles", 0, 0, 0),
        Event::new("offcpu-time", 1, 10, SAMPLE_PERIOD | SAMPLE_RAW),
    ];
    let mut writer = Writer::new(false, SKYLAKE.0, SKYLAKE.1, &events);
    (0..3).for_each(|_| writer.sample(1, |b| b));
    (writer.event, writer.pid, writer.time) = (1, 0, !0 << 32);
    let fields = [8 << 32 | 7, 5000, 3, CONTEXT_USER, 0x1234, 0x5678, 1];
    writer.sample(0, |b| b.u64(0).sized(|b| b.words(&fields).u32(0)));

    assert_eq!(report(&writer.file(), &["summary"])["duration_ns"], 2);
    let sample = &samples(&writer.file())[3];
    let expected = json!({ "pid": 7, "tid": 8, "period": 5000, "ip": "0x1234", "time": null });
    assert_fields(sample, expected);
    assert_eq!(sample["callchain"][1]["ip"], "0x5678");
}

#[test]
fn an_arm_spe_trace_is_refused_with_the_step_that_decodes_it() {
    let mut writer = Writer::new(false, "aarch64", "", &[Event::new("arm_spe_0//", 8, 0, 0)]);
    writer.record(70, 0, |b| b.u32(4).u32(0).words(&[8, 0]));
    for args in [&[][..], &["ibs"], &["latency"]] {
        run(&writer.file(), args).fails_with("perf inject --itrace=M");
    }
}

/// Each chain is what `perf_callchain_user_64()` records in the middle of the function.
#[test]
fn a_stale_link_register_or_an_unused_slot_is_no_caller_on_power() {
    let no_rules = "-fno-asynchronous-unwind-tables";
    for (flags, cases) in [("", 3), (no_rules, 2)] {
        let app = compiled::Compiled::new(
            &format!("powerpc64le-linux-gnu-gcc -O2 {flags}"),
            "frames.c",
        );
        let listing = app.run("powerpc64le-linux-gnu-objdump -d --no-show-raw-insn app");
        let find = |function: &str, mnemonic: &str| {
            let (_, code) = listing.split_once(&format!("<{function}>:")).unwrap();
            let line = code.lines().find(|line| line.contains(mnemonic)).unwrap();
            compiled::BASE + compiled::hex(line.split(':').next().unwrap())
        };
        let [calling, outer, main] =
            ["calling", "outer", "main"].map(|name| find(name, "\tbl ") + 4);
        let chains = [
            (
                "frameless",
                [calling, outer, main],
                "frameless;calling;outer;main",
            ),
            ("calling", [calling, outer, main], "calling;outer;main"),
            (
                "with_frame",
                [calling, main, outer],
                "with_frame;calling;outer",
            ),
        ];
        for (function, [link, slot, next], expected) in chains.into_iter().take(cases) {
            let mut writer = Writer::new(
                false,
                "ppc64le",
                POWER9,
                &[Event::new("cycles", 0, 0, SAMPLE_CALLCHAIN)],
            );
            app.map(&mut writer, "/app");
            let ip = find(
                function,
                if function == "with_frame" {
                    "\tstdx"
                } else {
                    "\tmul"
                },
            );
            writer.sample(ip, |b| b.words(&[5, CONTEXT_USER, ip, link, slot, next]));
            let found = samples_under(&app.dir, &writer.file(), &[]).column("callchain");
            assert_eq!(found, [expected], "{flags}");
        }
    }
}
