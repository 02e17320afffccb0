// SPDX-License-Identifier: GPL-2.0

//! A finding of sharing takes threads that used a line at the same time, and stores among them.

use serde_json::json;

use crate::support::ops::*;
use crate::support::power::POWER9;
use crate::support::writer::*;
use crate::support::*;

const LINE: u64 = 0x2_0000;
const MILLISECOND: u64 = 1_000_000;
const FALSE_SHARING: &str = "wait because of false sharing";

/// An addition to the thread's own word, which finds the line in another core's cache.
fn update(thread: u32) -> Op<'static> {
    let word = LINE + 8 * u64::from(thread);
    let load = Op::at(1)
        .in_thread(thread)
        .loading_from(NEAR_CCX, word, 100);
    load.accessing(load.data3 | STORE, word)
}

/// A sample of each of these threads in turn, a millisecond apart. They hop between two CPUs.
fn updates(threads: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let mut writer = op_writer();
    for (n, thread) in (0..).zip(threads) {
        writer.time += MILLISECOND;
        Op {
            cpu: n % 2,
            ..update(thread)
        }
        .write(&mut writer, 1);
    }
    writer.file()
}

#[test]
fn threads_that_run_one_after_the_other_share_nothing() {
    run(&updates((0..400).map(|n| 2 + n % 2)), &[]).shows(FALSE_SHARING);
    let two_threads = updates((0..400).map(|n| 2 + n / 200));
    let many_short_threads = updates((0..140).map(|n| 1 + n / 20));
    let taking_long_turns = updates((0..800).map(|n| 2 + n / 200 % 2));
    for recording in [two_threads, many_short_threads, taking_long_turns] {
        run(&recording, &[])
            .shows("miss the cache")
            .shows("From: peer_cache 100%")
            .lacks("sharing");
        let lines = rows(&recording, &["ibs", "--by=cache-line"]);
        assert_eq!(each(&lines, "sharing"), json!([null]));
    }
}

#[test]
fn two_samples_are_too_few_for_a_verdict() {
    let mut writer = op_writer();
    (Op::at(1).in_thread(2).accessing(STORE | L2_MISS, LINE)).write(&mut writer, 1);
    (Op::at(1).in_thread(3).loading_from(NEAR_CCX, LINE + 8, 100)).write(&mut writer, 1);
    run(&writer.file(), &[])
        .shows("Too few samples for a finding")
        .lacks("sharing");
}

/// Two samples of a truly shared line are often on different words.
#[test]
fn many_lines_of_two_samples_each_do_not_tell_the_kind_of_sharing() {
    let mut writer = op_writer();
    for (line, thread) in (0..100).flat_map(|line| [(line, 2), (line, 3)]) {
        let op = update(thread);
        (op.accessing(op.data3, op.address + 64 * line)).write(&mut writer, 1);
    }
    run(&writer.file(), &[])
        .shows("the samples cannot tell why")
        .shows("a shorter period");
    let lines = rows(&writer.file(), &["ibs", "--by=cache-line"]);
    assert_eq!(each(&lines, "sharing"), json!(vec![(); 100]));
}

#[test]
fn threads_that_write_one_word_share_it_truly() {
    let mut writer = op_writer();
    for op in (0..40).map(|n| update(2 + n % 2)) {
        op.accessing(op.data3, LINE).write(&mut writer, 1);
    }
    run(&writer.file(), &[]).shows("wait for data that other threads write");
}

/// The words are those of `pebs_data_source` and `precise_datala_hsw()`, and `isa207_find_source()`.
#[test]
fn loads_and_stores_of_two_events_are_judged_together() {
    let fields = SAMPLE_ADDR | SAMPLE_CPU | SAMPLE_WEIGHT_STRUCT | SAMPLE_DATA_SRC;
    let events = ["mem-loads", "mem-stores"].map(|name| Event::new(name, TYPE_RAW, 0, fields));
    for (arch, cpuid, load_of_modified_line, store_that_missed) in [
        ("x86_64", "GenuineIntel,6,85,4", 0x106_6880_0842, 0x508_0184),
        ("ppc64le", POWER9, 0x824_0080_0442, 0x184),
    ] {
        let mut writer = Writer::new(false, arch, cpuid, &events);
        for thread in (0..100).map(|n| 2 + n % 2) {
            writer.thread = Some(thread as u32);
            for (event, weight, data_src) in
                [(0, 200, load_of_modified_line), (1, 0, store_that_missed)]
            {
                writer.event = event;
                writer.sample(1, |b| {
                    b.words(&[LINE + 8 * thread, thread, weight, data_src])
                });
            }
        }
        run(&writer.file(), &[])
            .shows("200 samples of mem-loads and mem-stores")
            .shows(&format!("1. 100.0% Loads in [unknown] {FALSE_SHARING}"));
        let outcome = run(&writer.file(), &["ibs", "--by=cache-line", "--format=csv"]);
        assert_eq!(outcome.column("sharing"), ["false_sharing"; 2]);
        assert_eq!(outcome.stderr.matches("stores out").count(), 0);
    }
}

#[test]
fn an_event_without_stores_cannot_tell_the_kind_and_says_how_to_record() {
    let mut writer = op_writer();
    let (load_filter, l1_miss) = (1, 1 << 3);
    writer.events[0].config3 = load_filter | l1_miss;
    for op in (0..100).map(|n| update(2 + n % 2)) {
        op.loading_from(NEAR_CCX, op.address, 100)
            .write(&mut writer, 1);
    }
    run(&writer.file(), &[])
        .shows("wait for another core; the samples cannot tell why")
        .shows("Try: record the stores too");
}

#[test]
fn processes_share_a_line_if_it_has_one_physical_address() {
    const LOAD_OF_MODIFIED_LINE: u64 = 0x106_6880_0842;
    const STORE_THAT_MISSED: u64 = 0x508_0184;
    const SAMPLE_PHYS_ADDR: u64 = 1 << 19;
    let fields = SAMPLE_ADDR | SAMPLE_WEIGHT_STRUCT | SAMPLE_DATA_SRC | SAMPLE_PHYS_ADDR;
    for (distance, verdict) in [(8, FALSE_SHARING), (4096, "miss the cache")] {
        let mut raw = op_writer();
        let mut decoded = Writer::new(
            false,
            "x86_64",
            "",
            &[Event::new("mem", TYPE_RAW, 0, fields)],
        );
        for pid in (0..100).map(|n| 2 + n % 2) {
            let (address, physical) = ((pid << 20) + 8 * pid, 0x9000 + distance * pid);
            let op = update(pid as u32);
            (raw.pid, decoded.pid) = (pid as u32, pid as u32);
            Op {
                physical,
                ..op.accessing(op.data3 | 1 << 18, address)
            }
            .write(&mut raw, 1);
            for data_src in [LOAD_OF_MODIFIED_LINE, STORE_THAT_MISSED] {
                decoded.sample(1, |b| b.words(&[address, 100, data_src, physical]));
            }
        }
        for writer in [raw, decoded] {
            run(&writer.file(), &[]).shows(verdict);
        }
    }
}
