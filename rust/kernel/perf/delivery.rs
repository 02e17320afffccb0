// SPDX-License-Identifier: GPL-2.0

//! Handing a finished sample to the core.

use super::{
    event::Added,
    nesting::{
        Nesting,
        Route, //
    },
    Driver,
    Event,
    Frame, //
};
use crate::{
    bindings,
    prelude::*, //
};

/// What became of a sample.
///
/// # Examples
///
/// ```
/// use kernel::perf::{Delivery, Driver, Event, Frame, Sample, SampleSpace};
///
/// /// Empties a queue of addresses, for as long as the core takes samples.
/// fn flush<T: Driver>(event: &Event<T>, frame: &Frame, queue: &[u64]) {
///     for &address in queue {
///         let mut space = SampleSpace::default();
///         let mut sample = Sample::new(&mut space, event, 1, frame);
///
///         sample.set_addr(address);
///         if sample.deliver() == Delivery::Stopped {
///             break;
///         }
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the core may have stopped the event"]
#[non_exhaustive]
pub enum Delivery {
    /// The core took it, and wants more.
    Accepted,
    /// The core took it, and called [`Driver::stop`]: the event is throttled, or has had all the
    /// samples that the user allowed. The core starts it again when it wants more.
    Stopped,
    /// It came from within a callback where the core cannot take it, and was reported as lost. See
    /// [where samples come from](super#where-samples-come-from).
    Refused,
}

impl Delivery {
    #[inline(always)]
    fn of(stopped: c_int) -> Self {
        match stopped {
            0 => Self::Accepted,
            _ => Self::Stopped,
        }
    }
}

/// A sample, ready for the core.
///
/// # Invariants
///
/// `data` meets the invariants of [`Sample`](super::Sample).
#[derive(Clone, Copy)]
pub(super) struct Finished<'a> {
    pub(super) event: &'a Added,
    pub(super) data: *mut bindings::perf_sample_data,
    pub(super) frame: &'a Frame,
    /// The address of the sampled instruction, if the hardware knows better than the frame.
    pub(super) ip: Option<u64>,
}

impl Finished<'_> {
    /// The usual way, with `regs` in place of the frame and the address.
    ///
    /// # Safety
    ///
    /// The core has not called the driver, and `regs` will do for all that the event records.
    #[inline(always)]
    pub(super) unsafe fn overflow(self, regs: *mut bindings::pt_regs) -> Delivery {
        // SAFETY: By the safety requirements, and the invariants of `Added` and `Finished`.
        Delivery::of(unsafe { bindings::perf_event_overflow(self.event.as_raw(), self.data, regs) })
    }

    /// The way that is open in any context.
    #[inline(always)]
    pub(super) fn deliver(self, nesting: &Nesting) -> Delivery {
        Self::detour(self.event, self.data, self.frame, self.ip, nesting)
    }

    /// Takes the parts one by one, so that the usual way need not put them in memory.
    #[cold]
    #[inline(never)]
    fn detour(
        event: &Added,
        data: *mut bindings::perf_sample_data,
        frame: &Frame,
        ip: Option<u64>,
        nesting: &Nesting,
    ) -> Delivery {
        let route = nesting.route(event);

        if !event.is_sampling() {
            return Delivery::Accepted;
        }
        if route == Route::Lost {
            event.report_lost(1);
            return Delivery::Refused;
        }

        let event = event.as_raw();
        #[cfg(CONFIG_X86_64)]
        let mut copy = core::mem::MaybeUninit::uninit();

        // SAFETY: By the invariants of `Added`, `Frame` and `Finished`. `copy` outlives the calls.
        unsafe {
            let regs = match ip {
                #[cfg(CONFIG_X86_64)]
                Some(ip) => frame.with_exact_ip(event, data, ip, &mut copy),
                _ => frame.as_raw(),
            };

            match (route, (*event).overflow_handler) {
                (Route::Output, Some(output)) => {
                    output(event, data, regs);
                    Delivery::Accepted
                }
                _ => Delivery::of(bindings::perf_event_overflow(event, data, regs)),
            }
        }
    }
}

impl<T: Driver> Event<T> {
    /// Reports an interrupt whose sample the driver dropped, so that it counts towards throttling.
    ///
    /// Like [`Sample::deliver`](super::Sample::deliver), this may stop and restart the event.
    #[inline(always)]
    pub fn discard_sample(&self) -> Delivery {
        let nesting = &self.cpu().nesting;

        if !nesting.is_idle() && nesting.route(self.added()) != Route::Overflow {
            return Delivery::Accepted;
        }
        // SAFETY: By the type invariants.
        Delivery::of(unsafe { bindings::perf_event_account_interrupt(self.as_raw()) })
    }

    /// Deprecated: [`discard_sample`](Self::discard_sample) without its result.
    #[inline(always)]
    pub fn account_interrupt(&self) {
        let _ = self.discard_sample();
    }
}
