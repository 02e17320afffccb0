// SPDX-License-Identifier: GPL-2.0

//! The example driver of the first release, unchanged.

use crate::{
    ktap::Test,
    perf::{field, Attr, Event},
    system::{self, Module, PMUS},
    tests,
};

pub fn tests() -> Vec<Test> {
    tests![samples_every_tenth_step, perf_finds_the_named_event]
}

fn samples_every_tenth_step() {
    let _module = Module::load("rust_pmu_example");
    system::pin(0);
    let mut attr = Attr::new("reads", 10, field::PERIOD | field::RAW);

    assert_eq!(
        system::read(format!("{PMUS}/reads/format/step")),
        "config:0-7"
    );
    assert_eq!(Event::open(&attr, 0, -1, None).err(), Some(libc::EINVAL));

    attr.config = 5;
    let event = Event::on_thread(&attr, -1);
    let counts: Vec<_> = (0..4).map(|_| event.count()).collect();
    let samples: Vec<_> = (event.samples().iter().map(|s| (s.period, s.raw_words()))).collect();

    assert_eq!(counts, [5, 10, 15, 20]);
    assert_eq!(samples, [(10, vec![2, 10]), (10, vec![4, 10])]);
}

fn perf_finds_the_named_event() {
    let _module = Module::load("rust_pmu_example");
    let counts = system::sh("perf stat -x, -C 0 -e reads/single/ true 2>&1");
    let terms = system::read(format!("{PMUS}/reads/events/single"));

    assert_eq!(terms, "step=1");
    assert!(counts.contains(",,reads/single/,"), "{counts}");
}
