// SPDX-License-Identifier: GPL-2.0

//! What may be done with a sample that a driver submits from within a callback.
//!
//! The core expects an overflow to come from an interrupt. It calls a driver under the scheduler's
//! locks, half way through scheduling a group, and in the middle of writing another sample.

use super::{
    event::Added,
    group,
    Local,
    SampleField::{
        self,
        *, //
    },
    SampleFields, //
};
use crate::bindings;

/// A kind of call from the core.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Callback {
    Read = 1,
    /// Any other.
    Scheduling = 2,
}

/// A callback within a callback: the driver has submitted a sample, and the core has called back.
const NESTED: u8 = 3;
const IN_NMI: u8 = 4;

/// Where a sample goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// Through throttling, BPF programs and signals.
    Overflow,
    /// Straight to the ring buffer.
    Output,
    /// Nowhere. The user is told that it was lost.
    Lost,
}

/// The innermost callback that a PMU is running on one CPU, or 0.
#[derive(Default)]
pub(super) struct Nesting(Local<u8>);

/// Interrupts are off in a callback, so only an NMI can begin a new stack of calls.
#[inline]
fn context() -> u8 {
    // SAFETY: Callable in any context.
    IN_NMI * u8::from(unsafe { bindings::in_nmi() })
}

impl Nesting {
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.0.get() == 0
    }

    /// Returns the callback that led to the caller, or 0. One that an NMI interrupted is none.
    #[inline(always)]
    fn caller(&self, context: u8) -> u8 {
        match self.0.get() {
            state if state & IN_NMI == context => state & !IN_NMI,
            _ => 0,
        }
    }

    #[inline(always)]
    pub(super) fn during<R>(&self, callback: Callback, f: impl FnOnce() -> R) -> R {
        let context = context();
        let outer = self.0.replace(match self.caller(context) {
            0 => context | callback as u8,
            _ => context | NESTED,
        });
        let result = f();

        self.0.set(outer);
        result
    }

    pub(super) fn route(&self, event: &Added) -> Route {
        const READ: u8 = Callback::Read as u8;
        const SCHEDULING: u8 = Callback::Scheduling as u8;

        match self.caller(context()) {
            0 => Route::Overflow,
            READ if !event.would_overwrite_a_call_chain() => Route::Overflow,
            SCHEDULING if event.needs_only_output() => Route::Output,
            _ => Route::Lost,
        }
    }
}

impl Added {
    /// A CPU has one buffer for a call chain in each context. A sample that is using it reads the
    /// other events of its group, and its BPF program can read any event.
    fn would_overwrite_a_call_chain(&self) -> bool {
        let event = self.as_raw();

        // SAFETY: By the type invariants interrupts are off where the group runs. The fields of
        // a sample never change.
        unsafe {
            let fields = |event: *mut bindings::perf_event| {
                SampleFields::from_raw((*event).attr.sample_type)
            };
            let reads_us = |other| fields(other).contains_all(Callchain | SampleField::Read);
            let takes_one = fields(event).contains(Callchain) || self.has_program();

            takes_one && (bindings::bpf_prog_is_active() || group::others(event).any(reads_us))
        }
    }

    #[inline(always)]
    pub(super) fn has_program(&self) -> bool {
        // SAFETY: The event is valid, and the pointer is only compared.
        !unsafe { (&raw const (*self.as_raw()).prog).read_volatile() }.is_null()
    }

    /// Returns whether a sample asks nothing of the core but room in the ring buffer, and nothing
    /// of interrupted code.
    fn needs_only_output(&self) -> bool {
        let event = self.as_raw();
        let of_the_moment = Callchain | RegsUser | StackUser | RegsIntr | SampleField::Read;

        // SAFETY: The event is valid, and of these fields only the limit changes, as a whole word.
        unsafe {
            let attr = &raw const (*event).attr;

            !SampleFields::from_raw((*attr).sample_type).contains_any(of_the_moment)
                && bindings::perf_event_attr::sigtrap_raw(attr) == 0
                && (&raw const (*event).event_limit.counter).read_volatile() == 0
                && bindings::is_default_overflow_handler(event)
                && !self.has_program()
        }
    }
}
