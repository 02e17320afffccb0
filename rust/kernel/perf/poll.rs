// SPDX-License-Identifier: GPL-2.0

//! Reads an event at [`Driver::POLL_INTERVAL`] and before its CPU switches tasks, or has it watched
//! at [`Driver::watch_interval`].

use super::{
    nesting::Callback,
    service::Table,
    Driver,
    Event,
    Local, //
};
use crate::{
    bindings,
    impl_has_hr_timer,
    interrupt::LocalInterruptDisabled,
    prelude::*,
    time::{
        hrtimer::{
            HrTimer,
            HrTimerCallback,
            HrTimerCallbackContext,
            HrTimerRestart,
            PinHrTimerHandle,
            RelativePinnedHardMode,
            UnsafeHrTimerPointer, //
        },
        Monotonic, //
    }, //
};
use core::{
    cell::Cell,
    ptr, //
};

/// An event's timer.
///
/// # Invariants
///
/// The timer runs only between [`begin`] and [`end`], on the CPU where `event` is added.
#[pin_data]
pub(super) struct Poll<T: Driver> {
    running: Cell<Option<PinHrTimerHandle<'static, Self>>>,
    #[pin]
    timer: HrTimer<Self>,
    event: Local<*mut Event<T>>,
    /// The process and the thread that the CPU last switched to, in the event's namespace.
    pub(super) task: [Local<u32>; 2],
}

// SAFETY: Only the CPU where the event is added uses the cells, with interrupts off.
unsafe impl<T: Driver> Sync for Poll<T> {}
// SAFETY: Between one CPU and the next, the timer is stopped and the pointer is not used.
unsafe impl<T: Driver> Send for Poll<T> {}

impl_has_hr_timer! {
    impl{T: Driver} HasHrTimer<Self> for Poll<T> {
        mode: RelativePinnedHardMode<Monotonic>,
        field: self.timer,
    }
}

impl<T: Driver> Poll<T> {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            running: Cell::new(None),
            timer <- HrTimer::new(),
            event: Local::new(ptr::null_mut()),
            task: [const { Local::new(u32::MAX) }; 2],
        })
    }
}

impl<T: Driver> HrTimerCallback for Poll<T> {
    type Pointer<'a> = Pin<&'a Self>;

    fn run(this: Pin<&Self>, mut timer: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        // SAFETY: By the type invariants. This is a hard timer, so interrupts are off.
        let event = unsafe { &*this.event.get() };
        let (pmu, data) = (&event.private().pmu, event.cpu().data());

        match T::POLL_INTERVAL {
            Some(_) => pmu.driver().read(event, data),
            None => pmu.driver().watch(event, data),
        }
        if let Some(interval) = pmu.interval {
            timer.forward_now(interval);
        }
        HrTimerRestart::Restart
    }
}

/// The core names the current task in each sample, so samples must not wait across a switch.
pub(super) const fn follows_tasks<T: Driver>() -> bool {
    T::POLL_INTERVAL.is_some() && T::SAMPLING
}

/// A thread that exits loses its numbers before its last switch, so they are noted in advance.
/// Its own events are gone by then, so only CPU-wide ones use the note.
fn note_task<T: Driver>(event: &Event<T>) {
    let kinds = [
        bindings::pid_type_PIDTYPE_TGID,
        bindings::pid_type_PIDTYPE_PID,
    ];

    for (cell, kind) in event.private().poll.task.iter().zip(kinds) {
        // SAFETY: The current task is valid, and an event holds its namespace.
        let number = unsafe {
            bindings::__task_pid_nr_ns(crate::task::Task::current_raw(), kind, (*event.as_raw()).ns)
        };

        // It is 0 if the thread is preempted on its way out, and comes back.
        cell.set(if number == 0 { u32::MAX } else { number as u32 });
    }
}

/// # Safety
///
/// This is the event's `add` callback, which is about to succeed, and its `del` calls [`end`].
pub(super) unsafe fn begin<T: Driver>(event: &Event<T>) {
    let Some(interval) = event.private().pmu.interval else {
        return;
    };
    let poll = &event.private().poll;

    poll.event.set(ptr::from_ref(event).cast_mut());
    // SAFETY: `poll` is pinned in the event, and `end` undoes both calls while that still exists.
    unsafe {
        let pinned = Pin::new_unchecked(&*ptr::from_ref(poll));

        poll.running.set(Some(pinned.start(interval)));
        if follows_tasks::<T>() {
            bindings::perf_sched_cb_inc((*event.as_raw()).pmu);
            note_task(event);
        }
    }
}

/// # Safety
///
/// `event` has been through [`begin`], and this is its `del` callback.
pub(super) unsafe fn end<T: Driver>(event: &Event<T>) {
    // Nothing that the timer does deletes an event, so cancelling it cannot wait for itself.
    drop(event.private().poll.running.take());

    if follows_tasks::<T>() {
        // SAFETY: This is the CPU that ran `begin`.
        unsafe { bindings::perf_sched_cb_dec((*event.as_raw()).pmu) };
    }
}

/// # Safety
///
/// This is called as the `sched_task` of a [`Table`] of `T`, with interrupts off.
pub(super) unsafe extern "C" fn sched_task<T: Driver>(
    context: *mut bindings::perf_event_pmu_context,
    _task: *mut bindings::task_struct,
    switching_in: bool,
) {
    // SAFETY: By the safety requirements. The context is one of our PMU.
    let (pmu, irqs_off) = unsafe {
        (
            Table::pmu::<T>((*context).pmu),
            LocalInterruptDisabled::assume_disabled(),
        )
    };
    let cpu = pmu.this_cpu(irqs_off);

    cpu.nesting.during(Callback::Scheduling, || {
        cpu.events().for_each(|event| match switching_in {
            true => note_task(event),
            false => pmu.driver().read(event, cpu.data()),
        })
    });
}
