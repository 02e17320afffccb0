// SPDX-License-Identifier: GPL-2.0

//! What reaches the terminal and the spreadsheet.

use std::process::Stdio;

use crate::support::amd::*;
use crate::support::writer::*;
use crate::support::*;

fn with_processes(names: &[&str]) -> Writer {
    let mut writer = ZEN4.writer();
    for name in names {
        writer.comm(name);
        writer.mmap(0, u64::MAX, 0, name, &[]);
        ZEN4.op(&mut writer, [OP_CTL; 9]);
    }
    writer
}

#[test]
fn names_in_csv_stay_text() {
    let risky = ["=1+1", "+x", "-x", "@x", " =x", "007", "1e5", "3-4", "TRUE"];
    let plain = ["a,\"b\"", "7zip", "e"];
    let file = with_processes(&[&risky[..], &plain].concat()).file();
    let names = run(&file, &["samples", "--format", "csv"]).column("process");
    assert_eq!(names[..risky.len()], risky.map(|name| format!("'{name}")));
    assert_eq!(names[risky.len()..], plain);
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    const NAME: &str = "a\x1b[2J\r\x7f\u{9b}\u{202e}\n";
    let mut writer = with_processes(&[NAME]);
    writer.feature(FEATURE_OSRELEASE, |b| b.string(NAME));
    let file = writer.file();

    let mut texts = Vec::new();
    for format in ["table", "json", "csv"] {
        for command in ["summary", "samples", "ibs"] {
            texts.push(run(&file, &[command, "--format", format]).stdout);
        }
    }
    texts.push(
        run(
            &Writer::new(false, NAME, "", &writer.events).pipe(),
            &["hazards"],
        )
        .stderr,
    );
    for text in texts {
        assert!(text.contains(r"a\u001b[2J"), "{text}");
        assert!(
            text.chars().all(|c| matches!(c, ' '..='~' | '\n')),
            "{text:?}"
        );
    }
    assert_eq!(samples(&file)[0]["process"], NAME);
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, with_processes(&["name"; 2000]).file()).unwrap();
    for format in ["table", "json", "csv"] {
        let mut command = program(&["samples", "--format", format]);
        command.arg(file.path()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn every_help_has_an_example() {
    for command in [
        &[][..],
        &["summary"],
        &["ibs"],
        &["hazards"],
        &["samples"],
        &["coresight"],
    ] {
        let help = program(command).arg("--help").output().unwrap().stdout;
        assert!(
            String::from_utf8(help).unwrap().contains("\nExample"),
            "{command:?}"
        );
    }
}

#[test]
fn the_manual_names_every_key() {
    let manual = include_str!("../../../../Documentation/pmu-report.rst");
    let file = with_processes(&["name"]).file();
    for command in [&["samples"][..], &["ibs", "--by", "instruction"]] {
        let csv = run(&file, &[command, &["--format", "csv"]].concat());
        for column in csv.text().lines().next().unwrap().split(',') {
            let key = column.trim_start_matches("ibs.");
            assert!(
                manual.contains(&format!("``{key}``")),
                "{key} is undocumented"
            );
        }
    }
}
