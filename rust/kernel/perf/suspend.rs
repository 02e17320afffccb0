// SPDX-License-Identifier: GPL-2.0

//! Stops events while the system sleeps, for [`Driver::RESTART_AFTER_SUSPEND`].
//!
//! The core takes every other CPU offline, but leaves the events of the last one running.

use super::{
    nesting::Callback,
    Driver,
    Pmu, //
};
use crate::{
    bindings,
    interrupt::LocalInterruptDisabled,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    types::Opaque, //
};
use core::ptr;

struct Hooks<T: Driver> {
    syscore: Opaque<bindings::syscore>,
    pmu: Arc<Pmu<T>>,
    /// A bit for each counter whose event was running.
    stopped: Atomic<u32>,
}

/// # Invariants
///
/// `syscore` is registered, with the hooks that hold it as its data.
pub(super) struct Suspend<T: Driver>(Pin<KBox<Hooks<T>>>);

impl<T: Driver> Suspend<T> {
    const OPERATIONS: &'static bindings::syscore_ops = &bindings::syscore_ops {
        suspend: Some(Self::suspend),
        resume: Some(Self::resume),
        shutdown: None,
    };

    pub(super) fn new(pmu: Arc<Pmu<T>>) -> Result<Self> {
        let hooks = Hooks {
            syscore: Opaque::zeroed(),
            pmu,
            stopped: Atomic::new(0),
        };
        let hooks = KBox::pin(hooks, GFP_KERNEL)?;
        let syscore = hooks.syscore.get();

        // SAFETY: The hooks are pinned, and live until `drop` has unregistered them.
        unsafe {
            (*syscore).ops = Self::OPERATIONS;
            (*syscore).data = ptr::from_ref::<Hooks<T>>(&hooks).cast_mut().cast();
            bindings::register_syscore(syscore);
        }
        // INVARIANT: They have just been registered.
        Ok(Self(hooks))
    }

    /// # Safety
    ///
    /// Only the driver core calls this, with the data of the registered hooks.
    unsafe extern "C" fn suspend(data: *mut c_void) -> c_int {
        // SAFETY: By the safety requirements. System core operations run with interrupts off.
        let (hooks, irqs_off) = unsafe {
            (
                &*data.cast::<Hooks<T>>(),
                LocalInterruptDisabled::assume_disabled(),
            )
        };
        let (driver, cpu) = (hooks.pmu.driver(), hooks.pmu.this_cpu(irqs_off));
        let mut stopped = 0;

        for event in cpu.events().filter(|event| event.is_running()) {
            stopped |= 1 << event.counter();
            (cpu.nesting).during(Callback::Scheduling, || event.stop(driver));
        }
        hooks.stopped.store(stopped, Relaxed);
        0
    }

    /// # Safety
    ///
    /// As for [`Self::suspend`].
    unsafe extern "C" fn resume(data: *mut c_void) {
        // SAFETY: As in `suspend`.
        let (hooks, irqs_off) = unsafe {
            (
                &*data.cast::<Hooks<T>>(),
                LocalInterruptDisabled::assume_disabled(),
            )
        };
        let (driver, cpu) = (hooks.pmu.driver(), hooks.pmu.this_cpu(irqs_off));
        let stopped = hooks.stopped.load(Relaxed);

        for event in (cpu.events()).filter(|event| stopped >> event.counter() & 1 != 0) {
            (cpu.nesting).during(Callback::Scheduling, || event.start(driver));
        }
    }
}

impl<T: Driver> Drop for Suspend<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { bindings::unregister_syscore(self.0.syscore.get()) }
    }
}
