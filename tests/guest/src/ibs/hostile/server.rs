// SPDX-License-Identifier: GPL-2.0

//! A hand-over that fails, lingers or does not suit the PMU.

use crate::{
    ktap::Test,
    perf::{field, flag, Attr, Event},
    suites::model::Unit,
    system::{self, serving_module, sysfs_snapshot, wait_until, Module},
    tests,
};
use std::{path::Path, thread};

const SERVER: &str = "rust_pmu_server";

pub fn tests() -> Vec<Test> {
    tests![
        a_file_that_c_has_fails_the_load_and_stays,
        a_driver_of_another_context_is_refused,
        an_open_waits_out_a_load_that_fails,
        an_open_waits_out_an_unload,
    ]
}

/// Runs `change`, and opens a member of a group on `ibs_op` once the module is `ready`. The server
/// refuses every event, so this one has to wait for C. Returns whether it came to that.
fn open_during<R: Send + 'static>(
    change: impl FnOnce() -> R + Send + 'static,
    ready: fn() -> bool,
) -> (R, bool) {
    let member = Unit::Op
        .attr(0xf_0000, field::IP)
        .with_flags(flag::DISABLED);
    let change = thread::spawn(change);

    assert!(wait_until(|| change.is_finished() || ready()));
    let met = !change.is_finished();
    let open = thread::spawn(move || {
        let leader = Event::open(&Attr::cpu_clock(), 0, -1, None).unwrap();

        Event::open(&member, 0, -1, Some(&leader)).map(drop)
    });

    assert!(wait_until(|| open.is_finished()), "deadlock");
    assert_eq!(open.join().unwrap(), Ok(()));
    system::assert_lockdep_is_on();
    (change.join().unwrap(), met)
}

fn is_serving() -> bool {
    serving_module("ibs_op").is_some() && Path::new(system::PMUS).join("idle").exists()
}

fn a_file_that_c_has_fails_the_load_and_stays() {
    let before = sysfs_snapshot("ibs_op");

    assert_eq!(
        Module::try_load_with(SERVER, c"clash=1").err(),
        Some(libc::EMLINK)
    );
    assert_eq!(sysfs_snapshot("ibs_op"), before);
}

/// The core picks the lock for a group by the context, before any driver sees the event.
fn a_driver_of_another_context_is_refused() {
    let load = || Module::try_load_with(SERVER, c"software=1 fail=1").err();

    assert_eq!(open_during(load, is_serving).0, Some(libc::EINVAL));
}

fn an_open_waits_out_a_load_that_fails() {
    let load = || Module::try_load_with(SERVER, c"fail=1").err();

    assert_eq!(open_during(load, is_serving), (Some(libc::EIO), true));
}

fn an_open_waits_out_an_unload() {
    let module = Module::load(SERVER);
    let is_going = || {
        let state = std::fs::read_to_string(format!("/sys/module/{SERVER}/initstate"));

        state.is_ok_and(|state| state == "going\n")
    };

    assert!(open_during(move || drop(module), is_going).1);
}
