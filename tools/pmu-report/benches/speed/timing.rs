// SPDX-License-Identifier: GPL-2.0

//! Times command lines on the `perf.data` beside a program, and prints a row for each.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::support::compiled::Compiled;

const RUNS: usize = 3;

/// Wall seconds, CPU seconds and peak resident megabytes.
type Usage = [f64; 3];

/// A line of `pmu-report`, or else of perf.
fn command(app: &Compiled, wrapper: &str, line: &str) -> Command {
    let mut command = app.command(wrapper);
    match line.strip_prefix("perf ") {
        Some(line) => command
            .arg(std::env::var("PERF").unwrap_or("perf".into()))
            .args(line.split(' ')),
        None => command
            .arg(env!("CARGO_BIN_EXE_pmu-report"))
            .args(line.split_whitespace())
            .arg("perf.data"),
    };
    command.stderr(Stdio::null());
    command
}

/// A command that resolved nothing would not have done the work.
fn check_output(app: &Compiled, line: &str, word: &str) {
    let mut child = command(app, "env", line)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(
        lines.any(|line| line.unwrap().contains(word)),
        "{line} does not show {word}"
    );
    drop(lines);
    child.wait().unwrap();
}

fn measure(app: &Compiled, line: &str) -> Usage {
    let mut time = command(app, "time -f %U,%S,%M -o usage", line);
    // GNU time rounds to 10 ms, which is too coarse for the wall time of a small recording.
    let start = Instant::now();
    let status = time.stdout(Stdio::null()).status();
    let wall = start.elapsed().as_secs_f64();
    assert!(status.expect("GNU time is needed").success(), "{line}");

    let usage = fs::read_to_string(app.dir.path().join("usage")).unwrap();
    let usage: Vec<f64> = usage.trim().split(',').flat_map(str::parse).collect();
    [wall, usage[0] + usage[1], usage[2] * 1024.0 / 1e6]
}

fn median(runs: [Usage; RUNS]) -> Usage {
    [0, 1, 2].map(|figure| {
        let mut values = runs.map(|run| run[figure]);
        values.sort_by(f64::total_cmp);
        values[RUNS / 2]
    })
}

fn print(line: &str, [wall, cpu, rss]: Usage) {
    let line = if line.is_empty() { "findings" } else { line };
    println!("{line:48}  {wall:8.3}  {cpu:7.2}  {rss:13.1}");
}

pub fn heading(input: &str) {
    println!("\n{input:48}  Wall (s)  CPU (s)  Peak RSS (MB)");
}

pub fn time_once(app: &Compiled, line: &str) {
    print(line, measure(app, line));
}

pub fn time_each_format(app: &Compiled, line: &str) {
    for format in ["table", "json", "csv"] {
        time_once(app, &format!("{line} --format {format}"));
    }
}

/// Prints the medians of both `lines`, which take turns, and their ratio. Both must show their `words`.
pub fn compare(app: &Compiled, lines: [&str; 2], words: [&str; 2]) {
    (lines.iter().zip(words)).for_each(|(line, word)| check_output(app, line, word));
    let runs = [(); RUNS].map(|()| lines.map(|line| measure(app, line)));
    let [ours, other] = [0, 1].map(|side| median(runs.map(|run| run[side])));
    print(lines[0], ours);
    print(lines[1], other);
    println!("{:>48}  {:8.2}", "ratio", ours[0] / other[0]);
}
