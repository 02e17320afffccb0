// SPDX-License-Identifier: GPL-2.0

//! Events, forks and contexts that meet the end of a registration.

use super::{attr, load};
use crate::{
    handover::{assert_goes_on_counting, half_closed_group},
    hostile::set_registered,
    ktap::Test,
    perf::{flag, Attr, Event},
    stress::{self, Finish},
    system::{self, keep_switching, sh, wait_until},
    tests,
};
use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

pub fn tests() -> Vec<Test> {
    tests![
        a_half_closed_group_outlives_a_dropped_registration,
        software_events_keep_their_group_and_their_state,
        the_software_event_of_a_dead_task_lets_a_registration_go,
        the_parent_outlives_an_inheritance_that_races_with_its_end,
        a_fork_does_not_walk_the_list_of_pmus,
    ]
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

fn software_events_keep_their_group_and_their_state() {
    let module = load();
    let open = |attr: Attr, leader| Event::open(&attr, 0, -1, leader).unwrap();
    let leader = open(Attr::cpu_clock(), None);
    let running = open(Attr::cpu_clock(), Some(&leader));
    let hardware = open(attr(0, 0), Some(&leader));
    let disabled = open(Attr::cpu_clock().with_flags(flag::DISABLED), Some(&leader));

    set_registered(false);
    drop((hardware, module));
    assert_goes_on_counting(&leader);
    assert_goes_on_counting(&running);
    assert_eq!(disabled.count(), 0);

    leader.disable();
    let before = running.count();
    keep_switching();
    assert_eq!(running.count(), before);
}

fn the_software_event_of_a_dead_task_lets_a_registration_go() {
    let module = load();
    let clock = thread::spawn(|| half_closed_group(&attr(0, 0)));
    let clock = clock.join().unwrap();

    drop(module);
    assert!(clock.count() > 0);
}

/// The driver holds on to the parent's data for 10 ms. The thread that forks has only a copy of the
/// event, so no lock of its own keeps the parent from being closed or revoked.
fn the_parent_outlives_an_inheritance_that_races_with_its_end() {
    let _module = load();

    for revoke in [false, true].repeat(10) {
        let (done, forks) = (AtomicBool::new(false), AtomicUsize::new(0));

        set_registered(true);
        let parent = Event::open(&attr(0, 0).with_flags(flag::INHERIT), 0, -1, None).unwrap();
        let clock = Attr::cpu_clock().with_flags(flag::INHERIT);
        let clock = Event::open(&clock, 0, -1, Some(&parent)).unwrap();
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
            assert_goes_on_counting(&clock);
        });
    }
}

/// New PMUs go to the head of that list, so a walk to `software` passes `breakpoint`. A breakpoint
/// on its link counts the walks.
fn a_fork_does_not_walk_the_list_of_pmus() {
    const READ_OR_WRITE: u32 = 3;
    let address = sh("grep ' perf_breakpoint$' /proc/kallsyms | cut -d' ' -f1");
    let link = Attr {
        bp_type: READ_OR_WRITE,
        config1: u64::from_str_radix(address.trim(), 16).unwrap(),
        config2: 8,
        ..Attr::new("breakpoint", 0, 0)
    };

    system::pin(0);
    let walks = Event::open(&link, 0, -1, None).unwrap();
    let _inherited =
        Event::open(&Attr::cpu_clock().with_flags(flag::INHERIT), 0, -1, None).unwrap();

    stress::fork_and_wait();
    assert_eq!(walks.count(), 0);

    // The core offers an event of an unknown type to each PMU.
    let unknown = Attr {
        kind: 1000,
        ..Attr::default()
    };
    assert_eq!(Event::open(&unknown, 0, -1, None).err(), Some(libc::ENOENT));
    assert!(walks.count() > 0);
}
