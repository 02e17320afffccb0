// SPDX-License-Identifier: GPL-2.0

//! Handing a finished sample to the core.

use super::Draft;
use crate::{
    bindings,
    perf::{
        driver::nesting::is_in_callback,
        event::added::Added,
        Attr,
        Driver,
        Event,
        SampleField::*,
        SampleFields, //
    },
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
    /// The core cannot take it here and now, and it was reported as lost. See
    /// [where samples come from](crate::perf#where-samples-come-from).
    Refused,
}

impl Delivery {
    fn of(stopped: c_int) -> Self {
        match stopped {
            0 => Self::Accepted,
            _ => Self::Stopped,
        }
    }
}

/// What describes the interrupted context, and not the sampled instruction.
fn of_frame() -> SampleFields {
    Callchain | RegsUser | StackUser | RegsIntr
}

impl Added {
    /// Returns whether a sample asks nothing of the core but room in the ring buffer.
    fn needs_only_output(&self) -> bool {
        let event = self.as_raw();
        // SAFETY: The event is valid.
        let limit = unsafe { &raw const (*event).event_limit };
        // SAFETY: As above.
        let program = unsafe { &raw const (*event).prog };

        !self.fields().contains_any(of_frame() | Read | Aux)
            && self.attr().sigtrap() == 0
            // SAFETY: The event is valid.
            && unsafe { bindings::is_default_overflow_handler(event) }
            // SAFETY: As above.
            && unsafe { bindings::atomic_read(limit) } == 0
            // SAFETY: As above. Another CPU may set the pointer, which is only compared.
            && unsafe { program.read_volatile() }.is_null()
    }

    #[inline(never)]
    fn discard_sample(&self) -> Delivery {
        if is_in_callback(self.irqs_off()) {
            return Delivery::Accepted;
        }
        // SAFETY: By the type invariants, and the core has not called the driver.
        Delivery::of(unsafe { bindings::perf_event_account_interrupt(self.as_raw()) })
    }
}

impl<T: Driver> Event<T> {
    /// Reports an interrupt whose sample the driver dropped, so that it counts towards throttling.
    ///
    /// Like [`Sample::deliver`](super::Sample::deliver), this may stop and restart the event.
    #[inline]
    pub fn discard_sample(&self) -> Delivery {
        self.added().discard_sample()
    }
}

impl Draft<'_> {
    /// Takes the one route that is open here. Outside a callback, `prepare` runs first.
    ///
    /// # Safety
    ///
    /// `regs` is the frame, or a copy of it with another address. If so, `prepare` fills in all
    /// that is [`of_frame`].
    unsafe fn send(
        &mut self,
        regs: *mut bindings::pt_regs,
        prepare: impl FnOnce(&mut Self),
    ) -> Delivery {
        let event = self.event;

        if !is_in_callback(event.irqs_off()) {
            prepare(self);
            // SAFETY: By the safety requirements, and the invariants of `Draft` and `Added`.
            let stopped =
                unsafe { bindings::perf_event_overflow(event.as_raw(), self.as_raw(), regs) };

            Delivery::of(stopped)
        } else if Attr::from_raw(event.attr()).period == 0 {
            Delivery::Accepted
        } else if event.needs_only_output() {
            // SAFETY: As above. The event records nothing of the frame.
            unsafe { bindings::perf_event_output(event.as_raw(), self.as_raw(), regs) };
            Delivery::Accepted
        } else {
            event.report_lost(1);
            Delivery::Refused
        }
    }

    #[inline(never)]
    pub(super) fn deliver(&mut self) -> Delivery {
        // SAFETY: These are the frame's own registers.
        unsafe { self.send(self.frame.as_raw(), |_| ()) }
    }
}

#[cfg(CONFIG_X86_64)]
impl Added {
    /// If so, the core takes a sample at another address for a task that has missed its signal.
    fn awaits_signal(&self) -> bool {
        // SAFETY: The event is valid.
        let pending = unsafe { &raw const (*self.as_raw()).pending_work };

        self.attr().sigtrap() != 0
            && self.attr().exclude_kernel() != 0
            // SAFETY: As above. The word is only compared.
            && unsafe { pending.read_volatile() } != 0
    }
}

#[cfg(CONFIG_X86_64)]
impl Draft<'_> {
    #[inline(never)]
    pub(super) fn deliver_exact(&mut self, ip: u64) -> Delivery {
        if self.event.awaits_signal() {
            self.event.report_lost(1);
            return Delivery::Refused;
        }

        let mut regs = self.frame.with_ip(ip);

        // SAFETY: `save_frame` does what is asked. A BPF program can still unwind from the copy,
        // and the unwinder checks all that it reads.
        unsafe { self.send(&raw mut regs, Self::save_frame) }
    }

    /// Has the core fill in, from the frame, what describes the interrupted context.
    fn save_frame(&mut self) {
        let fields = self.event.fields();

        if !fields.contains_any(of_frame()) {
            return;
        }

        // The core skips what is flagged. It copies the stack later, from the user's registers.
        let (before, now) = (*self.flags(), u64::from(Callchain | RegsUser | RegsIntr));
        *self.flags() = !now;
        // SAFETY: By the invariants of `Draft`. The core reads no field that it skips.
        unsafe {
            bindings::perf_prepare_sample(self.as_raw(), self.event.as_raw(), self.frame.as_raw())
        };

        // INVARIANT: Of the flags that were false, only those that the core has set remain.
        *self.flags() = before | *self.flags() & now;
        if fields.contains(StackUser) {
            *self.flags() |= RegsUser as u64;
        }
    }
}
