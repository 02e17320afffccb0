// SPDX-License-Identifier: GPL-2.0

//! Making a PMU known to the core.

use super::{
    callbacks::Callbacks,
    Context,
    Driver,
    Pmu,
    Sysfs, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// What the core points to while a PMU is registered.
#[repr(C)] // So that a pointer to `raw` is a pointer to this.
pub(super) struct Registered<T: Driver> {
    raw: Opaque<bindings::pmu>,
    pmu: Arc<Pmu<T>>,
    _sysfs: Sysfs,
}

impl<T: Driver> Registered<T> {
    /// # Safety
    ///
    /// `raw` belongs to a `Registration<T>`, and an event or a callback uses it for all of `'a`.
    #[inline]
    pub(super) unsafe fn pmu<'a>(raw: *mut bindings::pmu) -> &'a Pmu<T> {
        // SAFETY: `raw` is the first field, and unregistering waits for events and callbacks.
        unsafe { &(*raw.cast::<Self>()).pmu }
    }
}

/// A PMU that users can open events on.
///
/// Each open event holds a reference to the module. Dropping the registration removes the PMU, and
/// revokes any events that remain.
///
/// # Invariants
///
/// The `struct pmu` is registered.
pub struct Registration<T: Driver>(Pin<KBox<Registered<T>>>);

// SAFETY: A PMU can be unregistered from any task, `Pmu<T>` is `Send` and `Sync`, and the pointers
// in `Sysfs` are to memory that it owns or that outlives it.
unsafe impl<T: Driver> Send for Registration<T> {}
// SAFETY: A shared reference only gives access to the type number, which does not change.
unsafe impl<T: Driver> Sync for Registration<T> {}

impl<T: Driver> Registration<T> {
    /// Registers `pmu` as `name`.
    pub fn new(
        module: &'static ThisModule,
        name: &'static CStr,
        pmu: Arc<Pmu<T>>,
        mut sysfs: Sysfs,
    ) -> Result<Self> {
        let raw = bindings::pmu {
            module: module.as_ptr(),
            attr_groups: sysfs.groups()?,
            task_ctx_nr: match T::CONTEXT {
                Context::Hardware => bindings::perf_event_task_context_perf_hw_context,
                Context::Software => bindings::perf_event_task_context_perf_sw_context,
            },
            ..Callbacks::<T>::table()
        };
        let registered = Registered {
            raw: Opaque::new(raw),
            pmu,
            _sysfs: sysfs,
        };
        let registered = KBox::pin(registered, GFP_KERNEL)?;

        // SAFETY: The structure is pinned, is part of the `Registered<T>` that the callbacks
        // expect, and stays alive with all that it points to until `drop` has unregistered it.
        to_result(unsafe {
            bindings::perf_pmu_register(registered.raw.get(), name.as_char_ptr(), -1)
        })?;

        // INVARIANT: Registration has just succeeded.
        Ok(Self(registered))
    }

    /// Returns the number that selects this PMU in `perf_event_attr.type`.
    pub fn type_number(&self) -> c_int {
        // SAFETY: By the type invariants the core has set the field, and it does not change it.
        unsafe { (*self.0.raw.get()).type_ }
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants it is registered. The call can only refuse a PMU with an
        // `event_unmapped` callback, and it returns once no event refers to this one.
        unsafe { bindings::perf_pmu_unregister(self.0.raw.get()) };
    }
}
