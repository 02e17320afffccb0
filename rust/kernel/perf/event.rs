// SPDX-License-Identifier: GPL-2.0

//! An event that is on a CPU.

use super::{
    registration::Registered,
    Driver,
    Interval,
    Local,
    PeriodLimits,
    SampleFields, //
};
use crate::{
    bindings,
    interrupt::LocalInterruptDisabled,
    prelude::*,
    types::Opaque, //
};
use core::marker::PhantomData;

// `local64_t` wraps one integer, in structures that differ between architectures.
static_assert!(size_of::<bindings::local64_t>() == size_of::<i64>());

/// Returns the address of an event's `hw.period_left`.
#[inline]
pub(super) fn period_left(event: *mut bindings::perf_event) -> *mut i64 {
    const OFFSET: usize = core::mem::offset_of!(
        bindings::perf_event,
        hw.__bindgen_anon_2.__bindgen_anon_1.period_left
    );

    event.wrapping_byte_add(OFFSET).cast()
}

/// An [`Event`] of any driver. Not being generic, its methods can stay out of modules.
///
/// # Invariants
///
/// The event is added on the current CPU, and interrupts are off, while a reference to it exists.
#[repr(transparent)]
pub(super) struct Added(Opaque<bindings::perf_event>, PhantomData<*mut ()>);

impl Added {
    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::perf_event {
        self.0.get()
    }

    #[inline(never)] // Modules cannot link to the C function.
    fn account_interrupt(&self) {
        // SAFETY: By the type invariants.
        unsafe { bindings::perf_event_account_interrupt(self.as_raw()) };
    }
}

/// An event that holds a counter on the current CPU. Wraps `struct perf_event`.
///
/// # Invariants
///
/// - The event belongs to `T`, so its `pmu_private` points to a `T::EventData`.
/// - It is added on the current CPU, and interrupts are off, while a reference to it exists.
#[repr(transparent)]
pub struct Event<T: Driver>(Added, PhantomData<T>);

/// The fields of `struct hw_perf_event` that the core and the driver pace samples with.
struct Pacing<'a> {
    period: &'a Local<u64>,
    last_period: &'a Local<u64>,
    left: &'a Local<i64>,
}

impl<T: Driver> Event<T> {
    /// # Safety
    ///
    /// The type invariants hold for `event` for all of `'a`.
    #[inline]
    pub(super) unsafe fn from_raw<'a>(event: *mut bindings::perf_event) -> &'a Self {
        // SAFETY: `Event` is transparent, and the caller vouches for the rest.
        unsafe { &*event.cast() }
    }

    #[inline]
    pub(super) fn added(&self) -> &Added {
        &self.0
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::perf_event {
        self.0.as_raw()
    }

    /// Returns which of [`Driver::COUNTERS`] the event holds.
    #[inline]
    pub fn counter(&self) -> usize {
        // SAFETY: By the type invariants the event's PMU is one of `T`, and interrupts are off.
        let cpu = unsafe {
            Registered::<T>::pmu((*self.as_raw()).pmu)
                .this_cpu(LocalInterruptDisabled::assume_disabled())
        };
        cpu.counter_of(self.as_raw()).unwrap_or_default()
    }

    /// Returns the time in nanoseconds, on the clock that the user chose.
    #[inline]
    pub fn clock(&self) -> u64 {
        // SAFETY: The event is valid, and the core gives it only clocks that are safe in an NMI.
        unsafe { (*self.as_raw()).clock.map_or(0, |clock| clock()) }
    }

    /// Returns what [`Driver::event_init`] made for this event.
    #[inline]
    pub fn data(&self) -> &T::EventData {
        // SAFETY: By the type invariants. The data is only freed with the event.
        unsafe { &*(*self.as_raw()).pmu_private.cast() }
    }

    /// Returns what the user wants recorded with each sample.
    #[inline]
    pub fn fields(&self) -> SampleFields {
        // SAFETY: The event is valid, and this attribute never changes.
        SampleFields::from_raw(unsafe { (*self.as_raw()).attr.sample_type })
    }

    #[inline]
    fn pacing(&self) -> Pacing<'_> {
        let event = self.as_raw();

        // SAFETY: `Local` is transparent over these fields' types. While an event is added, only
        // its own CPU writes to them, and by the type invariants that is this one.
        unsafe {
            let hw = &raw mut (*event).hw;

            Pacing {
                period: &*(&raw mut (*hw).sample_period).cast(),
                last_period: &*(&raw mut (*hw).__bindgen_anon_2.__bindgen_anon_1.last_period)
                    .cast(),
                left: &*period_left(event).cast(),
            }
        }
    }

    /// Returns the sampling period.
    #[inline]
    pub fn period(&self) -> u64 {
        self.pacing().period.get()
    }

    /// Adds to the count that users read, and takes as much off the current period.
    ///
    /// The driver must see to it that an NMI does not do the same to this event meanwhile, or the
    /// period comes out too long.
    #[inline]
    pub fn add_count(&self, counted: u64) {
        let left = self.pacing().left;

        left.set(left.get().wrapping_sub_unsigned(counted));
        // SAFETY: The event is valid and, by the type invariants, on this CPU.
        unsafe { bindings::local64_add(counted as i64, &raw mut (*self.as_raw()).count) };
    }

    /// Works out what to program next, and begins a new period if the current one is used up.
    #[inline]
    pub fn next_interval(&self, limits: &PeriodLimits) -> Interval {
        let pacing = self.pacing();
        let mut left = pacing.left.get();
        let mut period = pacing.period.get();
        let mut ended = None;

        // When it aims for a frequency, the core does not know the limits.
        if period < limits.min.into() {
            period = limits.min.into();
            pacing.period.set(period);
        }
        if let Some(renewed) = limits.renew(left, period) {
            left = renewed;
            pacing.left.set(left);
            ended = Some(pacing.last_period.replace(period));
        }

        Interval {
            length: limits.fit(left as u64),
            ended,
        }
    }

    /// Reports an interrupt whose sample the driver dropped, so that it counts towards throttling.
    ///
    /// Like [`Sample::submit`](super::Sample::submit), this may stop and restart the event.
    #[inline]
    pub fn account_interrupt(&self) {
        self.0.account_interrupt();
    }

    /// Publishes the count on the page that users map.
    #[inline]
    pub fn update_user_page(&self) {
        // SAFETY: The event is valid, and the function is safe in NMI context.
        unsafe { bindings::perf_event_update_userpage(self.as_raw()) }
    }
}
