// SPDX-License-Identifier: GPL-2.0

//! The export, as `go tool pprof` reads it.

use std::collections::BTreeMap;

use crate::rows::workload;
use crate::support::compiled::*;
use crate::support::ops::*;
use crate::support::writer::*;
use crate::support::*;

fn export(app: &Compiled, recording: &[u8]) {
    let output = format!("{}/profile", app.root());
    run(recording, &["pprof", "-o", &output, "--symfs", app.root()]).text();
}

/// The flat and the cumulative value of each row.
fn top(app: &Compiled, flags: &str) -> BTreeMap<String, (u64, u64)> {
    let text = app.run(&format!(
        "go tool pprof -top -nodefraction=0 {flags} profile"
    ));
    let rows = text
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .skip(1);
    let parse = |row: &str| {
        let words: Vec<_> = row.split_whitespace().collect();
        let number = |index: usize| words[index].trim_end_matches("cycles").parse().unwrap();
        (words[5..].join(" "), (number(0), number(3)))
    };
    rows.map(parse).collect()
}

#[test]
fn pprof_gives_the_figures_of_our_table() {
    let app = Compiled::sharing("");
    let recording = workload(&app).file();
    export(&app, &recording);

    let ours = rows(&recording, &["ibs", "--symfs", app.root()]);
    assert_eq!(ours.len(), 4);
    for key in [
        "samples",
        "period",
        "stores",
        "estimated_l3_misses",
        "latency_total",
    ] {
        let theirs = top(&app, &format!("-noinlines -sample_index={key}"));
        for row in &ours {
            let flat = theirs
                .get(row["function"].as_str().unwrap())
                .map_or(0, |row| row.0);
            assert_eq!(flat, row[key].as_u64().unwrap_or(0), "{key} of {row}");
        }
    }

    // `main` calls all the others, and `cell` is inlined.
    let functions = top(&app, "-sample_index=samples");
    assert_eq!(
        [functions["main"], functions["cell (inline)"]],
        [(43, 128), (62, 62)]
    );
    let line = format!(
        "cell {}:{} (inline)",
        app.source.display(),
        app.line_with("the miss")
    );
    assert_eq!(top(&app, "-lines -sample_index=l3_misses")[&line], (60, 60));
}

#[test]
fn the_events_of_any_recording_keep_their_own_values() {
    let app = Compiled::sharing("");
    let events = [
        Event::new("cycles", 0, 0, 0),
        Event::new("instructions", 0, 1, 0),
    ];
    let mut writer = Writer::new(false, "x86_64", "", &events);
    app.map(&mut writer, "/app");
    for event in [0, 1, 1] {
        writer.event = event;
        writer.sample(app.address_of("count"), |b| b);
    }
    export(&app, &writer.file());
    assert_eq!(top(&app, "")["count"].0, 100_000);
    assert_eq!(
        top(&app, "-sample_index=instructions:samples")["count"].0,
        2
    );
}

#[test]
fn profiles_compare_even_if_the_fix_left_no_miss_to_time() {
    let app = Compiled::sharing("");
    export(&app, &workload(&app).file());
    app.run("mv profile before");
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    Op::at(0x10).write(&mut writer, 1);
    Op::at(app.address_of("diagonal")).write(&mut writer, 9);
    export(&app, &writer.file());

    let text =
        app.run("go tool pprof -top -noinlines -sample_index=l3_misses -diff_base before profile");
    let first_row = text
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .nth(1)
        .unwrap();
    assert!(
        first_row.trim().starts_with("-60 ") && first_row.ends_with("by_column"),
        "{text}"
    );
    assert!(text.starts_with("File: app"), "{text}");
}

#[test]
fn callers_that_only_the_branch_record_has_get_a_warning() {
    const CALL_STACK: u64 = 1 << 11;
    let event = Event {
        branch_sample_type: CALL_STACK,
        ..Event::new("cycles", 0, 0, SAMPLE_CALLCHAIN | SAMPLE_BRANCH_STACK)
    };
    let mut writer = Writer::new(false, "x86_64", "", &[event]);
    writer.sample(1, |b| b.words(&[0, 0]));
    for command in [&["pprof", "-o", "/dev/null"][..], &["samples"]] {
        run(&writer.file(), command).warns("--call-graph fp");
    }
}
