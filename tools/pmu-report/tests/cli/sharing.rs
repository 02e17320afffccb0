// SPDX-License-Identifier: GPL-2.0

//! Rows by cache line and by page, and the verdict on sharing.

use serde_json::{json, Value};

use crate::support::ops::*;
use crate::support::power::POWER9;
use crate::support::writer::*;
use crate::support::*;

const BY_LINE: &[&str] = &["ibs", "--by=cache-line"];
const LINE: u64 = 0x2_0000;

fn access(thread: u32, data3: u64, address: u64) -> Op<'static> {
    Op::at(1).in_thread(thread).accessing(data3, address)
}

fn load_from(source: u64, thread: u32, address: u64) -> Op<'static> {
    Op::at(1)
        .in_thread(thread)
        .loading_from(source, address, 300)
}

fn recording(ops: &[(Op, usize)]) -> Writer {
    let mut writer = op_writer();
    ops.iter()
        .for_each(|(op, times)| op.write(&mut writer, *times));
    writer
}

/// As `perf mem record` does. Each access has a thread, an address and a data source.
fn mem_record(arch: &str, cpuid: &str, accesses: &[(u32, u64, u64)]) -> Writer {
    let fields = SAMPLE_ADDR | SAMPLE_CPU | SAMPLE_WEIGHT_STRUCT | SAMPLE_DATA_SRC;
    let mut writer = Writer::new(
        false,
        arch,
        cpuid,
        &[Event::new("mem", TYPE_RAW, 0, fields)],
    );
    for &(thread, address, data_src) in accesses {
        writer.thread = Some(thread);
        writer.sample(1, |b| b.words(&[address, thread.into(), 70, data_src]));
    }
    writer
}

#[test]
fn a_line_that_never_misses_has_no_verdict_and_comes_after_one_that_does() {
    let writer = recording(&[
        (access(1, STORE, 0x1_0000), 1),
        (access(2, LOAD, 0x1_0008), 1000),
        (access(3, STORE | L2_MISS, LINE), 100),
        (load_from(NEAR_CCX, 4, LINE + 8), 100),
    ]);
    let lines = rows(&writer.file(), BY_LINE);
    assert_eq!(each(&lines, "address"), json!(["0x20000", "0x10000"]));
    assert_eq!(each(&lines, "sharing"), json!(["false_sharing", null]));
    assert_eq!(
        each(&lines, "contended_latency"),
        json!([100 * 1000 * 300, 0])
    );
}

#[test]
fn lines_are_ranked_by_the_wait_for_other_cores() {
    let writer = recording(&[
        (Op::at(1).loading_from(NEAR_CCX, 0x1000, 50), 10),
        (Op::at(1).loading_from(NEAR_CCX, 0x2000, 400), 2),
        (Op::at(1).loading_from_dram(0x3000, 900), 50),
    ]);
    for (sort, order) in [
        (&[][..], ["0x2000", "0x1000", "0x3000"]),
        (&["--sort=contended"], ["0x1000", "0x2000", "0x3000"]),
    ] {
        let lines = rows(&writer.file(), &[BY_LINE, sort].concat());
        assert_eq!(each(&lines, "address"), json!(order));
    }
}

#[test]
fn sharing_takes_a_miss_between_cpus_and_is_false_for_different_bytes() {
    let (is_false, is_true) = (Some("false_sharing"), Some("true_sharing"));
    let store = |thread, offset: u64| access(thread, STORE | L2_MISS, LINE + offset);
    let load = |source, offset: u64| load_from(source, 2, LINE + offset);
    let locked_add = |thread, offset: u64| Op {
        data2: NEAR_CCX,
        ..access(thread, LOAD | STORE | L2_MISS | 1 << 15, LINE + offset)
    };
    #[rustfmt::skip]
    let cases = [
        (store(1, 0), load(NEAR_CCX, 56), 2, is_false),
        (store(1, 0), load(NEAR_CCX, 4), 2, is_true),
        (store(1, 0), load(LOCAL_CCX, 8), 1, is_false),
        (store(1, 0), load(DRAM, 8), 0, None),
        (store(1, 0), access(2, LOAD, LINE + 8), 0, None),
        (store(1, 0), access(2, LOAD | L1_MISS, LINE + 8), 0, None),
        (store(1, 0), store(2, 0), 2, is_true),
        (store(1, 0), store(1, 8), 0, None),
        (store(1, 0), store(2, 64), 0, None),
        (store(1, 0), Op { cpu: 1, ..store(2, 8) }, 0, None),
        (locked_add(1, 0), locked_add(2, 8), 2, is_false),
    ];
    for (first, second, contended, sharing) in cases {
        let lines = rows(
            &recording(&[(first, 1), (second, 1)].repeat(10)).file(),
            BY_LINE,
        );
        assert_fields(
            &lines[0],
            json!({ "contended": 10 * contended, "sharing": sharing }),
        );
    }
}

#[test]
fn loads_from_other_cores_are_contended_without_any_store() {
    for source in [NEAR_CCX, LOCAL_CCX] {
        let loads = [
            (load_from(source, 3, LINE), 200),
            (load_from(source, 4, LINE + 8), 200),
        ];
        let file = recording(&loads).file();
        assert_fields(
            &rows(&file, BY_LINE)[0],
            json!({ "contended": 400, "sharing": null }),
        );
        run(&file, BY_LINE).warns("the event leaves the stores out");
    }
}

