// SPDX-License-Identifier: GPL-2.0

//! The functions that the core calls, and that call the driver.

use super::{
    buffered::poll,
    registration::Registered,
    Context,
    Cpu,
    Driver,
    Event,
    NewEvent, //
};
use crate::{
    bindings,
    error::from_result,
    interrupt::LocalInterruptDisabled,
    prelude::*, //
};
use core::ptr;

const STOPPED: c_int = (bindings::PERF_HES_STOPPED | bindings::PERF_HES_UPTODATE) as c_int;

/// What a callback for an event on the current CPU works with.
pub(super) struct Callbacks<'a, T: Driver> {
    driver: &'a T,
    cpu: &'a Cpu<T>,
    event: &'a Event<T>,
}

impl<'a, T: Driver> Callbacks<'a, T> {
    /// Returns a `struct pmu` with only the callbacks set. They need it to be in a [`Registered`].
    pub(super) fn table() -> bindings::pmu {
        bindings::pmu {
            event_init: Some(Self::event_init),
            add: Some(Self::add),
            del: Some(Self::del),
            start: Some(Self::start),
            stop: Some(Self::stop),
            read: Some(Self::read),
            check_period: T::HAS_CHECK_PERIOD.then_some(Self::check_period),
            sched_task: T::POLL_INTERVAL.and(Some(poll::sched_task::<T>)),
            ..pin_init::zeroed()
        }
    }

    /// # Safety
    ///
    /// `event` is the argument of a callback of `T` that runs for all of `'a`, on the event's CPU
    /// and with interrupts off.
    unsafe fn new(event: *mut bindings::perf_event) -> Self {
        // SAFETY: By the safety requirements.
        unsafe {
            let pmu = Registered::<T>::pmu((*event).pmu);

            Self {
                driver: pmu.driver(),
                cpu: pmu.this_cpu(LocalInterruptDisabled::assume_disabled()),
                event: Event::from_raw(event),
            }
        }
    }

    fn set_state(&self, state: c_int) {
        // SAFETY: The event is valid, and only its own CPU uses the field.
        unsafe { (&raw mut (*self.event.as_raw()).hw.state).write_volatile(state) }
    }

    fn start_event(&self) {
        self.set_state(0);
        self.driver.start(self.event, self.cpu.data());
        self.event.update_user_page();
    }

    fn stop_event(&self) {
        self.driver.stop(self.event, self.cpu.data());
        self.set_state(STOPPED);
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `event_init` of a `Registered<T>`.
    unsafe extern "C" fn event_init(event: *mut bindings::perf_event) -> c_int {
        // SAFETY: The core passes an event that nothing else can reach yet. For a hardware PMU it
        // holds the lock that protects the group's list of siblings.
        from_result(|| unsafe {
            // The core offers events of unknown types to every PMU.
            if (*event).attr.type_ != (*(*event).pmu).type_ as u32 {
                return Err(ENOENT);
            }

            let driver = Registered::<T>::pmu((*event).pmu).driver();
            let data = driver.event_init(&mut NewEvent::new(&mut *event))?;

            if T::CONTEXT == Context::Hardware
                && bindings::perf_event_group_peers(event) as usize >= T::COUNTERS
            {
                return Err(EINVAL);
            }

            (*event).pmu_private = KBox::into_raw(KBox::new(data, GFP_KERNEL)?).cast();
            (*event).destroy = Some(Self::destroy);
            poll::prepare::<T>(event);
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `destroy` that [`Self::event_init`] set.
    unsafe extern "C" fn destroy(event: *mut bindings::perf_event) {
        // SAFETY: `event_init` stored a box there. The core destroys an event once, when it is on
        // no CPU.
        unsafe {
            let data = (&raw mut (*event).pmu_private).replace(ptr::null_mut());

            drop(KBox::from_raw(data.cast::<T::EventData>()));
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `add` of a `Registered<T>`.
    unsafe extern "C" fn add(event: *mut bindings::perf_event, flags: c_int) -> c_int {
        // SAFETY: The core is adding the event here, and calls `del` for it unless this fails. In
        // both cases the event gives its counter up.
        from_result(|| unsafe {
            let this = Self::new(event);
            let counter = this.cpu.counter_of(ptr::null_mut()).ok_or(ENOSPC)?;

            this.set_state(STOPPED);
            this.cpu.assign(counter, event);
            (this.driver.add(this.event, this.cpu.data()))
                .inspect_err(|_| this.cpu.assign(counter, ptr::null_mut()))?;

            if let Some(interval) = T::POLL_INTERVAL {
                poll::begin(event, interval);
            }
            if flags & bindings::PERF_EF_START as c_int != 0 {
                this.start_event();
            }
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `del` of a `Registered<T>`.
    unsafe extern "C" fn del(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements. Freeing a counter is always allowed.
        unsafe {
            let this = Self::new(event);
            let Some(counter) = this.cpu.counter_of(event) else {
                return;
            };

            if T::POLL_INTERVAL.is_some() {
                poll::end(event);
            }
            this.stop_event();
            this.driver.del(this.event, this.cpu.data());
            this.cpu.assign(counter, ptr::null_mut());
            this.event.update_user_page();
        }
    }

    /// Runs `f` unless the event has no counter. When a sample throttles a group that is only
    /// partly scheduled, the core can stop and start a member that it has not added.
    ///
    /// # Safety
    ///
    /// As for [`Self::new`].
    unsafe fn if_added(event: *mut bindings::perf_event, f: impl FnOnce(&Self)) {
        // SAFETY: By the safety requirements.
        let this = unsafe { Self::new(event) };

        if this.cpu.counter_of(event).is_some() {
            f(&this);
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `start` of a `Registered<T>`.
    unsafe extern "C" fn start(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements.
        unsafe { Self::if_added(event, Self::start_event) }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `stop` of a `Registered<T>`.
    unsafe extern "C" fn stop(event: *mut bindings::perf_event, _flags: c_int) {
        // SAFETY: By the safety requirements.
        unsafe { Self::if_added(event, Self::stop_event) }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `read` of a `Registered<T>`.
    unsafe extern "C" fn read(event: *mut bindings::perf_event) {
        if T::HAS_READ {
            // SAFETY: By the safety requirements.
            unsafe { Self::if_added(event, |this| this.driver.read(this.event, this.cpu.data())) }
        }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `check_period` of a `Registered<T>`.
    unsafe extern "C" fn check_period(event: *mut bindings::perf_event, period: u64) -> c_int {
        // SAFETY: The event is open, so `event_init` has stored its data, which is `Sync`. The core
        // makes this call for fixed periods only.
        from_result(|| unsafe {
            let driver = Registered::<T>::pmu((*event).pmu).driver();
            driver.check_period(&*(*event).pmu_private.cast(), period)?;
            Ok(0)
        })
    }
}
