// SPDX-License-Identifier: GPL-2.0

//! `kernel::perf` under a driver that does the worst that safe code can. KASAN is watching.

#[path = "../../../modules/trick.rs"]
mod trick;

use super::model::{fix_max_rate, MAX_RATE};
use crate::{
    handover::{assert_goes_on_counting, half_closed_group},
    ktap::Test,
    perf::{field, flag, mode, Attr, Event, Record, FORMAT_GROUP},
    stress::Finish,
    system::{self, wait_until, Module},
    tests,
};
use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_half_closed_group_outlives_a_dropped_registration,
        a_sample_from_read_spares_the_call_chain_of_another,
        a_sample_from_read_has_its_call_chain_otherwise,
        samples_that_read_one_another_end,
        a_sample_from_stop_cannot_throttle,
        a_driver_can_tell_that_it_is_throttled,
        the_parent_outlives_an_inheritance_that_races_with_its_end,
    ]
}

fn set_registered(on: bool) {
    let digit = u8::from(on).to_string();

    fs::write("/sys/kernel/debug/rust_pmu_hostile/registered", digit).unwrap();
}

fn load() -> Module {
    let module = Module::load("rust_pmu_hostile");

    set_registered(true);
    fix_max_rate(MAX_RATE);
    system::pin(0);
    module
}

fn attr(trick: u64, fields: u64) -> Attr {
    Attr {
        config: trick,
        ..Attr::new("hostile", 1, fields)
    }
}

fn a_half_closed_group_outlives_a_dropped_registration() {
    let module = load();
    let of_task = half_closed_group(&attr(0, 0));
    let revoked = Event::open(&attr(0, 0), -1, 0, None).unwrap();
    let of_cpu = Event::open(&Attr::cpu_clock(), -1, 0, Some(&revoked)).unwrap();

    set_registered(false);
    assert_goes_on_counting(&of_task);
    drop(module);
    assert_goes_on_counting(&of_task);
    of_cpu.disable();
    of_cpu.enable();
    assert_goes_on_counting(&of_cpu);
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

fn sample_for_a_while(leader: &Event) -> Vec<crate::perf::Sample> {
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

fn a_sample_from_read_spares_the_call_chain_of_another() {
    let _module = load();
    let inner = attr(trick::SAMPLE_IN_READ, field::CALLCHAIN);
    let [outer, inner] = group_that_reads(field::CALLCHAIN, inner);
    let samples = sample_for_a_while(&outer);

    for sample in &samples {
        assert_eq!(
            (sample.mode(), sample.callchain[1]),
            (mode::USER, sample.ip)
        );
    }
    assert_eq!(inner.tally(), (0, samples.len() as u64));
}

fn a_sample_from_read_has_its_call_chain_otherwise() {
    let _module = load();
    let [outer, inner] = group_that_reads(0, attr(trick::SAMPLE_IN_READ, field::CALLCHAIN));
    let (outer, inner) = (sample_for_a_while(&outer), inner.samples());

    assert_eq!(inner.len(), outer.len());
    assert!(inner.iter().all(|sample| sample.callchain.len() > 3));
}

/// Each of two events samples when it is read, and each sample reads the other.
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
    let (delivered, refused) = first.tally();

    // It is read by the timer's sample, and again by the second event's.
    assert!(delivered >= samples && refused >= samples);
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
    let event = Event::open(&attr(trick::FLOOD_IN_READ, field::IP), -1, 0, None).unwrap();
    let event = event.mapped(64 << 10).unwrap();

    assert!(u64::from(A_TICK) < trick::FLOOD);
    // The test kernel has 250 ticks a second.
    fix_max_rate(A_TICK * 250);
    assert_eq!(event.count(), A_TICK.into());

    let records = event.records();
    assert_eq!(
        records.iter().position(|r| *r == Record::Throttle),
        Some(A_TICK as usize - 1)
    );
}

/// The driver holds on to the parent's data for 10 ms. The thread that forks has only a copy of the
/// event, so no lock of its own keeps the parent from being closed or revoked.
fn the_parent_outlives_an_inheritance_that_races_with_its_end() {
    let _module = load();

    for revoke in [false, true].repeat(10) {
        let (done, forks) = (AtomicBool::new(false), AtomicUsize::new(0));

        set_registered(true);
        let parent = Event::open(&attr(0, 0).with_flags(flag::INHERIT), 0, -1, None).unwrap();
        // An event that is not inherited keeps the core from swapping the threads' events.
        let _unshared = Event::open(&Attr::cpu_clock(), 0, -1, None).unwrap();
        let fork_again_and_again = || {
            system::pin(1);
            while !done.load(Relaxed) {
                thread::spawn(|| ()).join().unwrap();
                forks.fetch_add(1, Relaxed);
            }
        };
        let more_forks = |count| {
            let enough = forks.load(Relaxed) + count;
            assert!(wait_until(|| forks.load(Relaxed) >= enough));
        };

        thread::scope(|scope| {
            let _finish = Finish(&done);

            (0..3).for_each(|_| _ = scope.spawn(fork_again_and_again));
            more_forks(3);
            match revoke {
                true => set_registered(false),
                false => drop(parent),
            }
            more_forks(6);
        });
    }
}
