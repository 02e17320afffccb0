// SPDX-License-Identifier: GPL-2.0

//! Seeded property tests of the parsers.

use fastrand::Rng;
use serde_json::Value;

use crate::support::amd::*;
use crate::support::in_process::{all_commands, command, run};
use crate::support::ops::{op_writer, Op, CONTEXT_USER, STORE};
use crate::support::power::{POWER9, REG_SIER};
use crate::support::writer::*;
use crate::{hazards, support::coresight};

fn random_ibs(rng: &mut Rng, pairs: usize) -> Writer {
    let profile = &PROFILES[rng.usize(..PROFILES.len())];
    let mut writer = profile.writer();
    writer.comm("app");
    writer.mmap(0, 1 << 63, 0, "/app", &[1; 20]);
    writer.fork(8);
    for _ in 0..pairs {
        profile.random_samples(&mut writer, rng);
        if rng.bool() {
            writer.finish_round();
        }
    }
    writer
}

/// A small recording of each kind.
fn seeds() -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(1);
    let mut compressed = random_ibs(&mut rng, 2);
    compressed.compress(200);

    let mut payloads = hazards::payload_writer(true);
    hazards::payload(&mut payloads, 0x1000_0000_0040_a084);

    let fields = SAMPLE_READ | SAMPLE_CALLCHAIN | SAMPLE_STACK_USER | SAMPLE_REGS_INTR;
    let mut marked = Event::new("r401e0", TYPE_RAW, 0x401e0, fields);
    marked.regs_intr = REG_SIER;
    let mut sier = Writer::new(false, "ppc64le", POWER9, &[marked]);
    sier.mode = KERNEL;
    sier.mmap(0x1000, 0x1000, 0x1000, "[kernel.kallsyms]_text", &[]);
    sier.mmap(0x2000, 0x1000, 0, "[module]", &[]);
    sier.sample(0x2000, |b| b.words(&[5, 1, 0x2000, 0, 2, 0x408080]));

    let trace = coresight::writer(false, 2, &[(coresight::ETMV4, 9)]);
    let mut ops = op_writer();
    ops.mmap_data(0x1000, 0x1000, "[heap]");
    let called = Op {
        callchain: &[CONTEXT_USER, 1, 2],
        ..Op::at(1)
    };
    called.loading_from_dram(0x1000, 300).write(&mut ops, 1);
    called
        .in_thread(8)
        .accessing(STORE, 0x1008)
        .write(&mut ops, 1);
    ops.exit(7);

    let mut loads = crate::memory::mem_record(ZEN5.cpuid);
    loads.sample(1, |b| {
        b.words(&[0x1000, 5000, 300, crate::memory::ZEN5_L1_HIT])
    });

    let writers = [
        random_ibs(&mut rng, 2),
        compressed,
        payloads,
        sier,
        trace,
        ops,
        loads,
    ];
    writers.iter().flat_map(|w| [w.file(), w.pipe()]).collect()
}

#[test]
#[ignore = "not a check: fills the directory $PMU_REPORT_CORPUS for the fuzzer"]
fn write_fuzz_corpus() {
    let dir = std::path::PathBuf::from(std::env::var_os("PMU_REPORT_CORPUS").unwrap());
    std::fs::create_dir_all(&dir).unwrap();
    for (index, seed) in seeds().iter().enumerate() {
        std::fs::write(dir.join(format!("seed-{index}")), seed).unwrap();
    }
}

#[test]
fn mutations_give_a_report_or_an_error() {
    let (commands, mut rng) = (all_commands(), Rng::with_seed(2));
    let (mut reports, mut errors) = (0, 0);
    for seed in seeds() {
        for _ in 0..400 {
            let mut recording = seed.clone();
            for _ in 0..rng.usize(1..6) {
                let at = rng.usize(..recording.len() - 8);
                let extreme = [0, 1, u64::MAX, 1 << 63, u32::MAX.into()][rng.usize(..5)];
                match rng.bool() {
                    true => recording[at] = rng.u8(..),
                    false => recording[at & !3..][..8].copy_from_slice(&extreme.to_le_bytes()),
                }
            }
            match run(rng.choice(&commands).unwrap(), &recording) {
                Some(_) => reports += 1,
                None => errors += 1,
            }
        }
    }
    // Mutations that all ended in the same way would have tested little.
    assert!(reports > 1000 && errors > 1000, "{reports} and {errors}");
}

