// SPDX-License-Identifier: GPL-2.0

//! Calls [`Driver::watch`] on each CPU that has events: from a timer, and on request.

use crate::{
    bindings,
    container_of,
    cpu::CpuId,
    impl_has_hr_timer,
    interrupt::LocalInterruptDisabled,
    perf::{
        Driver,
        PmuCpu, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Full,
        Relaxed, //
    },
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
        Delta,
        Monotonic, //
    },
    types::Opaque, //
};
use core::{
    cell::Cell,
    ptr, //
};

/// # Invariants
///
/// `state` is that of `cpu`, and outlives this. Only that CPU uses `running`, with interrupts off.
#[pin_data(PinnedDrop)]
pub(super) struct Watch<T: Driver> {
    cpu: CpuId,
    state: *const PmuCpu<T>,
    interval: Option<Delta>,
    has_events: Atomic<bool>,
    running: Cell<Option<PinHrTimerHandle<'static, Self>>>,
    #[pin]
    timer: HrTimer<Self>,
    #[pin]
    work: Opaque<bindings::irq_work>,
}

// SAFETY: By the type invariants no other CPU uses the cell, and `visit` keeps it from `state`.
unsafe impl<T: Driver> Sync for Watch<T> {}
// SAFETY: A timer can be cancelled, and work waited for, on any CPU.
unsafe impl<T: Driver> Send for Watch<T> {}

impl_has_hr_timer! {
    impl{T: Driver} HasHrTimer<Self> for Watch<T> {
        mode: RelativePinnedHardMode<Monotonic>,
        field: self.timer,
    }
}

/// # Safety
///
/// `work` is initialised, and is waited for before it goes.
#[inline(never)]
unsafe fn queue(work: *mut bindings::irq_work, cpu: CpuId, _irqs_off: &LocalInterruptDisabled) {
    // SAFETY: The number is valid.
    if unsafe { bindings::cpu_online(cpu.as_u32()) } {
        // SAFETY: By the safety requirements. No CPU goes offline while interrupts are off here.
        unsafe { bindings::irq_work_queue_on(work, cpu.into()) };
    }
}

impl<T: Driver> Watch<T> {
    /// # Safety
    ///
    /// `state` is that of `cpu`, and outlives the result.
    pub(super) unsafe fn new(
        cpu: CpuId,
        state: *const PmuCpu<T>,
        interval: Option<Delta>,
    ) -> impl PinInit<Self> {
        // INVARIANT: By the safety requirements.
        pin_init!(Self {
            cpu,
            state,
            interval,
            has_events: Atomic::new(false),
            running: Cell::new(None),
            timer <- HrTimer::new(),
            // SAFETY: The place is valid for writes.
            work <- Opaque::ffi_init(|work| unsafe {
                bindings::init_hard_irq_work(work, Some(Self::run_work))
            }),
        })
    }

    /// Has the events watched as soon as their CPU can.
    pub(super) fn hasten(&self, irqs_off: &LocalInterruptDisabled) {
        if self.has_events.load(Relaxed) {
            // SAFETY: `new` initialised the work, and `drop` waits for it.
            unsafe { queue(self.work.get(), self.cpu, irqs_off) }
        }
    }

    /// Watches the events, and returns whether this is their CPU. When that goes offline its timers
    /// move to another, and the thread that takes it down may still have events.
    fn visit(&self, _irqs_off: &LocalInterruptDisabled) -> bool {
        if CpuId::current() != self.cpu {
            return false;
        }

        // SAFETY: By the type invariants. This is its CPU, and interrupts are off.
        let state = unsafe { &*self.state };

        for event in state.events() {
            event.pmu().driver().watch(event, state.data());
        }
        true
    }

    /// # Safety
    ///
    /// `work` is that of a `Watch<T>`, and is running.
    unsafe extern "C" fn run_work(work: *mut bindings::irq_work) {
        // SAFETY: By the safety requirements.
        let this = unsafe { container_of!(Opaque::cast_from(work), Self, work) };
        // SAFETY: `drop` waits for this call.
        let this = unsafe { &*this };

        // SAFETY: Hard work runs with interrupts off.
        this.visit(unsafe { LocalInterruptDisabled::assume_disabled() });
    }
}

impl<T: Driver> HrTimerCallback for Watch<T> {
    type Pointer<'a> = Pin<&'a Self>;

    fn run(this: Pin<&Self>, mut timer: HrTimerCallbackContext<'_, Self>) -> HrTimerRestart {
        // SAFETY: A hard timer runs with interrupts off.
        let irqs_off = unsafe { LocalInterruptDisabled::assume_disabled() };

        match this.interval {
            Some(interval) if this.visit(irqs_off) => {
                timer.forward_now(interval);
                HrTimerRestart::Restart
            }
            _ => HrTimerRestart::NoRestart,
        }
    }
}

#[pinned_drop]
impl<T: Driver> PinnedDrop for Watch<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `new` initialised the work.
        unsafe { bindings::irq_work_sync(self.work.get()) }
    }
}

/// The watch of the current CPU, while interrupts are off.
pub(crate) struct Here<'a, T: Driver>(&'a Watch<T>);

impl<'a, T: Driver> Here<'a, T> {
    /// # Safety
    ///
    /// `watch` is pinned, and is that of the current CPU. Interrupts are off for all of `'a`.
    pub(super) unsafe fn new(watch: &'a Watch<T>) -> Self {
        Self(watch)
    }

    /// Notes that the CPU has an event.
    pub(crate) fn begin(self) {
        // The hardware is started next, and its interrupt must find the flag set.
        let is_first = !self.0.has_events.xchg(true, Full);

        if let Some(interval) = self.0.interval.filter(|_| is_first) {
            // SAFETY: The reference is kept in the watch itself, and dropped before the timer.
            let watch = unsafe { &*ptr::from_ref(self.0) };
            // SAFETY: By the safety requirements of `new`.
            let watch = unsafe { Pin::new_unchecked(watch) };

            // SAFETY: The handle is dropped, by `end` or with the watch.
            self.0.running.set(Some(unsafe { watch.start(interval) }));
        }
    }

    /// Notes that its last event is going.
    pub(crate) fn end(self) {
        self.0.has_events.store(false, Relaxed);
        // Nothing that the timer does deletes an event, so cancelling it cannot wait for itself.
        drop(self.0.running.take());
    }
}
