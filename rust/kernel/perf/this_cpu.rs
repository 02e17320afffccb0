// SPDX-License-Identifier: GPL-2.0

//! Two operations on the current CPU's data that every sample needs.
//!
//! On x86 each is one instruction. Calling the helpers costs the IBS handler 12 more, and it has
//! about 140.

use crate::{
    bindings,
    prelude::*, //
};

/// `raw_cpu_ptr()`.
#[inline(always)]
pub(super) fn pointer(mut base: *mut c_void) -> *mut c_void {
    // SAFETY: This only computes an address, from a variable that every CPU has.
    unsafe {
        #[cfg(all(CONFIG_X86_64, CONFIG_SMP))]
        core::arch::asm!(
            "add {}, gs:[rip + {}]",
            inout(reg) base,
            sym bindings::this_cpu_off,
            options(nostack, readonly),
        );
        #[cfg(not(all(CONFIG_X86_64, CONFIG_SMP)))]
        {
            base = bindings::raw_cpu_ptr(base);
        }
    }
    base
}

/// `local64_add()`, on the count of `event`.
///
/// # Safety
///
/// `event` is valid, and no other CPU writes to its count.
#[inline(always)]
pub(super) unsafe fn add_count(value: i64, event: *mut bindings::perf_event) {
    // SAFETY: By the safety requirements. An NMI cannot split an instruction.
    unsafe {
        #[cfg(CONFIG_X86_64)]
        core::arch::asm!(
            "add [{} + {}], {}",
            in(reg) event,
            const core::mem::offset_of!(bindings::perf_event, count),
            in(reg) value,
            options(nostack),
        );
        #[cfg(not(CONFIG_X86_64))]
        bindings::local64_add(value, &raw mut (*event).count);
    }
}
