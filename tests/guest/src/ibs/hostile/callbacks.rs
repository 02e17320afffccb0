// SPDX-License-Identifier: GPL-2.0

//! Samples from places where the core does not expect them.

use super::{attr, fix_max_rate, load};
use crate::{
    hostile::{self, trick},
    ktap::Test,
    perf::{field, flag, mode, Attr, Event, Program, Record, Sample, FORMAT_GROUP},
    system::{self, wait_until},
    tests,
};
use std::{sync::mpsc, thread, time::Duration};

pub fn tests() -> Vec<Test> {
    tests![
        a_sample_from_read_spares_the_call_chain_of_another,
        a_sample_from_read_spares_the_call_chain_of_another_group,
        a_sample_for_another_pmu_spares_the_call_chain_too,
        a_plain_sample_from_read_arrives,
        samples_that_read_one_another_end,
        a_sample_from_a_task_switch_neither_throttles_nor_runs_a_program,
        a_sample_from_stop_cannot_throttle,
        a_driver_can_tell_that_it_is_throttled,
        a_second_exact_sample_is_lost_while_a_signal_is_pending,
    ]
}

/// Returns a stopped timer that samples user code with `fields` and the counts of `member`.
fn group_that_reads(fields: u64, member: Attr) -> [Event; 2] {
    let leader = Attr {
        read_format: FORMAT_GROUP,
        ..Attr::new("software", 2_000_000, field::IP | field::READ | fields)
    };
    let leader = Event::on_thread(&leader.with_flags(flag::EXCLUDE_KERNEL | flag::DISABLED), 0);
    let member = Event::open(&member, 0, 0, Some(&leader)).unwrap();

    [leader, member.mapped(512 << 10).unwrap()]
}

fn sample_for_a_while(leader: &Event) -> Vec<Sample> {
    let mut samples = Vec::new();

    leader.enable();
    assert!(wait_until(|| {
        system::spin(Duration::from_millis(10));
        samples.extend(leader.samples());
        samples.len() >= 10
    }));
    leader.disable();
    samples.extend(leader.samples());
    samples
}

/// Each sample of `outer` has the driver deliver one for `inner`, which takes a call chain too.
#[track_caller]
fn assert_inner_samples_are_lost(outer: &Event, inner: &Event) {
    let samples = sample_for_a_while(outer);

    for sample in &samples {
        assert_eq!(
            (sample.mode(), sample.callchain[1]),
            (mode::USER, sample.ip)
        );
    }
    assert_eq!(inner.tally(), (0, samples.len() as u64));
}

fn a_sample_from_read_spares_the_call_chain_of_another() {
    let _module = load();
    let inner = attr(trick::SAMPLE_IN_READ, field::CALLCHAIN);
    let [outer, inner] = group_that_reads(field::CALLCHAIN, inner);

    assert_inner_samples_are_lost(&outer, &inner);
}

fn sample_another_group_from_read_of(pmu: &str) {
    let _module = load();
    let reader = hostile::attr(pmu, trick::SAMPLE_OTHERS_IN_READ, 0);
    let [outer, _reader] = group_that_reads(field::CALLCHAIN, reader);

    assert_inner_samples_are_lost(&outer, &Event::on_thread(&attr(0, field::CALLCHAIN), 0));
}

fn a_sample_from_read_spares_the_call_chain_of_another_group() {
    sample_another_group_from_read_of("hostile");
}

fn a_sample_for_another_pmu_spares_the_call_chain_too() {
    sample_another_group_from_read_of("meddler");
}

fn a_plain_sample_from_read_arrives() {
    let _module = load();
    let inner = attr(trick::SAMPLE_IN_READ, field::IP);
    let [outer, inner] = group_that_reads(field::CALLCHAIN, inner);
    let samples = sample_for_a_while(&outer);

    assert_eq!(inner.tally(), (samples.len() as u64, 0));
}

/// Each of two events samples when it is read, and each sample would read the other.
fn samples_that_read_one_another_end() {
    let _module = load();
    let reading = Attr {
        read_format: FORMAT_GROUP,
        ..attr(trick::SAMPLE_IN_READ, field::READ)
    };
    let [outer, first] = group_that_reads(0, reading);
    let second = Event::open(&reading, 0, 0, Some(&outer)).unwrap();
    let _second = second.mapped(512 << 10).unwrap();

    let samples = sample_for_a_while(&outer).len() as u64;

    assert_eq!(first.tally(), (0, samples));
}

/// Between two threads with inherited statistics, the core reads under the lock of the run queue.
fn a_sample_from_a_task_switch_neither_throttles_nor_runs_a_program() {
    /// `PERF_RECORD_READ`, which the core writes for each thread that ends.
    const COUNT_AT_EXIT: Record = Record::Other(8);
    let _module = load();
    let attr =
        attr(trick::SAMPLE_IN_READ, field::IP).with_flags(flag::INHERIT | flag::INHERIT_STAT);
    let take_turns = || {
        let (sender, receiver) = mpsc::sync_channel(0);
        let listener = thread::spawn(move || receiver.iter().count());
        let speaker = thread::spawn(move || (0..50).for_each(|turn| sender.send(turn).unwrap()));

        speaker.join().unwrap();
        listener.join().unwrap();
    };

    fix_max_rate(1);
    let plain = Event::on_thread(&attr, 0);
    take_turns();
    let (samples, mut rest): (Vec<_>, _) =
        (plain.records().into_iter()).partition(|record| matches!(record, Record::Sample(_)));
    rest.retain(|record| *record != COUNT_AT_EXIT);
    assert!(!samples.is_empty());
    assert_eq!(rest, []);
    drop(plain);

    // If the program ran, it would drop each sample without a trace.
    let filtered = Event::on_thread(&attr, 0);
    filtered.attach(Program::NeedsDataAddress).unwrap();
    take_turns();
    assert!(matches!(filtered.tally(), (0, 1..)));
}

fn a_sample_from_stop_cannot_throttle() {
    let _module = load();
    let event = Event::open(&attr(trick::SAMPLE_IN_STOP, field::IP), -1, 0, None).unwrap();
    let event = event.mapped(4096).unwrap();

    fix_max_rate(1);
    event.disable();
    assert!(matches!(event.records()[..], [Record::Sample(_)]));
}

fn a_driver_can_tell_that_it_is_throttled() {
    const A_TICK: u32 = 10;
    let _module = load();
    let attr = attr(trick::FLOOD_IN_WATCH, field::IP).with_flags(flag::DISABLED);
    let event = Event::open(&attr, -1, 0, None).unwrap();
    let event = event.mapped(64 << 10).unwrap();

    assert!(u64::from(A_TICK) < trick::FLOOD);
    // The test kernel has 250 ticks a second.
    fix_max_rate(A_TICK * 250);
    event.enable();
    assert!(wait_until(|| event.count() > 0));
    assert_eq!(event.count(), A_TICK.into());

    let records = event.records();
    assert_eq!(
        records.iter().position(|r| *r == Record::Throttle),
        Some(A_TICK as usize - 1)
    );
}

/// The core would warn that the task has moved on without taking the signal.
fn a_second_exact_sample_is_lost_while_a_signal_is_pending() {
    let _module = load();
    let signals = system::sigtraps();
    let attr = attr(trick::TWO_EXACT_IN_WATCH, field::IP);
    let event = Event::on_thread(&attr.with_flags(flag::SIGTRAP | flag::EXCLUDE_KERNEL), 0);

    assert!(wait_until(|| {
        system::spin(Duration::from_millis(10));
        system::sigtraps() > signals
    }));
    event.disable();
    assert!(matches!(event.tally(), (1.., 1..)));
}
