// SPDX-License-Identifier: GPL-2.0

//! Events, forks and contexts that meet the end of a registration.

use super::{attr, load};
use crate::{
    handover::{assert_goes_on_counting, half_closed_group},
    hostile::{self, set_registered, trick},
    ktap::Test,
    perf::{field, flag, Attr, Event},
    stress::{self, Finish},
    suites::model::Unit,
    system::{self, keep_switching, sh, wait_until},
    tests,
};
use std::{
    io::{self, Read, Write},
    mem, ptr,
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
        a_group_that_changes_context_leaves_its_cpu_whole,
        an_exec_does_not_restart_a_group_that_is_moving_home,
        no_driver_sees_a_leader_that_is_revoked_during_the_open,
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

/// Otherwise a task switch would miss the members, and the core would delete them on another CPU.
fn a_group_that_changes_context_leaves_its_cpu_whole() {
    let _module = load();
    let open = |attr, leader| Event::open(&attr, 0, -1, leader).unwrap();
    let leader = open(hostile::attr("soft", trick::DAWDLE, 0), None);
    let lonely = hostile::attr("soft", trick::COUNT_LONELY_WATCHES, 0);
    let member = open(lonely, Some(&leader));
    let hardware = open(attr(0, 0), Some(&leader));

    assert_eq!(member.count(), 0);
    drop((hardware, leader));
    assert!(wait_until(|| member.count() > 0));
}

/// The child execs as soon as its last event of the PMU is revoked, and the move of its many
/// software events begins.
fn an_exec_does_not_restart_a_group_that_is_moving_home() {
    let _module = load();
    let (member, (mut is_ready, mut ready)) = (attr(0, 0), io::pipe().unwrap());
    let open = |attr, leader: Option<&Event>| Event::open(&attr, 0, -1, leader).unwrap();
    // `PERF_COUNT_SW_DUMMY`.
    let dummy = Attr {
        config: 9,
        ..Attr::cpu_clock()
    };
    let mut prepare = move || {
        system::pin(1);
        let sentinel = Event::open(&member, -1, 1, None).unwrap();

        for _ in 0..8 {
            let leader = open(
                dummy.with_flags(flag::DISABLED | flag::ENABLE_ON_EXEC),
                None,
            );

            drop(open(member, Some(&leader)));
            (0..100).for_each(|_| mem::forget(open(dummy, Some(&leader))));
            mem::forget(leader);
        }
        ready.write_all(b"!").unwrap();
        while !sentinel.is_revoked() {}
    };
    let (arguments, mut status) = ([c"/bin/true".as_ptr(), ptr::null()], -1);

    // SAFETY: The C library lets the child allocate, and it takes no other lock before it execs.
    let child = unsafe { libc::fork() };
    if child == 0 {
        prepare();
        // SAFETY: The list of arguments ends with a null pointer.
        unsafe { libc::_exit(libc::execv(arguments[0], arguments.as_ptr())) };
    }
    drop(prepare);
    is_ready.read_exact(&mut [0]).unwrap();
    set_registered(false);
    // SAFETY: The status is valid for writes.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
    system::assert_lockdep_is_on();
}

/// The core revokes the newest event first, and holds their context while each dawdles. So the open
/// finds the leader alive, and gets the context only once it is not.
fn no_driver_sees_a_leader_that_is_revoked_during_the_open() {
    let _module = load();
    let [leader, newer] =
        [(); 2].map(|()| Event::open(&attr(trick::DAWDLE, 0), -1, 0, None).unwrap());
    let too_short = Unit::Op.attr(1, field::IP);

    assert_eq!(
        Event::open(&too_short, -1, 0, Some(&leader)).err(),
        Some(libc::EINVAL)
    );
    thread::scope(|scope| {
        scope.spawn(|| system::unpreempted(|| set_registered(false)));
        assert!(wait_until(|| newer.is_revoked()));
        assert_eq!(
            Event::open(&too_short, -1, 0, Some(&leader)).err(),
            Some(libc::ENODEV)
        );
    });
}
