// SPDX-License-Identifier: GPL-2.0

//! Handlers for the non-maskable interrupts that x86 PMUs raise.
//!
//! C header: [`arch/x86/include/asm/nmi.h`](srctree/arch/x86/include/asm/nmi.h)

use super::{
    period::cold_path,
    Frame,
    Local, //
};
use crate::{
    bindings,
    error::to_result,
    interrupt::LocalInterruptDisabled,
    prelude::*,
    str::CString,
    sync::atomic::{
        Atomic,
        Full,
        Release, //
    },
    types::Opaque, //
};
use core::{
    num::NonZero,
    ptr, //
};

/// Handles local NMIs.
///
/// # Examples
///
/// ```
/// use kernel::{interrupt::LocalInterruptDisabled, perf::{nmi, Frame}};
///
/// struct Bystander;
///
/// impl nmi::Handler for Bystander {
///     fn slot() -> &'static nmi::Slot<Self> {
///         static SLOT: nmi::Slot<Bystander> = nmi::Slot::new();
///         &SLOT
///     }
///
///     fn handle(&self, _: &Frame, _: &LocalInterruptDisabled) -> u32 {
///         0
///     }
/// }
///
/// let _registration = nmi::Registration::new(c"bystander", Bystander)?;
/// # Ok::<(), Error>(())
/// ```
pub trait Handler: Send + Sync + Sized + 'static {
    /// Returns a `static` through which an NMI finds the handler. The C side passes no pointer.
    fn slot() -> &'static Slot<Self>;

    /// Runs for every local NMI, whatever raised it, and returns how many causes it dealt with.
    ///
    /// This is NMI context: it must not sleep, allocate, take a lock or panic.
    fn handle(&self, frame: &Frame, irqs_off: &LocalInterruptDisabled) -> u32;
}

/// Leads from the NMI entry point to a registered `T`.
///
/// # Invariants
///
/// The pointer is null, or stays valid until an RCU grace period after it is cleared.
///
/// # Examples
///
/// ```
/// use kernel::perf::nmi::Slot;
///
/// static SLOT: Slot<u32> = Slot::new();
/// ```
pub struct Slot<T>(Atomic<*mut T>);

impl<T> Slot<T> {
    /// Creates an empty slot.
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(Atomic::new(ptr::null_mut()))
    }
}

// SAFETY: A slot only gives out shared references to a `T`.
unsafe impl<T: Sync> Sync for Slot<T> {}

struct Registered<T: Handler> {
    action: Opaque<bindings::nmiaction>,
    name: CString,
    slot: &'static Slot<T>,
    handler: T,
}

/// An NMI handler that runs until this is dropped.
///
/// # Invariants
///
/// The slot points to the handler, and the action is registered under a name of its own.
///
/// # Examples
///
/// ```
/// use kernel::perf::nmi::{Handler, Registration};
///
/// fn listen<T: Handler>(handler: T) -> Result<Registration<T>> {
///     Registration::new(c"my_pmu", handler)
/// }
/// ```
pub struct Registration<T: Handler>(Pin<KBox<Registered<T>>>);

// SAFETY: A handler can be unregistered from any task, and `T` is `Send`.
unsafe impl<T: Handler> Send for Registration<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Handler> Sync for Registration<T> {}

impl<T: Handler> Registration<T> {
    /// Registers `handler`. Fails with `EBUSY` if its slot is in use.
    pub fn new(name: &CStr, handler: T) -> Result<Self> {
        let slot = T::slot();
        // Handlers are removed by name, so no other may have this one.
        let name = CString::try_from_fmt(fmt!("{}@{:x}", name, ptr::from_ref(slot).addr()))?;
        let action = Opaque::new(bindings::nmiaction {
            handler: Some(entry::<T>),
            name: name.as_char_ptr(),
            ..pin_init::zeroed()
        });
        let registered = Registered {
            action,
            name,
            slot,
            handler,
        };
        let registered = KBox::pin(registered, GFP_KERNEL)?;
        let action = registered.action.get();
        let handler = ptr::from_ref(&registered.handler).cast_mut();

        // INVARIANT: From here on `this` exists, and its `drop` clears the slot and waits.
        (slot.0.cmpxchg(ptr::null_mut(), handler, Full)).map_err(|_| EBUSY)?;
        let this = Self(registered);

        // SAFETY: The action is pinned, and lives until `drop` has unregistered it.
        to_result(unsafe {
            bindings::INIT_LIST_HEAD(&raw mut (*action).list);
            bindings::__register_nmi_handler(bindings::NMI_LOCAL, action)
        })?;
        Ok(this)
    }
}

