// SPDX-License-Identifier: GPL-2.0

//! What `pmu_private` points to in an event of a Rust driver.

use super::{
    buffered::Intake,
    poll::Poll,
    Driver,
    Local,
    Pmu,
    PmuCpu, //
};
use crate::{
    bindings,
    prelude::*,
    sync::Arc, //
};
use core::ptr;

/// The cells belong to the CPU that the event is added on. Nothing uses them at other times.
#[pin_data]
pub(super) struct Private<T: Driver> {
    pub(super) data: T::EventData,
    pub(super) pmu: Arc<Pmu<T>>,
    /// A bit for each counter that the event may take.
    pub(super) allowed: u8,
    pub(super) intake: Intake,
    pub(super) cpu: Local<*mut PmuCpu<T>>,
    pub(super) counter: Local<usize>,
    #[cfg(CONFIG_X86_64)]
    pub(super) stand_in: super::exact::StandIn,
    #[pin]
    pub(super) poll: Poll<T>,
}

impl<T: Driver> Private<T> {
    /// Stores the driver's data in `event`, until the core destroys that.
    ///
    /// # Safety
    ///
    /// `event` is the argument of a running `event_init` callback of `T`.
    pub(super) unsafe fn attach(
        event: *mut bindings::perf_event,
        pmu: Arc<Pmu<T>>,
        data: T::EventData,
        allowed: u8,
    ) -> Result {
        // SAFETY: Nothing else can reach the event yet.
        let intake = Intake::new(unsafe { &(*event).attr });
        let private = pin_init!(Self {
            data,
            pmu,
            allowed,
            intake,
            cpu: Local::new(ptr::null_mut()),
            counter: Local::new(0),
            // SAFETY: By the safety requirements.
            #[cfg(CONFIG_X86_64)]
            stand_in: unsafe { super::exact::StandIn::new(event) },
            poll <- Poll::new(),
        });
        let private = KBox::pin_init(private, GFP_KERNEL)?;

        // SAFETY: Nothing else can reach the event yet. The box stays in place until `destroy`.
        unsafe {
            (*event).pmu_private = KBox::into_raw(Pin::into_inner_unchecked(private)).cast();
            (*event).destroy = Some(Self::destroy);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `event` has been through [`Self::attach`], and is not destroyed during `'a`.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(event: *mut bindings::perf_event) -> &'a Self {
        // SAFETY: By the safety requirements.
        unsafe { &*(*event).pmu_private.cast() }
    }

    /// # Safety
    ///
    /// Only the core calls this, as the `destroy` that [`Self::attach`] set.
    unsafe extern "C" fn destroy(event: *mut bindings::perf_event) {
        // SAFETY: `attach` stored a box there. The core destroys an event once, when it is on no
        // CPU and in no group.
        unsafe {
            let private = (&raw mut (*event).pmu_private).replace(ptr::null_mut());

            drop(KBox::from_raw(private.cast::<Self>()));
        }
    }
}
