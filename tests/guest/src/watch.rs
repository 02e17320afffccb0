// SPDX-License-Identifier: GPL-2.0

//! The timer of `kernel::perf`, while CPUs go offline.

use crate::{
    hostile::{self, trick},
    ktap::{self, Test},
    perf::Event,
    system::{self, read, sh, wait_until, PMUS},
    tests,
};

pub fn tests() -> Vec<Test> {
    tests![
        the_timer_follows_a_shared_event_to_its_new_cpu,
        the_timer_of_a_dying_cpu_does_not_watch_from_another,
    ]
}

#[track_caller]
fn assert_is_watched_at_home(event: &Event) {
    let before = event.count();

    assert!(wait_until(|| event.count() > before));
    assert!(event.count() < trick::ASTRAY);
}

fn the_timer_follows_a_shared_event_to_its_new_cpu() {
    if cfg!(target_arch = "x86_64") {
        ktap::skip("the first CPU runs the events, and x86 cannot unplug it");
    }

    let _module = hostile::load();
    let attr = hostile::attr("uncore", trick::COUNT_WATCHES, 0);
    let event = Event::open(&attr, -1, 0, None).unwrap();

    for _ in 0..2 {
        let owner = read(format!("{PMUS}/uncore/cpumask")).parse().unwrap();

        system::set_online(owner, false).unwrap();
        assert_is_watched_at_home(&event);
        system::set_online(owner, true).unwrap();
    }
}

/// The thread that takes a CPU down still runs there after its timers have moved.
fn the_timer_of_a_dying_cpu_does_not_watch_from_another() {
    let _module = hostile::load();
    let attr = hostile::attr("hostile", trick::COUNT_WATCHES, 0);
    let stopper = sh("grep -lx migration/1 /proc/[0-9]*/comm | cut -d/ -f3");
    let event = Event::open(&attr, stopper.trim().parse().unwrap(), -1, None).unwrap();

    for _ in 0..5 {
        system::set_online(1, false).unwrap();
        system::set_online(1, true).unwrap();
    }
    assert!(event.count() < trick::ASTRAY);
    assert_is_watched_at_home(&Event::open(&attr, -1, 1, None).unwrap());
}
