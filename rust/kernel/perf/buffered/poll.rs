// SPDX-License-Identifier: GPL-2.0

//! Reads an event at [`Driver::POLL_INTERVAL`], and before its CPU switches tasks.
//!
//! For a driver without an interval, everything here compiles to nothing.

use crate::{
    bindings,
    interrupt::LocalInterruptDisabled,
    perf::{
        registration::Registered,
        Driver,
        Event, //
    },
    time::Delta, //
};
use core::mem::offset_of;

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL_PINNED_HARD;

/// The place of `hw.hrtimer`, in a union that belongs to the event's driver.
const TIMER: usize = offset_of!(
    bindings::perf_event,
    hw.__bindgen_anon_1.__bindgen_anon_3.hrtimer
);

#[inline]
fn timer(event: *mut bindings::perf_event) -> *mut bindings::hrtimer {
    event.wrapping_byte_add(TIMER).cast()
}

/// # Safety
///
/// `event` is the argument of a running `event_init` callback of `T`.
pub(in crate::perf) unsafe fn prepare<T: Driver>(event: *mut bindings::perf_event) {
    if T::POLL_INTERVAL.is_some() {
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;

        // SAFETY: Nothing else can reach the event yet, and it never moves.
        unsafe {
            // Without this the scheduler may skip perf when only CPU-wide events exist.
            (*event).attach_state |= bindings::PERF_ATTACH_SCHED_CB;
            bindings::hrtimer_setup(timer(event), Some(expired::<T>), clock, MODE);
        }
    }
}

/// # Safety
///
/// `event` has been through [`prepare`], its `add` callback is about to succeed, and its `del`
/// callback calls [`end`].
pub(in crate::perf) unsafe fn begin<T: Driver>(event: *mut bindings::perf_event) {
    if let Some(interval) = T::POLL_INTERVAL {
        // SAFETY: By the safety requirements.
        unsafe { arm(event, interval) }
    }
}

/// # Safety
///
/// `event` has been through [`begin`], and this is its `del` callback.
pub(in crate::perf) unsafe fn end<T: Driver>(event: *mut bindings::perf_event) {
    if T::POLL_INTERVAL.is_some() {
        // SAFETY: By the safety requirements.
        unsafe { disarm(event) }
    }
}

/// # Safety
///
/// As for [`begin`].
#[inline(never)] // Modules cannot link to the C functions.
unsafe fn arm(event: *mut bindings::perf_event, interval: Delta) {
    // SAFETY: The timer is set up, and `disarm` undoes both calls while the event still exists.
    unsafe {
        bindings::perf_sched_cb_inc((*event).pmu);
        bindings::hrtimer_start_range_ns(timer(event), interval.as_nanos(), 0, MODE);
    }
}

/// # Safety
///
/// As for [`end`].
#[inline(never)] // Modules cannot link to the C functions.
unsafe fn disarm(event: *mut bindings::perf_event) {
    // SAFETY: This is the CPU that ran `arm`. Nothing that `expired` does deletes an event, so
    // cancelling cannot wait for itself.
    unsafe {
        bindings::hrtimer_cancel(timer(event));
        bindings::perf_sched_cb_dec((*event).pmu);
    }
}

/// # Safety
///
/// `pmu` is that of a registered `Registered<T>`, and interrupts are off.
unsafe fn read_where<T: Driver>(pmu: *mut bindings::pmu, wanted: impl Fn(&Event<T>) -> bool) {
    // SAFETY: By the safety requirements.
    let (pmu, irqs_off) = unsafe {
        (
            &(*pmu.cast::<Registered<T>>()).pmu,
            LocalInterruptDisabled::assume_disabled(),
        )
    };
    let cpu = pmu.this_cpu(irqs_off);

    for event in (0..T::COUNTERS).filter_map(|counter| cpu.event(counter)) {
        if wanted(event) {
            pmu.driver().read(event, cpu.data());
        }
    }
}

/// # Safety
///
/// Only the timer that [`prepare`] set up calls this.
unsafe extern "C" fn expired<T: Driver>(
    timer: *mut bindings::hrtimer,
) -> bindings::hrtimer_restart {
    let event: *mut bindings::perf_event = timer.wrapping_byte_sub(TIMER).cast();
    let interval = T::POLL_INTERVAL.map_or(0, Delta::as_nanos);

    // SAFETY: The timer only runs between `arm` and `disarm`, so the event and its PMU are valid.
    // It is a hard timer, so interrupts are off. A callback may forward its own timer.
    unsafe {
        read_where::<T>((*event).pmu, |added| added.as_raw() == event);
        bindings::hrtimer_forward(timer, bindings::ktime_get(), interval);
    }
    bindings::hrtimer_restart::HRTIMER_RESTART
}

/// The core names the current task in each sample, so samples must not wait across a switch.
///
/// # Safety
///
/// Only the core calls this, as the `sched_task` of a `Registered<T>`.
pub(in crate::perf) unsafe extern "C" fn sched_task<T: Driver>(
    context: *mut bindings::perf_event_pmu_context,
    _task: *mut bindings::task_struct,
    switching_in: bool,
) {
    if !switching_in {
        // SAFETY: The core passes a context of our PMU, with interrupts off.
        unsafe { read_where::<T>((*context).pmu, |_| true) }
    }
}
