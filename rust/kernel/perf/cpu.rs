// SPDX-License-Identifier: GPL-2.0

//! A PMU's state on each CPU.

use super::{
    Driver,
    Event,
    Local, //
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

/// The most events that a PMU can have on one CPU at a time.
pub const MAX_COUNTERS: usize = 8;

/// One CPU's share of a [`Pmu`](super::Pmu).
///
/// # Invariants
///
/// - A reference to it exists only on its CPU, and only while interrupts are off.
/// - Each of `events` is null or points to an event of `T` that is added on this CPU.
pub struct Cpu<T: Driver> {
    events: [Local<*mut bindings::perf_event>; MAX_COUNTERS],
    data: T::CpuData,
}

impl<T: Driver> Cpu<T> {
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

    /// Returns the first counter that holds `event`, or with null the first free one.
    pub(super) fn counter_of(&self, event: *mut bindings::perf_event) -> Option<usize> {
        (self.events.iter().take(T::COUNTERS)).position(|holder| holder.get() == event)
    }

    /// Gives a counter to an event, or with null frees it.
    ///
    /// # Safety
    ///
    /// `event` is null, or an event of `T` that is being added on this CPU and that gives the
    /// counter up before the core considers it deleted.
    pub(super) unsafe fn assign(&self, counter: usize, event: *mut bindings::perf_event) {
        if let Some(holder) = self.events.get(counter) {
            holder.set(event);
        }
    }
}

/// A [`Cpu`] for each possible CPU.
///
/// # Invariants
///
/// The pointer is a per-CPU allocation that this owns, initialised for every possible CPU.
pub(super) struct Cpus<T: Driver>(NonNull<c_void>, PhantomData<Cpu<T>>);

// SAFETY: Each `Cpu` is only reached from its own CPU, except to be dropped, and `T::CpuData` is
// `Send`.
unsafe impl<T: Driver> Send for Cpus<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Driver> Sync for Cpus<T> {}

impl<T: Driver> Cpus<T> {
    pub(super) fn new() -> Result<Self> {
        // SAFETY: The allocator takes any size and alignment.
        let base = unsafe { bindings::__alloc_percpu(size_of::<Cpu<T>>(), align_of::<Cpu<T>>()) };
        let base = NonNull::new(base).ok_or(ENOMEM)?;

        for slot in Self::slots(base) {
            let cpu = Cpu {
                events: [const { Local::new(ptr::null_mut()) }; MAX_COUNTERS],
                data: Default::default(),
            };

            // SAFETY: `slot` is part of an allocation of the right layout that nobody else knows.
            unsafe { slot.write(cpu) };
        }

        // INVARIANT: The loop initialised every possible CPU.
        Ok(Self(base, PhantomData))
    }

    fn slots(base: NonNull<c_void>) -> impl Iterator<Item = *mut Cpu<T>> {
        (0..nr_cpu_ids())
            // SAFETY: This only computes an address, and `cpu` is below `nr_cpu_ids`.
            .map(move |cpu| unsafe { bindings::possible_cpu_ptr(base.as_ptr(), cpu) })
            .filter(|slot| !slot.is_null())
            .map(|slot| slot.cast())
    }

    #[inline]
    pub(super) fn this<'a>(&'a self, _: &'a LocalInterruptDisabled) -> &'a Cpu<T> {
        // SAFETY: By the type invariants this CPU's copy is initialised. The reference cannot
        // outlive the token, nor leave this CPU since `Cpu` is not `Sync`. An NMI may get a second
        // one, which `T::CpuData: NmiSafe` allows.
        unsafe { &*bindings::raw_cpu_ptr(self.0.as_ptr()).cast() }
    }
}

impl<T: Driver> Drop for Cpus<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the allocation is ours and initialised, and `&mut self`
        // shows that no CPU borrows its copy.
        unsafe {
            Self::slots(self.0).for_each(|slot| slot.drop_in_place());
            bindings::free_percpu(self.0.as_ptr());
        }
    }
}
