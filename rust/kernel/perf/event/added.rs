// SPDX-License-Identifier: GPL-2.0

//! The parts of `struct perf_event` that do not depend on the driver.

use super::private::Common;
use crate::{
    bindings::{
        self,
        perf_event, //
    },
    interrupt::LocalInterruptDisabled,
    perf::{
        Local,
        SampleFields, //
    },
    prelude::*,
    types::Opaque, //
};
use core::mem::offset_of;

// `local64_t` wraps one integer, in structures that differ between architectures.
static_assert!(size_of::<bindings::local64_t>() == size_of::<u64>());

/// A 64-bit field that, while the event is added, only its own CPU writes to. A user may reset
/// the count from any, which at worst loses the reset.
#[derive(Clone, Copy)]
#[repr(usize)]
pub(crate) enum Field {
    Count = offset_of!(perf_event, count),
    Baseline = offset_of!(perf_event, hw.prev_count),
    Period = offset_of!(perf_event, hw.sample_period),
    LastPeriod = offset_of!(perf_event, hw.__bindgen_anon_2.__bindgen_anon_1.last_period),
    Left = offset_of!(perf_event, hw.__bindgen_anon_2.__bindgen_anon_1.period_left),
}

impl Field {
    #[inline]
    pub(super) fn of(self, event: *mut perf_event) -> *mut u64 {
        event.wrapping_byte_add(self as usize).cast()
    }
}

/// An [`Event`](super::Event) of any driver.
///
/// # Invariants
///
/// Those of an `Event`.
#[repr(transparent)]
pub(crate) struct Added(Opaque<perf_event>);

impl Added {
    #[inline]
    pub(crate) fn as_raw(&self) -> *mut perf_event {
        self.0.get()
    }

    #[inline]
    pub(crate) fn irqs_off(&self) -> &LocalInterruptDisabled {
        // SAFETY: By the type invariants.
        unsafe { LocalInterruptDisabled::assume_disabled() }
    }

    #[inline]
    pub(crate) fn common(&self) -> &Common {
        // SAFETY: By the type invariants.
        unsafe { Common::of(self.as_raw()) }
    }

    #[inline]
    pub(crate) fn word(&self, field: Field) -> &Local<u64> {
        // SAFETY: `Local` is transparent, and by the type invariants this is the event's own CPU.
        unsafe { &*field.of(self.as_raw()).cast() }
    }

    #[inline]
    pub(crate) fn attr(&self) -> &bindings::perf_event_attr {
        // SAFETY: The core changes the attributes of an added event only from an interrupt of its
        // CPU, which by the type invariants does not run meanwhile.
        unsafe { &(*self.as_raw()).attr }
    }

    #[inline]
    pub(crate) fn fields(&self) -> SampleFields {
        SampleFields::from_raw(self.attr().sample_type)
    }

    #[inline(never)]
    pub(crate) fn report_lost(&self, samples: u64) {
        // SAFETY: By the type invariants.
        unsafe { bindings::perf_log_lost_samples(self.as_raw(), samples) }
    }
}
