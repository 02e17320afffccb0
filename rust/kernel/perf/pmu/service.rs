// SPDX-License-Identifier: GPL-2.0

//! All that the core points to while a driver serves a PMU.

use super::suspend::Suspend;
use crate::{
    bindings,
    perf::{
        driver::callbacks::Callbacks,
        Context,
        Driver,
        Pmu,
        Sysfs, //
    },
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// The `struct pmu` may be called for as long as this exists. It is on the heap, so this can move.
pub(super) struct Service<T: Driver> {
    raw: Pin<KBox<Opaque<bindings::pmu>>>,
    _suspend: Option<Suspend<T>>,
    _pmu: Arc<Pmu<T>>,
    _sysfs: Sysfs,
}

// SAFETY: `Pmu<T>` is `Send` and `Sync`, and the other pointers are to memory that this owns or
// that outlives it.
unsafe impl<T: Driver> Send for Service<T> {}
// SAFETY: A shared reference gives only a raw pointer.
unsafe impl<T: Driver> Sync for Service<T> {}

impl<T: Driver> Service<T> {
    pub(super) fn new(
        module: &'static ThisModule,
        pmu: Arc<Pmu<T>>,
        mut sysfs: Sysfs,
    ) -> Result<Self> {
        let (task_ctx_nr, scope) = match T::CONTEXT {
            Context::Hardware => (bindings::perf_event_task_context_perf_hw_context, 0),
            Context::Software => (bindings::perf_event_task_context_perf_sw_context, 0),
            Context::Shared(scope) => (
                bindings::perf_event_task_context_perf_invalid_context,
                scope as c_uint,
            ),
        };
        let when = |condition: bool, capability: u32| c_int::from(condition) * capability as c_int;
        let raw = bindings::pmu {
            driver_data: Arc::as_ptr(&pmu).cast_mut().cast(),
            module: module.as_ptr(),
            attr_groups: sysfs.groups()?,
            task_ctx_nr,
            scope,
            capabilities: when(!T::SAMPLING, bindings::PERF_PMU_CAP_NO_INTERRUPT)
                | when(!T::EXCLUSION, bindings::PERF_PMU_CAP_NO_EXCLUDE)
                | when(scope != 0, bindings::PERF_PMU_CAP_SCOPE_OWNER),
            ..Callbacks::<T>::table()
        };
        let suspend = T::RESTART_AFTER_SUSPEND.then(|| Suspend::new(pmu.clone()));

        Ok(Self {
            raw: KBox::pin(Opaque::new(raw), GFP_KERNEL)?,
            _suspend: suspend.transpose()?,
            _pmu: pmu,
            _sysfs: sysfs,
        })
    }

    pub(super) fn as_raw(&self) -> *mut bindings::pmu {
        self.raw.get()
    }
}
