// SPDX-License-Identifier: GPL-2.0

//! Serving a PMU in place of its C driver.
//!
//! C header: [`include/linux/perf_handover.h`](srctree/include/linux/perf_handover.h)

use super::service::Service;
use crate::{
    bindings,
    error::from_err_ptr,
    module::{
        this_module,
        ModuleMetadata, //
    },
    perf::{
        Context,
        Driver,
        Pmu,
        Sysfs, //
    },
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
/// `raw` is handed over to `_service`.
pub struct Handover<T: Driver> {
    raw: *mut bindings::perf_handover,
    _service: Service<T>,
}

// SAFETY: A PMU can be given back from any task.
unsafe impl<T: Driver> Send for Handover<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Driver> Sync for Handover<T> {}

impl<T: Driver> Handover<T> {
    /// Has the PMU called `name` served by `pmu`, of the module `M`. `sysfs` has only the files
    /// that the C driver lacks.
    ///
    /// Fails with `ENODEV` unless C offers that PMU with `perf_handover_register()`, with `EBUSY`
    /// if it has events or is handed over already, with `EINVAL` if it is of another [`Context`],
    /// and with `EEXIST` if it has one of the files.
    pub fn new<M: ModuleMetadata>(name: &CStr, pmu: Arc<Pmu<T>>, mut sysfs: Sysfs) -> Result<Self> {
        // The core uses these without an event too, so there is no safe moment to exchange them.
        const_assert!(!T::HAS_ENABLE_ALL && !T::HAS_DISABLE_ALL);
        const_assert!(!matches!(T::CONTEXT, Context::Shared(_)));

        sysfs.add_capability(c"driver", M::NAME)?;
        let service = Service::new(this_module::<M>(), pmu, sysfs)?;
        // SAFETY: The service lives until `drop` has ended this.
        let raw = unsafe { begin(name, service.as_raw()) }?;

        // INVARIANT: The hand-over has just begun.
        Ok(Self {
            raw,
            _service: service,
        })
    }
}

/// # Safety
///
/// `server` and all that it points to stay valid until the result is passed to [`end`].
#[inline(never)]
unsafe fn begin(name: &CStr, server: *mut bindings::pmu) -> Result<*mut bindings::perf_handover> {
    // SAFETY: By the safety requirements.
    from_err_ptr(unsafe { bindings::perf_handover_begin(name.as_char_ptr(), server) })
}

/// Returns once no event and no callback uses the server.
///
/// # Safety
///
/// `raw` comes from [`begin`], and has not been ended.
#[inline(never)]
unsafe fn end(raw: *mut bindings::perf_handover) {
    // SAFETY: By the safety requirements.
    unsafe { bindings::perf_handover_end(raw) }
}

impl<T: Driver> Drop for Handover<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { end(self.raw) }
    }
}
