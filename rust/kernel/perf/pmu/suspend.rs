// SPDX-License-Identifier: GPL-2.0

//! Stops events while the system sleeps, for [`Driver::RESTART_AFTER_SUSPEND`].
//!
//! The core takes every other CPU offline, but leaves the events of the last one running.

use crate::{
    bindings,
    interrupt::LocalInterruptDisabled,
    perf::{
        driver::nesting::as_callback,
        Driver,
        Pmu, //
    },
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// # Invariants
///
/// `syscore` is registered, with `_pmu` as its data.
pub(super) struct Suspend<T: Driver> {
    syscore: Pin<KBox<Opaque<bindings::syscore>>>,
    _pmu: Arc<Pmu<T>>,
}

impl<T: Driver> Suspend<T> {
    const OPERATIONS: &'static bindings::syscore_ops = &bindings::syscore_ops {
        suspend: Some(Self::suspend),
        resume: Some(Self::switch::<true>),
        shutdown: None,
    };

    pub(super) fn new(pmu: Arc<Pmu<T>>) -> Result<Self> {
        let syscore = bindings::syscore {
            ops: Self::OPERATIONS,
            data: Arc::as_ptr(&pmu).cast_mut().cast(),
            ..pin_init::zeroed()
        };
        let syscore = KBox::pin(Opaque::new(syscore), GFP_KERNEL)?;

        // SAFETY: It and its data live until `drop` has unregistered it.
        unsafe { bindings::register_syscore(syscore.get()) };
        // INVARIANT: It has just been registered.
        Ok(Self { syscore, _pmu: pmu })
    }

    /// # Safety
    ///
    /// Only the driver core calls this, with the data that was registered.
    unsafe extern "C" fn switch<const ON: bool>(pmu: *mut c_void) {
        // SAFETY: By the safety requirements.
        let pmu = unsafe { &*pmu.cast::<Pmu<T>>() };
        // SAFETY: System core operations run with interrupts off.
        let irqs_off = unsafe { LocalInterruptDisabled::assume_disabled() };
        let cpu = pmu.this_cpu(irqs_off);

        for event in cpu.events() {
            let suspended = &event.added().common().suspended;

            if ON && suspended.replace(false) {
                as_callback(irqs_off, || event.start(pmu.driver(), cpu));
            } else if !ON && event.is_running() {
                suspended.set(true);
                as_callback(irqs_off, || event.stop(pmu.driver(), cpu));
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::switch`].
    unsafe extern "C" fn suspend(pmu: *mut c_void) -> c_int {
        // SAFETY: By the safety requirements.
        unsafe { Self::switch::<false>(pmu) };
        0
    }
}

impl<T: Driver> Drop for Suspend<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { bindings::unregister_syscore(self.syscore.get()) }
    }
}
