// SPDX-License-Identifier: GPL-2.0

//! The distributions of `latency`.

use std::fs;

use serde_json::json;

use crate::support::amd::ZEN4;
use crate::support::ops::*;
use crate::support::writer::*;
use crate::support::*;

fn misses() -> Writer {
    let mut writer = op_writer();
    for (cycles, times) in [(128, 2), (191, 2), (192, 1), (400, 5)] {
        Op::at(1)
            .loading_from_dram(8, cycles)
            .write(&mut writer, times);
    }
    Op::at(1)
        .accessing(LOAD | L1_MISS | 13 << 32, 8)
        .write(&mut writer, 3);
    Op::at(1).accessing(LOAD, 8).write(&mut writer, 50);
    writer
}

#[test]
fn each_source_has_its_buckets_and_the_nearest_comes_first() {
    let rows = rows(&misses().file(), &["latency"]);
    assert_eq!(each(&rows, "source"), json!(["l2", "dram"]));
    let buckets = rows[1]["buckets"].as_array().unwrap();
    assert_eq!(each(buckets, "from"), json!([128, 192, 256, 384]));
    assert_eq!(each(buckets, "count"), json!([4, 1, 0, 5]));

    let csv = run(&misses().file(), &["latency", "--format", "csv"]);
    assert_eq!(csv.column("to"), ["15", "191", "255", "383", "511"]);
    run(&misses().file(), &["latency"])
        .shows("dram: 98.6% of the wait, 10 samples, mean 283, 90% within 400")
        .shows("192 to 255 1 10.0% ########## 256 to 383 0 0.0% 384");
}

#[test]
fn the_svg_has_a_bar_for_each_bucket_and_keeps_names_as_text() {
    let mut writer = misses();
    let event = Event {
        name: "<script>&",
        ..writer.events[0].clone()
    };
    writer.features = Writer::new(false, "x86_64", ZEN4.cpuid, &[event]).features;
    let file = tempfile::NamedTempFile::new().unwrap();
    run(
        &writer.file(),
        &["latency", "--svg", file.path().to_str().unwrap()],
    )
    .text();

    let svg = fs::read_to_string(&file).unwrap();
    assert_eq!(svg.matches("<title>").count(), 4);
    assert!(svg.contains("<title>384 to 511: 50.0%, 5 samples</title>"));
    assert!(svg.contains(">1.4% of the wait") && svg.contains(">98.6% of the wait"));
    assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
}

#[test]
fn without_a_timed_miss_there_is_nothing_to_draw() {
    let mut writer = op_writer();
    Op::at(1).accessing(LOAD, 8).write(&mut writer, 1);
    run(&writer.file(), &["latency"]).fails_with("no sample is of a load that missed");
}
