// SPDX-License-Identifier: GPL-2.0

//! The forms that a recording takes, and what `summary` says of them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::amd::*;
use crate::support::writer::*;
use crate::support::*;

fn cycles(sample_type: u64) -> Writer {
    Writer::new(
        false,
        "x86_64",
        "",
        &[Event::new("cycles", 0, 0, sample_type)],
    )
}

#[test]
fn the_files_of_a_directory_are_merged_by_time() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = cycles(0);
    writer.feature(FEATURE_DIR_FORMAT, |b| b.u64(1));
    writer.comm("app");
    fs::write(dir.path().join("data"), writer.file()).unwrap();
    let alone = run_on(dir.path(), &["summary"]);
    alone.warns("data.N files");

    for part in 0..3 {
        writer.records.data.clear();
        for time in (2000 + part..8000).step_by(3) {
            writer.time = time;
            match time {
                5000 => writer.mmap(0, 0x1000, 0, "[vdso]", &[]),
                _ => writer.sample(0x10, |b| b),
            }
        }
        if part == 1 {
            writer.compress(500);
        }
        fs::write(
            dir.path().join(format!("data.{part}")),
            &writer.records.data,
        )
        .unwrap();
    }

    for path in [dir.path(), &dir.path().join("data")] {
        let outcome = run_on(path, &["samples", "--format", "csv"]);
        let times = (2000..8000).filter(|&time| time != 5000);
        assert!(times.map(|t| t.to_string()).eq(outcome.column("time")));
        assert_eq!(outcome.column("library")[2999..3001], ["", "[vdso]"]);
        assert!(!outcome.stderr.contains("data"));
    }

    fs::write(dir.path().join("data.2"), &writer.records.data[..50]).unwrap();
    run_on(dir.path(), &["summary"]).warns("data.2: the record at offset 40 is truncated");
}

#[test]
fn the_members_of_a_group_get_the_samples_of_its_leader() {
    const GROUP_WITH_TIME_IDS_AND_LOSSES: u64 = 0b1_1101;
    let events = ["leader", "member"].map(|name| Event {
        read_format: GROUP_WITH_TIME_IDS_AND_LOSSES,
        ..Event::new(name, 0, 0, SAMPLE_READ)
    });
    let mut writer = Writer::new(false, "x86_64", "", &events);
    for (leader, member) in [(1000, 7), (2000, 7), (3000, 50)] {
        writer.sample(1, |b| {
            b.words(&[2, 99, leader, id_of(0), 0, member, id_of(1), 0])
        });
    }

    let outcome = run(&writer.file(), &["samples", "--format", "csv"]);
    assert_eq!(outcome.column("event"), ["leader", "member"].repeat(3));
    assert_eq!(
        outcome.column("counter"),
        ["1000", "7", "2000", "7", "3000", "50"]
    );
    assert_eq!(outcome.column("period"), ["", "7", "", "0", "", "43"]);
    let member = &report(&writer.file(), &["summary"])["events"][1];
    assert_fields(member, json!({ "samples": 3, "period": 50 }));
}

#[test]
fn the_summary_has_the_duration_the_periods_and_the_drivers() {
    let mut writer = cycles(SAMPLE_PERIOD);
    for (time, period) in [(1000, 144), (1500, 9000), (4000, 200)] {
        writer.time = time;
        writer.sample(1, |b| b.u64(period));
    }
    writer.feature(FEATURE_CPU_PMU_CAPS, |b| {
        b.u32(1).string("driver").string("core_rust")
    });
    writer.feature(FEATURE_PMU_CAPS, |b| {
        b.u32(2)
            .u32(1)
            .string("ldlat")
            .string("1")
            .string("ibs_fetch");
        b.u32(2).string("driver").string("amd_ibs_rust");
        b.string("ldlat").string("1").string("ibs_op")
    });

    for recording in [writer.file(), writer.pipe()] {
        let summary = report(&recording, &["summary"]);
        let drivers = json!({ "cpu": "core_rust", "ibs_op": "amd_ibs_rust" });
        assert_fields(
            &summary,
            json!({ "duration_ns": 3000, "drivers": drivers, "warnings": null }),
        );
        let periods = json!({ "period": 9344, "period_min": 144, "period_max": 9000 });
        assert_fields(&summary["events"][0], periods);
        for format in ["table", "csv"] {
            assert!(run(&recording, &["summary", "--format", format])
                .text()
                .contains("amd_ibs_rust"));
        }
    }
}

#[test]
fn too_many_events_are_refused_in_either_mode() {
    let mut writer = cycles(0);
    writer.events = vec![writer.events[0].clone(); 65_537];
    for recording in [writer.file(), writer.pipe()] {
        run(&recording, &["summary"]).fails_with("over the limit of 65536 events");
    }
}

#[test]
fn a_file_that_is_cut_between_records_while_it_is_read_gets_a_warning() {
    const SAMPLE_SIZE: usize = 40;
    let mut writer = cycles(0);
    for _ in 0..200 {
        (0..200).for_each(|_| writer.sample(1, |b| b));
        writer.finish_round();
    }
    let cut_off = 10 * SAMPLE_SIZE + 8;
    let tail = writer.file_frame(0).1.len();

    for (recording, after_records) in [(writer.file(), tail), (writer.pipe(), 0)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &recording).unwrap();
        let mut command = program(&["samples", file.path().to_str().unwrap()]);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        // The program has begun, and the full pipe keeps it far from the end.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let len = recording.len() - after_records - cut_off;
        File::set_len(file.as_file(), len as u64).unwrap();
        Outcome::from(child.wait_with_output().unwrap()).warns("truncated");
    }
}

#[test]
fn a_slow_read_shows_progress_on_a_terminal() {
    let dir = tempfile::tempdir().unwrap();
    let fifo = dir.path().join("fifo");
    tool(Command::new("mkfifo").arg(&fifo));
    let mut terminal = Command::new("script");
    terminal.args(["-qec", "timeout 60 \"$REPORT\" summary fifo", "/dev/null"]);
    terminal
        .env("REPORT", env!("CARGO_BIN_EXE_pmu-report"))
        .env("TERM", "xterm");
    terminal
        .current_dir(&dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = terminal.spawn().unwrap();

    let mut input = File::create(fifo).unwrap();
    input.write_all(&ZEN4.writer().pipe()).unwrap();
    let mut screen = BufReader::new(child.stdout.take().unwrap());
    let mut shown = Vec::new();
    screen.read_until(b'B', &mut shown).unwrap();
    assert!(String::from_utf8_lossy(&shown).contains("Reading"));
    drop(input);
    screen.read_to_end(&mut shown).unwrap();
    assert!(child.wait().unwrap().success());
}
