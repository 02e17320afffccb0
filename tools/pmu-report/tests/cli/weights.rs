// SPDX-License-Identifier: GPL-2.0

//! A sample counts for its period.

use fastrand::Rng;
use serde_json::{json, Value};

use crate::hazards;
use crate::support::in_process;
use crate::support::ops::*;
use crate::support::power::{POWER9, REG_SIER};
use crate::support::writer::*;
use crate::support::*;

/// The periods are from a Zen 5 in frequency mode, and the shares are those of `perf report`.
#[test]
fn the_row_with_most_of_the_work_comes_first() {
    let mut writer = op_writer();
    let miss = |ip, cycles, period| Op::at(ip).loading_from_dram(8, cycles).with_period(period);
    miss(1, 10, 144).write(&mut writer, 9);
    miss(2, 100, 7_722_445).write(&mut writer, 1);
    let sorted = |sort: &[&str]| {
        rows(
            &writer.file(),
            &[&["ibs", "--by=instruction"], sort].concat(),
        )
    };

    for sort in [&[][..], &["--sort=percent"], &["--sort=l3_misses"]] {
        assert_eq!(each(&sorted(sort), "percent"), json!([99.98, 0.02]));
    }
    let expected = json!({
        "samples": 9, "period": 1296, "period_percent": 0.02, "l3_misses": 9,
        "estimated_l3_misses": 1296, "latency_total": 12_960, "estimated_latency_total": 12_960,
    });
    assert_fields(&sorted(&["--sort=samples"])[0], expected);
    run(&writer.file(), &["ibs", "--by=instruction", "--wide"])
        .shows("Samples Share Loads")
        .shows("1 99.98% 1 0");
}

#[test]
fn rates_means_and_percentiles_are_weighted() {
    let mut writer = op_writer();
    Op::at(1)
        .accessing(LOAD, 8)
        .with_period(144)
        .write(&mut writer, 90);
    Op::at(1)
        .loading_from_dram(8, 300)
        .with_period(1_000_000)
        .write(&mut writer, 10);
    assert_eq!(rows(&writer.file(), &["ibs"])[0]["l1_miss_percent"], 99.87);

    let mut writer = op_writer();
    Op::at(1)
        .loading_from_dram(8, 100)
        .with_period(900)
        .write(&mut writer, 1);
    Op::at(1)
        .loading_from_dram(8, 200)
        .with_period(10)
        .write(&mut writer, 10);
    let row = &rows(&writer.file(), &["latency"])[0];
    assert_fields(row, json!({ "latency_mean": 110.0, "latency_p90": 100 }));
    let buckets = row["buckets"].as_array().unwrap();
    assert_eq!(each(buckets, "count"), json!([1, 0, 10]));
    assert_eq!(each(buckets, "estimated_count"), json!([900, 0, 100]));
    run(&writer.file(), &["latency"]).shows("96 to 127 1 90.0% ####");
}

#[test]
fn the_main_cause_of_a_hazard_row_is_weighted() {
    let mut event = Event::new(
        "r401e0",
        TYPE_RAW,
        0x401e0,
        SAMPLE_PERIOD | SAMPLE_REGS_INTR,
    );
    event.regs_intr = REG_SIER;
    let mut writer = Writer::new(false, "ppc64le", POWER9, &[event]);
    let (derat_miss, cache_miss) = (hazards::LOAD | 0x80, hazards::LOAD | 4 << 57);
    for (sier, period) in [(derat_miss, 50), (derat_miss, 50), (cache_miss, 900)] {
        writer.sample(1, |b| b.words(&[period, 2, sier]));
    }
    run(&writer.file(), &["hazards", "--wide"])
        .shows("10.0% 90.0% - [unknown] ([unknown]) waited for data that was not in the cache")
        .shows("hazard 10.0% the data's address");
    let expected = json!({
        "lsu_derat_miss": 2, "estimated_lsu_derat_miss": 100,
        "estimated_stall": { "lsu_dcache_miss": 900 },
    });
    assert_fields(&rows(&writer.file(), &["hazards"])[0], expected);
}

