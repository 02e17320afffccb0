// SPDX-License-Identifier: GPL-2.0

//! Serving a PMU in place of its C driver.
//!
//! C header: [`include/linux/perf_handover.h`](srctree/include/linux/perf_handover.h)

use super::{
    service::{
        Service,
        Table, //
    },
    Context,
    Driver,
    Pmu,
    Sysfs, //
};
use crate::{
    bindings,
    error::from_err_ptr,
    module::ModuleMetadata,
    prelude::*,
    sync::Arc, //
};

/// A PMU of a C driver, served by `T` until this is dropped.
///
/// The PMU stays registered, with its type and its sysfs files, and `caps/driver` names the module.
/// Each open event holds a reference to the module, and an open that meets it loading or unloading
/// waits. Dropping this allocates nothing and cannot fail, but waits for events that remain.
///
/// # Invariants
///
/// `raw` is handed over to `_table`, which belongs to `_service`.
///
/// # Examples
///
/// ```
/// use kernel::{module::ModuleMetadata, perf::{Driver, Handover, Pmu, Sysfs}};
///
/// fn serve<M: ModuleMetadata, T: Driver>(driver: T) -> Result<Handover<T>> {
///     Handover::new::<M>(c"ibs_op", Pmu::new(driver)?, Sysfs::new())
/// }
/// ```
pub struct Handover<T: Driver> {
    raw: *mut bindings::perf_handover,
    _table: KBox<Table>,
    _service: Service<T>,
}

// SAFETY: A PMU can be given back from any task, `Pmu<T>` is `Send` and `Sync`, and the other
// pointers are to memory that this owns or that outlives it.
unsafe impl<T: Driver> Send for Handover<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Driver> Sync for Handover<T> {}

impl<T: Driver> Handover<T> {
    /// Has the PMU called `name` served by `pmu`, of the module `M`. `sysfs` has only the files
    /// that the C driver lacks.
    ///
    /// Fails with `ENODEV` unless C offers that PMU with `perf_handover_register()`, and with
    /// `EBUSY` if it has events or is handed over already.
    pub fn new<M: ModuleMetadata>(name: &CStr, pmu: Arc<Pmu<T>>, mut sysfs: Sysfs) -> Result<Self> {
        // The core uses these without an event too, so there is no safe moment to exchange them.
        const_assert!(!T::HAS_ENABLE_ALL && !T::HAS_DISABLE_ALL);
        const_assert!(!matches!(T::CONTEXT, Context::Shared(_)));

        sysfs.add_capability(c"driver", M::NAME)?;
        let (_service, _table) = Service::new(crate::module::this_module::<M>(), pmu, sysfs)?;
        // SAFETY: The table and all that it points to stay in place until `drop` has ended this.
        let raw = unsafe { bindings::perf_handover_begin(name.as_char_ptr(), _table.raw.get()) };

        // INVARIANT: The hand-over has just begun.
        Ok(Self {
            raw: from_err_ptr(raw)?,
            _table,
            _service,
        })
    }
}

impl<T: Driver> Drop for Handover<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants. It returns once no event and no callback uses the table.
        unsafe { bindings::perf_handover_end(self.raw) }
    }
}
