// SPDX-License-Identifier: GPL-2.0

//! An event that is on a CPU.

use super::{
    period::cold_path,
    private::Private,
    this_cpu,
    Driver,
    Interval,
    Local,
    PeriodLimits,
    PmuCpu,
    SampleFields, //
};
use crate::{
    bindings,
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

    pub(super) fn is_sampling(&self) -> bool {
        // SAFETY: The event is valid. Both members of the union are integers, which only this CPU
        // changes while the event is added.
        unsafe { (*self.as_raw()).attr.__bindgen_anon_1.sample_period != 0 }
    }

    #[inline]
    pub(super) fn report_lost(&self, samples: u64) {
        if samples > 0 {
            // SAFETY: By the type invariants.
            unsafe { bindings::perf_log_lost_samples(self.as_raw(), samples) }
        }
    }
}

/// An event that holds a counter on the current CPU. Wraps `struct perf_event`.
///
/// # Invariants
///
/// - The event belongs to `T`, so its `pmu_private` points to a `Private<T>`.
/// - It is added on the current CPU, and interrupts are off, while a reference to it exists.
///
/// # Examples
///
/// ```
/// use kernel::perf::{Driver, Event};
///
/// # fn register(_counter: usize) -> u64 { 0 }
/// fn start<T: Driver>(event: &Event<T>) {
///     event.count_from(register(event.counter()));
/// }
///
/// fn read<T: Driver>(event: &Event<T>) {
///     event.count_to(48, || register(event.counter()));
/// }
/// ```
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

    #[inline(always)]
    pub(super) fn private(&self) -> &Private<T> {
        // SAFETY: By the type invariants. It is only freed with the event.
        unsafe { Private::of(self.as_raw()) }
    }

    /// Returns the state and the events of the CPU that this event is on.
    #[inline(always)]
    pub fn cpu(&self) -> &PmuCpu<T> {
        // SAFETY: Adding the event stored this CPU's share, which the event's `Arc` keeps alive. By
        // the type invariants interrupts are off for as long as it is borrowed.
        unsafe { &*self.private().cpu.get() }
    }

    /// Returns which of [`Driver::COUNTERS`] the event holds.
    #[inline]
    pub fn counter(&self) -> usize {
        self.private().counter.get()
    }

    #[inline]
    fn state(&self) -> &Local<u32> {
        // SAFETY: `Local` is transparent, the field is an `int`, and only this CPU uses it.
        unsafe { &*(&raw mut (*self.as_raw()).hw.state).cast() }
    }

    /// Returns whether the event is between the start of [`Driver::start`] and the end of
    /// [`Driver::stop`].
    #[inline]
    pub fn is_running(&self) -> bool {
        self.state().get() == 0
    }

    #[inline]
    pub(super) fn set_running(&self, running: bool) {
        self.state().set(match running {
            true => 0,
            false => bindings::PERF_HES_STOPPED | bindings::PERF_HES_UPTODATE,
        });
    }

    #[inline]
    pub(super) fn start(&self, driver: &T) {
        self.set_running(true);
        driver.start(self, self.cpu().data());
        self.update_user_page();
    }

    #[inline]
    pub(super) fn stop(&self, driver: &T) {
        driver.stop(self, self.cpu().data());
        self.set_running(false);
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
        &self.private().data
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
        unsafe { this_cpu::add_count(counted as i64, self.as_raw()) };
    }

    #[inline]
    fn baseline(&self) -> *mut bindings::local64_t {
        // SAFETY: The event is valid.
        unsafe { &raw mut (*self.as_raw()).hw.prev_count }
    }

    /// Notes what a free-running counter shows now, for [`count_to`](Self::count_to).
    #[inline]
    pub fn count_from(&self, value: u64) {
        // SAFETY: The field is one word, which only this CPU uses.
        unsafe { self.baseline().cast::<u64>().write_volatile(value) }
    }

    /// Adds what a counter of `bits` bits has counted since the last call, or since
    /// [`count_from`](Self::count_from). It may have wrapped, but not past that value; see
    /// [`Driver::POLL_INTERVAL`].
    ///
    /// An NMI may do the same meanwhile, which is why this does the reading.
    #[inline]
    pub fn count_to(&self, bits: u32, read: impl FnOnce() -> u64) {
        let mask = u64::MAX.checked_shl(bits).map_or(u64::MAX, |high| !high);

        // SAFETY: As in `count_from`.
        let (before, now, was) = unsafe {
            let before = self.baseline().cast::<i64>().read_volatile();
            let now = read() as i64;

            let was = bindings::local64_cmpxchg(self.baseline(), before, now);
            (before, now, was)
        };

        // Otherwise an NMI has just brought the count up to date.
        if was == before {
            self.add_count(now.wrapping_sub(before) as u64 & mask);
        }
    }

    /// A short cut through [`add_count`](Self::add_count) and
    /// [`next_interval`](Self::next_interval), for a counter that has run for exactly the `length`
    /// that it was programmed with.
    ///
    /// If that was one whole period and the next is as long, this counts it and returns
    /// [`Interval::ended`]. Otherwise it does nothing.
    #[inline(always)]
    pub fn repeat_period(&self, length: u64) -> Option<u64> {
        let pacing = self.pacing();

        if pacing.left.get() as u64 != length || pacing.period.get() != length {
            cold_path();
            return None;
        }
        // SAFETY: The event is valid and, by the type invariants, on this CPU.
        unsafe { this_cpu::add_count(length as i64, self.as_raw()) };
        Some(pacing.last_period.replace(length))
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

    /// Publishes the count on the page that users map.
    #[inline]
    pub fn update_user_page(&self) {
        // SAFETY: The event is valid, and the function is safe in NMI context.
        unsafe { bindings::perf_event_update_userpage(self.as_raw()) }
    }
}