impl<T: Handler> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The name is a valid string that no other handler has while we hold the slot.
        unsafe { bindings::unregister_nmi_handler(bindings::NMI_LOCAL, self.0.name.as_char_ptr()) };
        self.0.slot.0.store(ptr::null_mut(), Release);
        // Another registration's entry point could have come to this slot too.
        crate::sync::rcu::synchronize_rcu();
    }
}

/// # Safety
///
/// Only the NMI code calls this, as the handler of a registered action.
#[cfg_attr(CONFIG_KPROBES, link_section = ".kprobes.text")]
unsafe extern "C" fn entry<T: Handler>(_type: c_uint, regs: *mut bindings::pt_regs) -> c_int {
    // SAFETY: This is an NMI, so interrupts are off and `regs` is its frame. It is also an RCU
    // reader, which by the invariants of `Slot` keeps the handler alive. The volatile load is
    // `READ_ONCE()`, without the call that `Atomic::load` costs.
    unsafe {
        let Some(handler) = T::slot().0.as_ptr().read_volatile().as_ref() else {
            return 0;
        };
        let irqs_off = LocalInterruptDisabled::assume_disabled();
        let handled = handler.handle(Frame::from_raw(regs), irqs_off);

        if handled != 0 {
            bindings::inc_perf_irq_stat();
        }
        handled as c_int
    }
}

crate::nmi_safe! {
    /// Tells the core how long samples take, so that it can lower the highest sample rate
    /// before sampling starves the machine. Keep one for each CPU.
    ///
    /// The core only wants a running average, and two readings of the clock cost a good part
    /// of a whole handler. So this times one sample in [`Self::EVERY`].
    ///
    /// # Examples
    ///
    /// ```
    /// fn take_sample(stopwatch: &kernel::perf::nmi::Stopwatch) {
    ///     let _lap = stopwatch.start();
    /// }
    /// ```
    #[derive(Default)]
    pub struct Stopwatch {
        samples: Local<u8>,
    }
}

impl Stopwatch {
    /// How many samples share one measurement.
    pub const EVERY: u8 = 8;

    /// Begins the work on a sample, which lasts until the result is dropped.
    #[inline(always)]
    pub fn start(&self) -> Lap {
        // Steps of this size wrap once in `EVERY`.
        let count = self.samples.get().wrapping_add(u8::MAX / Self::EVERY + 1);

        self.samples.set(count);
        if count != 0 {
            return Lap(None);
        }
        cold_path();
        Lap(NonZero::new(now()))
    }
}

/// The time that one sample is taking.
///
/// # Examples
///
/// ```
/// use kernel::perf::nmi::{Lap, Stopwatch};
///
/// fn timed(stopwatch: &Stopwatch, work: impl FnOnce()) {
///     let lap: Lap = stopwatch.start();
///
///     work();
///     drop(lap);
/// }
/// ```
#[must_use]
pub struct Lap(Option<NonZero<u64>>);

impl Drop for Lap {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(start) = self.0 {
            report_time_since(start.get());
        }
    }
}

#[inline]
fn now() -> u64 {
    // SAFETY: The clock can be read in any context.
    unsafe { bindings::sched_clock() }
}

#[cold]
fn report_time_since(start: u64) {
    // SAFETY: The function updates an average on whichever CPU it runs, in any context.
    unsafe { bindings::perf_sample_event_took(now().wrapping_sub(start)) }
}
