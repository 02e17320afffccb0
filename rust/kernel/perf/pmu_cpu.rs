// SPDX-License-Identifier: GPL-2.0

//! A PMU's state on each CPU.

use super::{
    nesting::Nesting,
    private::Private,
    this_cpu,
    Driver,
    Event,
    Local,
    MAX_COUNTERS, //
};
use crate::{
    bindings,
    cpu::nr_cpu_ids,
    interrupt::LocalInterruptDisabled,
    prelude::*, //
};
use core::{
    marker::PhantomData,
    ptr::{
        self,
        NonNull, //
    }, //
};

/// One CPU's share of a [`Pmu`](super::Pmu).
///
/// # Invariants
///
/// - A reference to it exists only on its CPU, and only while interrupts are off.
/// - Each of `events` is null or points to an event of `T` that is added on this CPU.
///
/// # Examples
///
/// ```
/// use kernel::perf::{Driver, PmuCpu};
///
/// fn count_one_everywhere<T: Driver>(cpu: &PmuCpu<T>) {
///     cpu.events().for_each(|event| event.add_count(1));
/// }
/// ```
pub struct PmuCpu<T: Driver> {
    events: [Local<*mut bindings::perf_event>; MAX_COUNTERS],
    pub(super) nesting: Nesting,
    data: T::CpuData,
}

impl<T: Driver> PmuCpu<T> {
    /// Returns the driver's state for this CPU.
    #[inline]
    pub fn data(&self) -> &T::CpuData {
        &self.data
    }

    /// Returns the event that holds `counter`, from before [`Driver::add`] until after
    /// [`Driver::del`].
    #[inline]
    pub fn event(&self, counter: usize) -> Option<&Event<T>> {
        let event = NonNull::new(self.events.get(counter)?.get())?;

        // SAFETY: By the type invariants the event is added here. It stays so for as long as `self`
        // is borrowed: the core deletes events on their own CPU, never from an NMI or from within
        // a call that a driver can make.
        Some(unsafe { Event::from_raw(event.as_ptr()) })
    }

    /// Returns the events that hold a counter.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = &Event<T>> {
        (0..T::COUNTERS).filter_map(|counter| self.event(counter))
    }

    #[inline]
    pub(super) fn holds(&self, event: *mut bindings::perf_event) -> bool {
        (self.events.iter().take(T::COUNTERS)).any(|holder| holder.get() == event)
    }

    /// Returns a bit for each counter that no event holds.
    pub(super) fn free_counters(&self) -> u8 {
        let free = (0..T::COUNTERS).filter(|&counter| self.event(counter).is_none());

        free.fold(0, |bits, counter| bits | 1 << counter)
    }

    /// Gives a counter to an event, which starts out stopped.
    ///
    /// # Safety
    ///
    /// `event` is one of `T` that is being added on this CPU. It goes through [`Self::vacate`]
    /// before the core considers it deleted, and the result is not used after that.
    pub(super) unsafe fn occupy(
        &self,
        counter: usize,
        event: *mut bindings::perf_event,
    ) -> &Event<T> {
        // SAFETY: By the safety requirements. The CPU is stored before an `Event` needs it.
        let added = unsafe {
            let private = Private::<T>::of(event);

            private.cpu.set(ptr::from_ref(self).cast_mut());
            private.counter.set(counter);
            Event::from_raw(event)
        };

        added.set_running(false);
        if let Some(holder) = self.events.get(counter) {
            holder.set(event);
        }
        added
    }

    pub(super) fn vacate(&self, counter: usize) {
        if let Some(holder) = self.events.get(counter) {
            holder.set(ptr::null_mut());
        }
    }
}

/// Deprecated: the former name of [`PmuCpu`].
pub type Cpu<T> = PmuCpu<T>;

/// A [`PmuCpu`] for each possible CPU.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation that this owns, initialised for every possible CPU.
pub(super) struct PerCpu<T: Driver>(NonNull<c_void>, PhantomData<PmuCpu<T>>);

// SAFETY: Each `PmuCpu` is only reached from its own CPU, except to be dropped, and `T::CpuData` is
// `Send`.
unsafe impl<T: Driver> Send for PerCpu<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Driver> Sync for PerCpu<T> {}

impl<T: Driver> PerCpu<T> {
    pub(super) fn new() -> Result<Self> {
        // SAFETY: The allocator takes any size and alignment.
        let base =
            unsafe { bindings::__alloc_percpu(size_of::<PmuCpu<T>>(), align_of::<PmuCpu<T>>()) };
        let base = NonNull::new(base).ok_or(ENOMEM)?;

        for slot in Self::slots(base) {
            let cpu = PmuCpu {
                events: [const { Local::new(ptr::null_mut()) }; MAX_COUNTERS],
                nesting: Nesting::default(),
                data: Default::default(),
            };

            // SAFETY: `slot` is part of an allocation of the right layout that nobody else knows.
            unsafe { slot.write(cpu) };
        }

        // INVARIANT: The loop initialised every possible CPU.
        Ok(Self(base, PhantomData))
    }

    fn slots(base: NonNull<c_void>) -> impl Iterator<Item = *mut PmuCpu<T>> {
        (0..nr_cpu_ids())
            // SAFETY: This only computes an address, and `cpu` is below `nr_cpu_ids`.
            .map(move |cpu| unsafe { bindings::possible_cpu_ptr(base.as_ptr(), cpu) })
            .filter(|slot| !slot.is_null())
            .map(|slot| slot.cast())
    }

    #[inline]
    pub(super) fn this<'a>(&'a self, _: &'a LocalInterruptDisabled) -> &'a PmuCpu<T> {
        // SAFETY: By the type invariants this CPU's copy is initialised. The reference cannot
        // outlive the token, nor leave this CPU since `PmuCpu` is not `Sync`. An NMI may get a
        // second one, which `T::CpuData: NmiSafe` allows.
        unsafe { &*this_cpu::pointer(self.0.as_ptr()).cast() }
    }
}

impl<T: Driver> Drop for PerCpu<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the allocation is ours and initialised, and `&mut self`
        // shows that no CPU borrows its copy.
        unsafe {
            Self::slots(self.0).for_each(|slot| slot.drop_in_place());
            bindings::free_percpu(self.0.as_ptr());
        }
    }
}
