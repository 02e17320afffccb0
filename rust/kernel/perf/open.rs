// SPDX-License-Identifier: GPL-2.0

//! An event that is being opened.

use super::{
    Attr,
    Driver, //
};
use crate::{
    bindings,
    prelude::*, //
};
use core::marker::PhantomData;

/// The argument of [`Driver::event_init`]: an event that nothing else can reach yet.
///
/// # Invariants
///
/// `event` is the argument of a running `event_init` callback of `T`.
pub struct NewEvent<'a, T: Driver> {
    event: &'a mut bindings::perf_event,
    _driver: PhantomData<T>,
}

impl<'a, T: Driver> NewEvent<'a, T> {
    /// # Safety
    ///
    /// `event` is the argument of an `event_init` callback of `T` that runs for all of `'a`.
    pub(super) unsafe fn new(event: &'a mut bindings::perf_event) -> Self {
        // INVARIANT: By the safety requirements.
        Self {
            event,
            _driver: PhantomData,
        }
    }

    /// Returns what the user asked for.
    pub fn attr(&self) -> Attr {
        Attr::from_raw(&self.event.attr)
    }

    /// If a new task is inheriting this event, returns the data of the event that the user opened.
    pub fn parent(&self) -> Option<&'a T::EventData> {
        let parent = self.event.parent;

        // SAFETY: The core holds the parent while it makes a child. Until an event is destroyed,
        // the private pointer of one that shares our PMU is null or a `T::EventData`.
        unsafe {
            if parent.is_null() || (*parent).pmu != self.event.pmu {
                return None;
            }
            (*parent).pmu_private.cast::<T::EventData>().as_ref()
        }
    }

    /// Returns whether the current task may see what the kernel does, and physical addresses.
    pub fn may_profile_kernel(&self) -> bool {
        // SAFETY: Callable in any task's context, which is where `event_init` runs.
        unsafe { bindings::perf_allow_kernel() == 0 }
    }

    /// Returns whether the current task may monitor the whole machine, whatever
    /// `perf_event_paranoid` says.
    pub fn may_monitor_all(&self) -> bool {
        // SAFETY: Callable in any task's context, which is where `event_init` runs.
        unsafe { bindings::perfmon_capable() }
    }

    /// Sets the first sampling period, and makes this a sampling event if it was none.
    ///
    /// Fails if `period` is 0 or not below 2^63.
    pub fn set_period(&mut self, period: u64) -> Result {
        let left = i64::try_from(period).ok().filter(|&left| left > 0);
        let left = left.ok_or(EINVAL)?;

        if self.attr().period == 0 {
            self.event.attr.__bindgen_anon_1.sample_period = period;
        }
        self.event.hw.sample_period = period;
        self.event.hw.__bindgen_anon_2.__bindgen_anon_1.last_period = period;

        let period_left = super::event::period_left(self.event);
        // SAFETY: It points into `self.event`, to which we have exclusive access.
        unsafe { period_left.write(left) };
        Ok(())
    }
}
