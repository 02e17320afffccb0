// SPDX-License-Identifier: GPL-2.0

//! What holds for the hand-over of any PMU.

use crate::{
    ktap::note,
    perf::{flag, Attr, Event},
    stress::{self, with_failed_allocation, Finish},
    system::{self, keep_switching, serving_module, sh, sysfs_snapshot, Module, PMUS},
};
use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

pub struct Subject {
    pub module: &'static str,
    pub pmu: &'static str,
    /// An event that both drivers accept.
    pub attr: fn() -> Attr,
}

impl Subject {
    /// `files` are those besides `caps/driver`, with their contents.
    pub fn sysfs_gains_only(&self, files: &[(&str, &str)]) {
        let original = sysfs_snapshot(self.pmu);
        let module = Module::load(self.module);
        let mut served = sysfs_snapshot(self.pmu);
        let directory = Path::new(PMUS).join(self.pmu);

        for (name, text) in [("caps/driver", self.module)].iter().chain(files) {
            let path = directory.join(name);

            assert_eq!(served.remove(&path), Some((0o100444, format!("{text}\n"))));
            if !original.contains_key(path.parent().unwrap()) {
                served.remove(path.parent().unwrap());
            }
        }
        assert_eq!(served, original);

        drop(module);
        assert_eq!(sysfs_snapshot(self.pmu), original);
    }

    pub fn a_recording_names_the_driver(&self, event: &str) {
        let names_it = || {
            let header = sh(&format!(
                "perf record -q -o perf.data -e {event} -c 500000 true; \
                 perf report -i perf.data --header-only -I"
            ));
            let mut capabilities = (header.lines())
                .filter(|line| line.starts_with(&format!("# {} pmu capabilities", self.pmu)));

            capabilities.any(|line| line.contains(&format!("driver={}", self.module)))
        };

        assert!(!names_it());
        let _module = Module::load(self.module);
        assert!(names_it());
    }

    pub fn a_half_closed_group_outlives_both_drivers(&self) {
        let first = half_closed_group(&(self.attr)());
        let module = Module::load(self.module);
        assert_goes_on_counting(&first);

        let second = half_closed_group(&(self.attr)());
        drop(module);
        assert_goes_on_counting(&first);
        assert_goes_on_counting(&second);
    }

    pub fn opens_that_race_with_the_module_succeed(&self, rounds: usize) {
        let (attr, done) = (
            (self.attr)().with_flags(flag::DISABLED),
            AtomicBool::new(false),
        );
        let file = Module::file(self.module);
        let open_again_and_again = || {
            let (mut random, mut by_driver) = (stress::rng(0), [0; 2]);

            while !done.load(Relaxed) {
                assert_eq!(system::pmu_type(self.pmu), attr.kind);
                let event = Event::open(&attr, 0, -1, None).expect("perf_event_open");

                by_driver[usize::from(serving_module(self.pmu).is_some())] += 1;
                drop(event);
                thread::sleep(Duration::from_micros(random.u64(..100_000)));
            }
            by_driver
        };

        let [by_c, by_rust] = thread::scope(|scope| {
            let (finish, opener) = (Finish(&done), scope.spawn(open_again_and_again));
            let (mut loads, mut random) = (0, stress::rng(1));

            while loads < rounds && !opener.is_finished() {
                match Module::load_file(self.module, &file) {
                    Ok(_module) => {
                        loads += 1;
                        thread::sleep(Duration::from_micros(random.u64(..20_000)));
                    }
                    Err(error) => assert_eq!(error, libc::EBUSY),
                }
            }
            drop(finish);
            opener.join().unwrap()
        });

        note(format!(
            "{rounds} rounds: {by_c} opens under C, {by_rust} under Rust"
        ));
        assert!(by_c > 0 && by_rust > 0);
        system::assert_lockdep_is_on();
    }

    /// Fails the first allocation of `rmmod`, then the second, and so on. None is the module's own.
    /// One with `__GFP_NOWARN` leaves no backtrace, and can only be seen to do no harm.
    pub fn giving_back_allocates_nothing(&self) {
        let original = sysfs_snapshot(self.pmu);
        let mut seen = 0;

        stress::prepare_failures();
        for nth in 1.. {
            let module = Module::load(self.module);
            let ((_, injected), backtrace) =
                stress::with_backtraces(|| with_failed_allocation(nth, || module.try_unload()));

            drop(module);
            seen += usize::from(backtrace.contains("delete_module"));
            assert!(
                !backtrace.contains("cleanup_module") && !backtrace.contains("perf_"),
                "{backtrace}"
            );
            assert_eq!(sysfs_snapshot(self.pmu), original);
            Event::open(&(self.attr)(), 0, -1, None).unwrap();
            if !injected {
                break;
            }
        }
        assert!(seen > 0);
    }
}

/// Returns a software event of the calling thread, whose leader `attr` has been closed.
pub fn half_closed_group(attr: &Attr) -> Event {
    let leader = Event::open(attr, 0, -1, None).unwrap();

    Event::open(&Attr::cpu_clock(), 0, -1, Some(&leader)).unwrap()
}

#[track_caller]
pub fn assert_goes_on_counting(clock: &Event) {
    let before = clock.count();

    keep_switching();
    assert!(clock.count() > before);
}