#[test]
fn a_table_that_threads_only_read_from_l3_is_not_contended() {
    let writer = recording(&[
        (load_from(LOCAL_CCX, 3, LINE), 5),
        (load_from(LOCAL_CCX, 4, LINE + 8), 5),
        (access(3, STORE, 0x1000), 1),
    ]);
    assert_eq!(
        each(&rows(&writer.file(), BY_LINE), "contended"),
        json!([0, 0])
    );
}

#[test]
fn a_filter_that_leaves_stores_out_is_named() {
    let mut writer = recording(&[
        (access(1, LOAD | STORE, LINE), 1),
        (access(2, LOAD, LINE), 1),
    ]);
    run(&writer.file(), &[BY_LINE, &["--thread=2"]].concat()).warns("the filters leave stores out");

    let (load_filter, store_filter, l1_miss, phys_addr_filter) = (1, 2, 1 << 3, 1 << 7);
    for (ldlat, config3, drops_stores) in [
        (0, load_filter | l1_miss, true),
        (0, 100 << 16, true),
        (128, 0, true),
        (0, load_filter | store_filter, false),
        (0, l1_miss | phys_addr_filter, false),
    ] {
        (writer.events[0].config1, writer.events[0].config3) = (ldlat, config3);
        let warning = run(&writer.file(), BY_LINE).stderr;
        assert_eq!(warning.contains("stores out"), drops_stores, "{config3:#x}");
    }
}

/// `perf c2c` counts the first as a local HITM, and the second as a hit in the last cache.
#[test]
fn a_snoop_tells_another_core_from_l3() {
    let l3_load = 2 | 0x42 << 5 | 3 << 33;
    let loads = [
        (1, 0x1000, l3_load | 0x10 << 19),
        (1, 0x2000, l3_load | 2 << 19),
    ];
    let lines = rows(
        &mem_record("x86_64", "GenuineIntel,6,85,4", &loads).file(),
        BY_LINE,
    );
    assert_eq!(each(&lines, "contended"), json!([1, 0]));
}

fn block_size(writer: &Writer, by: &str) -> Value {
    let report = run(&writer.file(), &["ibs", "--by", by, "--format=json"]).json();
    report["events"][0]["block_size"].clone()
}

#[test]
fn lines_and_pages_have_the_sizes_of_the_recorded_machine() {
    let store_that_missed = 4 | 0xc << 5;
    let stores = [
        (1, LINE, store_that_missed),
        (2, LINE + 64, store_that_missed),
    ];
    let mut power = mem_record("ppc64le", POWER9, &stores.repeat(10));
    let lines = rows(&power.file(), BY_LINE);
    assert_eq!(each(&lines, "sharing"), json!(["false_sharing"]));
    assert_eq!(block_size(&power, "page"), 65_536);
    power.mmap(0x1000_0000, 0x3000, 0, "/app", &[]);
    assert_eq!(block_size(&power, "page"), 4096);

    let mut arm = mem_record("aarch64", "", &stores);
    arm.mmap(0x40_0000, 0xc000, 0, "/app", &[]);
    assert_eq!(block_size(&arm, "page"), 16_384);
    assert_eq!(block_size(&arm, "cache-line"), 64);
    arm.feature(34, |b| b.u32(128));
    assert_eq!(block_size(&arm, "cache-line"), 128);
    arm.feature(20, |b| {
        b.u32(1).u32(1).u32(1).u32(256).u32(64).u32(4);
        b.string("Data").string("64K").string("0")
    });
    assert_eq!(block_size(&arm, "cache-line"), 256);
}

#[test]
fn evenly_used_pages_have_equal_and_whole_totals() {
    const PAGES: u64 = 270;
    let mut writer = op_writer();
    for thread in 1..=8 {
        for line in 0..PAGES * 64 {
            access(thread, LOAD, LINE + line * 64).write(&mut writer, 1);
        }
        writer.finish_round();
    }
    run(
        &writer.file(),
        &["ibs", "--by=page", "--sort=samples", "--limit=1"],
    )
    .shows("Page 512 0.37% 0.0%")
    .shows(&format!("and {} more", PAGES - 1));
}

#[test]
fn thousands_of_threads_on_a_line_cost_only_detail() {
    let mut writer = op_writer();
    (1..=5000).for_each(|thread| access(thread, STORE | L2_MISS, LINE).write(&mut writer, 2));
    let line = &rows(&writer.file(), BY_LINE)[0];
    assert_eq!(
        [&line["contended"], &line["omitted_accesses"]],
        [10_000, 904]
    );
    assert_eq!(line["threads"].as_array().unwrap().len(), 5000);
}

#[test]
fn a_line_belongs_to_the_program_that_ran_at_the_time() {
    let mut writer = op_writer();
    for (name, times) in [("first", 2), ("second", 1)] {
        writer.exec(name);
        access(7, STORE, LINE).write(&mut writer, times);
    }
    assert_eq!(
        each(&rows(&writer.file(), BY_LINE), "process"),
        json!(["first", "second"])
    );
}