#[test]
fn any_cut_keeps_exactly_the_complete_records() {
    let summary = command("summary --format json");
    let mut writer = ZEN4.writer();
    let mut ends = Vec::new();
    for _ in 0..4 {
        ZEN4.op(&mut writer, [OP_CTL; 9]);
        ends.push(writer.records.data.len());
    }

    let (file, pipe) = (writer.file(), writer.pipe());
    let file_start = writer.file_frame(0).0.len();
    let pipe_start = pipe.len() - writer.records.data.len();
    for (recording, start) in [(file, file_start), (pipe, pipe_start)] {
        for kept in 1..recording.len() - start {
            let (text, warnings) = run(&summary, &recording[..start + kept]).unwrap();
            let complete = ends.iter().filter(|&&end| end <= kept).count();
            assert_eq!(
                serde_json::from_str::<Value>(&text).unwrap()["samples"],
                complete
            );
            // A pipe that ends between two records looks whole.
            let looks_whole = start == pipe_start && ends.contains(&kept);
            assert_eq!(warnings.is_empty(), looks_whole, "{kept}");
        }
    }
}

#[test]
fn the_container_does_not_change_the_samples() {
    let (samples, mut rng) = (command("samples --format json"), Rng::with_seed(3));
    for _ in 0..30 {
        let mut writer = random_ibs(&mut rng, 10);
        let expected = run(&samples, &writer.file()).unwrap();
        assert_eq!(expected.0.lines().count(), 20);
        assert!(expected
            .1
            .iter()
            .all(|warning| warning.starts_with("/app:")));
        assert_eq!(run(&samples, &writer.pipe()).unwrap(), expected);
        writer.compress(rng.usize(1..500));
        assert_eq!(run(&samples, &writer.file()).unwrap(), expected);
    }
}

#[test]
fn interleaved_cpus_come_out_in_order_of_time() {
    let (samples, mut rng) = (command("samples --format json"), Rng::with_seed(4));
    for _ in 0..30 {
        let mut writer = Writer::new(rng.bool(), "", "", &[Event::new("cycles", 0, 0, 0)]);
        let (mut now, mut drained_at) = (1, [1; 3]);
        let mut times = Vec::new();
        for _round in 0..6 {
            for since in &mut drained_at {
                now += rng.u64(1..50);
                for time in (*since..now).filter(|_| rng.u8(..10) == 0) {
                    writer.time = time;
                    writer.sample(time, |b| b);
                    times.push(time);
                }
                *since = now;
            }
            writer.finish_round();
        }

        times.sort_unstable();
        let (text, _) = run(&samples, &writer.file()).unwrap();
        let ip = |line| serde_json::from_str::<Value>(line).unwrap()["ip"].take();
        let expected: Vec<_> = times.iter().map(|time| format!("{time:#x}")).collect();
        assert_eq!(text.lines().map(ip).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_long_recording_without_rounds_loses_nothing() {
    let event = Event::new("cycles", 0, 0, SAMPLE_STACK_USER);
    let mut writer = Writer::new(false, "", "", &[event]);
    // 48 MB overflow the window in which such a recording is sorted.
    let stack = vec![0; 48_000];
    for _ in 0..1000 {
        writer.sample(1, |b| b.u64(48_000).raw(&stack).u64(0));
    }
    writer.time = 1;
    writer.mmap(0, 0x1000, 0, "/late", &[]);

    let (text, warnings) = run(&command("samples --format csv"), &writer.pipe()).unwrap();
    let times = text
        .lines()
        .skip(1)
        .map(|line| line.split(',').nth(1).unwrap());
    assert!(times
        .map(|time| time.parse::<u64>().unwrap())
        .eq(1000..2000));
    assert!(warnings[0].contains("out of order"));
}
