// SPDX-License-Identifier: GPL-2.0

//! Reads an event at [`Driver::POLL_INTERVAL`], and before its CPU switches tasks.

use crate::{
    bindings,
    interrupt::LocalInterruptDisabled,
    perf::{
        registration::Registered,
        Driver,
        Event,
        Pmu, //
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
#[inline(never)] // Modules cannot link to the C functions.
pub(in crate::perf) unsafe fn begin(event: *mut bindings::perf_event, interval: Delta) {
    // SAFETY: The timer is set up, and `end` undoes both calls while the event still exists.
    unsafe {
        bindings::perf_sched_cb_inc((*event).pmu);
        bindings::hrtimer_start_range_ns(timer(event), interval.as_nanos(), 0, MODE);
    }
}

/// # Safety
///
/// `event` has been through [`begin`], and this is its `del` callback.
#[inline(never)] // Modules cannot link to the C functions.
pub(in crate::perf) unsafe fn end(event: *mut bindings::perf_event) {
    // SAFETY: This is the CPU that ran `begin`. Nothing that `expired` does deletes an event, so
    // cancelling cannot wait for itself.
    unsafe {
        bindings::hrtimer_cancel(timer(event));
        bindings::perf_sched_cb_dec((*event).pmu);
    }
}

fn read_where<T: Driver>(
    pmu: &Pmu<T>,
    irqs_off: &LocalInterruptDisabled,
    wanted: impl Fn(&Event<T>) -> bool,
) {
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

    // SAFETY: The timer only runs between `begin` and `end`, so the event and its PMU are valid.
    // It is a hard timer, so interrupts are off. A callback may forward its own timer.
    unsafe {
        let pmu = Registered::<T>::pmu((*event).pmu);
        let irqs_off = LocalInterruptDisabled::assume_disabled();
        read_where(pmu, irqs_off, |added| added.as_raw() == event);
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
        unsafe {
            let pmu = Registered::<T>::pmu((*context).pmu);
            read_where(pmu, LocalInterruptDisabled::assume_disabled(), |_| true);
        }
    }
}
