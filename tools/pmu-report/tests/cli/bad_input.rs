// SPDX-License-Identifier: GPL-2.0

//! Damaged recordings, and files that are none.

use serde_json::json;

use crate::support::amd::*;
use crate::support::writer::*;
use crate::support::*;

const SUMMARY: &[&str] = &["summary", "--format", "json"];

/// Three op samples and three fetch samples.
fn six_samples() -> Writer {
    let mut writer = ZEN4.writer();
    let mut rng = fastrand::Rng::with_seed(1);
    (0..3).for_each(|_| ZEN4.random_samples(&mut writer, &mut rng));
    writer
}

fn patched(mut file: Vec<u8>, offset: usize, word: u64) -> Vec<u8> {
    file[offset..][..8].copy_from_slice(&word.to_le_bytes());
    file
}

#[test]
fn other_files_are_named_as_such() {
    for (contents, cause) in [
        (&b""[..], "not a perf.data file: it is empty"),
        (b"#!/bin/sh\necho hello\n", "not a perf.data file"),
        (b"PERFFILE", "version 1"),
        (b"PERFILE2\x68\0\0\0\0\0\0\0", "header is incomplete"),
        (b"PERFILE2\x10\0\0\0\0\0\0\0", "describes no event"),
    ] {
        run(contents, SUMMARY).fails_with(cause);
        run_piped(contents, SUMMARY).fails_with(cause);
    }
    let dir = tempfile::tempdir().unwrap();
    run_on(dir.path(), SUMMARY).fails_with("is a directory");
    run_on(&dir.path().join("absent"), SUMMARY).fails_with("absent: No such file");
}

#[test]
fn a_truncated_file_still_gives_its_ibs_samples() {
    let writer = six_samples();
    let (head, _) = writer.file_frame(writer.records.offset());
    let file = &writer.file()[..head.len() + writer.records.data.len() - 1];

    let outcome = run(file, &["ibs", "--format", "json"]);
    let events = &outcome.warns("truncated").warns("no errata").json()["events"];
    assert_fields(&events[0], json!({ "kind": "op", "samples": 3 }));
    assert_fields(&events[1], json!({ "kind": "fetch", "samples": 2 }));
}

#[test]
fn damage_around_the_records_costs_none_of_them() {
    let writer = six_samples();
    let (file, pipe) = (writer.file(), writer.pipe());
    let (head, tail) = writer.file_frame(writer.records.offset());
    let feature_table = file.len() - tail.len();
    let junk = b"[ perf record: Woken up 1 times to write data ]\n";
    for (recording, warning) in [
        ([&file[..], junk].concat(), "48 bytes of junk"),
        ([&pipe[..], junk].concat(), "junk"),
        ([&pipe[..], &[0; 64]].concat(), "junk"),
        (file[..file.len() - 1].to_vec(), "truncated"),
        (
            patched(file.clone(), feature_table + 8, u64::MAX),
            "past the end",
        ),
        // A killed perf leaves the size of the data at 0.
        (
            [patched(head, 48, 0), writer.records.data.clone()].concat(),
            "did not finish",
        ),
    ] {
        assert_eq!(run(&recording, SUMMARY).warns(warning).json()["samples"], 6);
    }
}

#[test]
fn lengths_are_checked_before_they_are_believed() {
    let first_id_size = 104 + 128 + 8;
    for (offset, cause) in [
        (16, "entry size"),
        (32, "past the end"),
        (first_id_size, "larger than"),
    ] {
        run(&patched(six_samples().file(), offset, 1 << 60), SUMMARY).fails_with(cause);
    }

    let mut writer = six_samples();
    writer.feature(12, |b| b.u32(u32::MAX).u32(u32::MAX));
    writer.record(71, 0, |b| b.words(&[1 << 60, 0, 0, 0, 0]));
    let outcome = run(&writer.file(), SUMMARY);
    assert_eq!(
        outcome.warns("malformed").warns("truncated").json()["samples"],
        6
    );
}

#[test]
fn bad_records_are_counted_and_the_rest_is_read() {
    let mut writer = six_samples();
    writer.sample(1, |b| b.u32(u32::MAX).u32(0));
    // A mapping with a build ID of 255 bytes.
    writer.sideband(10, 1 << 14, |b| b.words(&[u64::MAX; 10]));
    writer.event = 9;
    writer.sample(1, |b| b);
    ZEN4.op(&mut writer, [OP_CTL; 9]);

    let outcome = run(&writer.file(), SUMMARY);
    outcome
        .warns("malformed records skipped: 2")
        .warns("no known event: 1");
    assert_eq!(outcome.json()["samples"], 7);
}

#[test]
fn damaged_compression_keeps_what_came_before() {
    let mut writer = six_samples();
    writer.compress(100);
    writer.record(81, 0, |b| b.words(&[u64::MAX; 4]));
    let outcome = run(&writer.file(), SUMMARY);
    assert_eq!(
        outcome.warns("damaged compressed data").json()["samples"],
        6
    );
}

#[test]
fn data_that_trails_a_record_is_not_taken_for_records() {
    let mut writer = six_samples();
    let samples = std::mem::take(&mut writer.records.data);
    writer.record(66, 0, |b| b.u32(16).u32(0)); // tracing data
    writer.records.raw(&[0xff; 16]);
    // The second is longer than the reader's buffer.
    for size in [24, 1 << 20] {
        coresight::add_trace(&mut writer, &vec![0xff; size]);
    }
    writer.records.raw(&samples);
    for recording in [writer.file(), writer.pipe()] {
        assert_eq!(run(&recording, SUMMARY).json()["samples"], 6);
        assert_eq!(run_piped(&recording, SUMMARY).json()["samples"], 6);
    }

    coresight::add_trace(&mut writer, &[0xff; 24]);
    let pipe = writer.pipe();
    for run in [run, run_piped] {
        let outcome = run(&pipe[..pipe.len() - 1], SUMMARY);
        assert_eq!(outcome.warns("truncated").json()["samples"], 6);
    }
}
