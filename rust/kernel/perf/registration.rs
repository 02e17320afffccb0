// SPDX-License-Identifier: GPL-2.0

//! Making a PMU known to the core.

use super::{
    service::{
        Service,
        Table, //
    },
    Driver,
    Pmu,
    Sysfs, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::Arc,
    task::might_sleep, //
};

/// A PMU that users can open events on.
///
/// Each open event holds a reference to the module. Dropping the registration removes the PMU, and
/// revokes any events that remain. Software events that were grouped with them go on counting.
///
/// # Invariants
///
/// `raw` is registered, and is the start of a boxed `Table` of `_service` that the core releases.
///
/// # Examples
///
/// ```
/// use kernel::perf::{Driver, Pmu, Registration, Sysfs};
///
/// fn offer<T: Driver>(module: &'static ThisModule, driver: T) -> Result<Registration<T>> {
///     Registration::new(module, c"my_pmu", Pmu::new(driver)?, Sysfs::new())
/// }
/// ```
pub struct Registration<T: Driver> {
    raw: *mut bindings::pmu,
    _service: Service<T>,
}

// SAFETY: A PMU can be unregistered from any task, `Pmu<T>` is `Send` and `Sync`, and the other
// pointers are to memory that this owns or that outlives it.
unsafe impl<T: Driver> Send for Registration<T> {}
// SAFETY: A shared reference only gives access to the type number, which does not change.
unsafe impl<T: Driver> Sync for Registration<T> {}

/// # Safety
///
/// `raw` is the start of a boxed [`Table`] that nothing uses any more.
#[inline(never)] // No copy may end up in a module, which can be gone by now.
unsafe extern "C" fn release(raw: *mut bindings::pmu) {
    // SAFETY: By the safety requirements.
    drop(unsafe { KBox::from_raw(raw.cast::<Table>()) });
}

impl<T: Driver> Registration<T> {
    /// Registers `pmu` as `name`.
    pub fn new(
        module: &'static ThisModule,
        name: &'static CStr,
        pmu: Arc<Pmu<T>>,
        sysfs: Sysfs,
    ) -> Result<Self> {
        let (_service, table) = Service::new(module, pmu, sysfs)?;
        let raw = KBox::into_raw(table).cast::<bindings::pmu>();

        // SAFETY: The table stays in place until it is released, which the core does not do if
        // this fails. The service lives until `drop` has unregistered it.
        unsafe {
            (*raw).release = Some(release);
            to_result(bindings::perf_pmu_register(raw, name.as_char_ptr(), -1))
                .inspect_err(|_| release(raw))?;
        }

        // INVARIANT: Registration has just succeeded.
        Ok(Self { raw, _service })
    }

    /// Returns the number that selects this PMU in `perf_event_attr.type`.
    pub fn type_number(&self) -> c_int {
        // SAFETY: By the type invariants the core has set the field, and it does not change it.
        unsafe { (*self.raw).type_ }
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        might_sleep();
        // SAFETY: By the type invariants it is registered. The call can only refuse a PMU with an
        // `event_unmapped` callback, and after it the core calls nothing but `release`.
        unsafe { bindings::perf_pmu_unregister(self.raw) };
    }
}
