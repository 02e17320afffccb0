// SPDX-License-Identifier: GPL-2.0

//! What a [`Registration`](super::Registration) and a [`Handover`](super::Handover) both need.

use super::{
    callbacks::Callbacks,
    suspend::Suspend,
    Context,
    Driver,
    Pmu,
    Sysfs, //
};
use crate::{
    bindings,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};
use core::ptr;

/// A `struct pmu` of a Rust driver. It is not generic, since it can outlive the driver's module.
#[repr(C)] // So that a pointer to `raw` is a pointer to this.
pub(super) struct Table {
    pub(super) raw: Opaque<bindings::pmu>,
    /// An `Arc<Pmu<T>>` in a [`Service`].
    pmu: *const c_void,
}

impl Table {
    /// Returns the Rust driver that serves `raw`.
    ///
    /// # Safety
    ///
    /// `raw` is a table of a `Service<T>`, or is handed over to one. That lives for all of `'a`.
    #[inline]
    pub(super) unsafe fn pmu<'a, T: Driver>(raw: *mut bindings::pmu) -> &'a Arc<Pmu<T>> {
        // SAFETY: By the safety requirements. Only PMUs of C drivers can be handed over.
        unsafe {
            let handover = (*raw).handover;
            let table = match handover.is_null() {
                true => raw.cast_const(),
                false => (*handover).server,
            };

            &*(*table.cast::<Self>()).pmu.cast()
        }
    }
}

/// All that the core points to while a driver serves a PMU, but for the [`Table`].
pub(super) struct Service<T: Driver> {
    _suspend: Option<Suspend<T>>,
    pmu: Pin<KBox<Arc<Pmu<T>>>>,
    _sysfs: Sysfs,
}

impl<T: Driver> Service<T> {
    /// The table may be called for as long as the service exists.
    pub(super) fn new(
        module: &'static ThisModule,
        pmu: Arc<Pmu<T>>,
        mut sysfs: Sysfs,
    ) -> Result<(Self, KBox<Table>)> {
        let unless = |offered: bool, capability: u32| if offered { 0 } else { capability as c_int };
        let (task_ctx_nr, scope) = match T::CONTEXT {
            Context::Hardware => (bindings::perf_event_task_context_perf_hw_context, 0),
            Context::Software => (bindings::perf_event_task_context_perf_sw_context, 0),
            Context::Shared(scope) => (
                bindings::perf_event_task_context_perf_invalid_context,
                scope as c_uint,
            ),
        };
        let raw = Opaque::new(bindings::pmu {
            module: module.as_ptr(),
            attr_groups: sysfs.groups()?,
            task_ctx_nr,
            scope,
            capabilities: unless(T::SAMPLING, bindings::PERF_PMU_CAP_NO_INTERRUPT)
                | unless(T::EXCLUSION, bindings::PERF_PMU_CAP_NO_EXCLUDE),
            ..Callbacks::<T>::table()
        });
        let suspend = T::RESTART_AFTER_SUSPEND.then(|| Suspend::new(pmu.clone()));
        let service = Self {
            _suspend: suspend.transpose()?,
            pmu: KBox::pin(pmu, GFP_KERNEL)?,
            _sysfs: sysfs,
        };
        let pmu = ptr::from_ref::<Arc<_>>(&service.pmu).cast();

        Ok((service, KBox::new(Table { raw, pmu }, GFP_KERNEL)?))
    }
}