#[test]
fn the_same_work_at_two_periods_is_no_change() {
    let [dense, sparse] = [250_000, 1_000_000].map(|period| {
        let mut writer = op_writer();
        let miss = Op::at(1).loading_from_dram(8, 300).with_period(period);
        miss.write(&mut writer, (100_000_000 / period) as usize);
        writer.file()
    });
    for (key, total) in [
        ("latency_total", 30_000_000_000u64),
        ("l3_misses", 100_000_000),
    ] {
        compare(&dense, &sparse, &["--wide", "--sort", key])
            .shows(&format!("{total} {total} 0 1.00x 100.00% +0.00 400 > 100"));
    }
}

#[test]
fn sums_beyond_63_bits_are_refused() {
    for (op, commands) in [
        (
            Op::at(1).with_period(1 << 62),
            &["summary", "ibs", "pprof -o -"][..],
        ),
        (
            Op::at(1).loading_from_dram(8, 1 << 12).with_period(1 << 50),
            &["latency"],
        ),
    ] {
        let mut writer = op_writer();
        op.write(&mut writer, 5);
        for command in commands {
            run(&writer.file(), &Vec::from_iter(command.split(' '))).fails_with("limit of 63 bits");
        }
    }
}

#[test]
fn samples_without_a_period_count_as_one_each() {
    let mut writer = amd::ZEN4.writer();
    writer.events[0].by_frequency = true;
    for ip in [1, 2, 2, 2] {
        amd::ZEN4.op(&mut writer, [amd::OP_CTL, ip, 0, 0, 0, 0, 0, 0, 0]);
    }
    let csv = run(&writer.file(), &["ibs", "--by=instruction", "--format=csv"]);
    assert_eq!(
        csv.warns("counts as one").column("percent"),
        ["75.0", "25.0"]
    );
    assert_eq!(csv.column("period"), ["", ""]);
}

fn random_op(rng: &mut Rng) -> Op<'static> {
    let kind = [LOAD, LOAD, STORE, LOAD | STORE][rng.usize(..4)];
    let fate = [0, L1_MISS, L2_MISS][rng.usize(..3)] | rng.u64(..4) << 2 | rng.u64(1..500) << 32;
    let op = Op::at(rng.u64(1..6)).in_thread(rng.u32(1..4));
    Op {
        data2: rng.u64(..6),
        period: rng.u64(4..100) << rng.u32(..20),
        ..op.accessing(kind | fate, 0x1000 + 8 * rng.u64(..40))
    }
}

/// Removes each count that has an estimate beside it, and the other plain counts.
fn without_counts(value: &mut Value) {
    if let Some(object) = value.as_object_mut() {
        let keys = Vec::from_iter(object.keys().cloned());
        let is_count = |key: &str| {
            ["samples", "unresolved", "other_samples", "loads", "stores"].contains(&key)
                || key != "latency_total" && keys.contains(&format!("estimated_{key}"))
        };
        // Whether there is a verdict of sharing depends on a count too.
        object.retain(|key, _| !is_count(key) && key != "sharing");
        object.values_mut().for_each(without_counts);
    }
    (value.as_array_mut().into_iter().flatten()).for_each(without_counts);
}

#[test]
fn splitting_samples_changes_no_weighted_figure_and_no_order() {
    let sorts = [
        "period",
        "loads",
        "l2_miss_percent",
        "latency_p90",
        "latency_mean",
        "latency_total",
    ];
    let lines = sorts.map(|key| format!("ibs --by instruction --min-samples 0 --sort {key}"));
    let others = ["ibs --by source", "ibs --by cache-line", "latency"];
    let commands = (lines.iter().map(String::as_str).chain(others))
        .map(|line| in_process::command(&format!("{line} --format json")));
    let (commands, mut rng) = (Vec::from_iter(commands), Rng::with_seed(5));

    for _ in 0..15 {
        let (mut whole, mut split) = (op_writer(), op_writer());
        for _ in 0..40 {
            let op = random_op(&mut rng);
            op.write(&mut whole, 1);
            let (parts, part) = (rng.u64(..4), rng.u64(1..=op.period / 4));
            op.with_period(part).write(&mut split, parts as usize);
            op.with_period(op.period - parts * part)
                .write(&mut split, 1);
        }
        for command in &commands {
            let [whole, split] = [&whole, &split].map(|writer| {
                let (text, _) = in_process::run(command, &writer.file()).unwrap();
                let mut report = serde_json::from_str(&text).unwrap();
                without_counts(&mut report);
                report
            });
            assert!(whole["events"][0]["rows"][1]["percent"].is_number());
            assert_eq!(whole, split);
        }
    }
}
