// SPDX-License-Identifier: GPL-2.0

//! Times `pmu-report ibs` and `perf report` side by side on constructed recordings.
//!
//! `cargo bench` runs it. It needs GNU time, 1.2 GB of temporary space, and perf on the `PATH` or
//! as `$PERF`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use support::amd::{OP_CTL, ZEN4};
use support::elf::{self, FUNCTION_SIZE, TEXT_OFFSET};

const FUNCTIONS: u64 = 2000;
const PROCESSES: u32 = 8;
const CPUS: u64 = 8;
/// What half of perf's default buffer holds.
const SAMPLES_PER_BUFFER: u64 = 2500;
const TEXT: u64 = 0x40_1000;
const RUNS: usize = 3;

/// An op of a profile with a few hot functions and a long tail.
fn random_op(rng: &mut Rng) -> [u64; 9] {
    let function = (rng.f64().powi(4) * FUNCTIONS as f64) as u64;
    let ip = TEXT + function * FUNCTION_SIZE + rng.u64(..FUNCTION_SIZE);
    let (data, data3) = match rng.u8(..100) {
        0..4 => (0, 0x16_0081 | rng.u64(100..1000) << 32), // load from memory
        4..10 => (0, 0x6_0081 | rng.u64(10..40) << 32),    // load from L2
        10..35 => (0, 0x6_0001),                           // load from L1
        35..50 => (0, 0x6_0002),                           // store
        50..70 => (1 << 37 | rng.u64(..2) << 36, 0),       // branch
        _ => (0, 0),
    };
    [OP_CTL, ip, data, 3, data3, rng.u64(..), rng.u64(..), ip, 0]
}

fn write_recording(path: &Path, samples: u64) {
    let mut rng = Rng::with_seed(1);
    let mut writer = ZEN4.writer();
    writer.comm("app");
    writer.mmap(TEXT, FUNCTIONS * FUNCTION_SIZE, TEXT_OFFSET, "/app", &[]);
    (0..PROCESSES).for_each(|child| writer.fork(100 + child));

    let mut file = File::create(path).unwrap();
    file.write_all(&writer.file_frame(0).0).unwrap();
    let mut data_size = 0;
    for _ in 0..samples / (CPUS * SAMPLES_PER_BUFFER) {
        // The CPUs run at the same time, so a reader has to merge their buffers.
        let start = writer.time;
        for cpu in 0..CPUS {
            for index in 0..SAMPLES_PER_BUFFER {
                writer.time = start + index * CPUS + cpu;
                writer.pid = 100 + rng.u32(..PROCESSES);
                ZEN4.op(&mut writer, random_op(&mut rng));
            }
        }
        writer.finish_round();
        data_size += writer.records.offset();
        file.write_all(&writer.records.data).unwrap();
        writer.records.data.clear();
    }

    let (head, tail) = writer.file_frame(data_size);
    file.write_all(&tail).unwrap();
    file.rewind().unwrap();
    file.write_all(&head).unwrap();
}

/// Wall seconds, CPU seconds and peak resident megabytes.
fn measure(command: &[&str], dir: &Path) -> [f64; 3] {
    let mut time = Command::new("time");
    time.args(["-f", "%e %U %S %M", "-o", "usage"])
        .args(command);
    let output = time.current_dir(dir).output().expect("GNU time is needed");
    // A run that resolved no symbol would not have done the work.
    let resolved = String::from_utf8_lossy(&output.stdout).contains("function_1999");
    assert!(
        output.status.success() && resolved,
        "{command:?}: {output:?}"
    );

    let usage = fs::read_to_string(dir.join("usage")).unwrap();
    let usage: Vec<f64> = usage.split_whitespace().flat_map(str::parse).collect();
    [usage[0], usage[1] + usage[2], usage[3] * 1024.0 / 1e6]
}

fn main() {
    let perf = std::env::var("PERF").unwrap_or("perf".into());
    let ours = env!("CARGO_BIN_EXE_pmu-report");
    let commands = [
        ("pmu-report", vec![ours, "ibs", "perf.data", "--limit", "0"]),
        ("perf", vec![&perf, "report", "--stdio", "--sort", "sym"]),
    ];

    let dir = tempfile::tempdir().unwrap();
    let names: Vec<_> = (0..FUNCTIONS).map(|n| format!("function_{n}")).collect();
    fs::write(dir.path().join("app"), elf::executable(false, TEXT, &names)).unwrap();
    let symfs = ["--symfs", dir.path().to_str().unwrap()];

    println!("Median of {RUNS} alternating runs");
    println!("   Samples  Program     Wall (s)  CPU (s)  Peak RSS (MB)");
    for samples in [1_000_000, 10_000_000] {
        write_recording(&dir.path().join("perf.data"), samples);
        let runs = [(); RUNS].map(|()| {
            (commands.each_ref()).map(|(_, line)| measure(&[line, &symfs[..]].concat(), dir.path()))
        });
        for (program, (name, _)) in commands.iter().enumerate() {
            let [wall, cpu, rss] = [0, 1, 2].map(|figure| {
                let mut values = runs.map(|run| run[program][figure]);
                values.sort_by(f64::total_cmp);
                values[RUNS / 2]
            });
            println!("{samples:10}  {name:10}  {wall:8.2}  {cpu:7.2}  {rss:13.1}");
        }
    }
}
