// SPDX-License-Identifier: GPL-2.0

//! The core PMU, through the hooks of `hook.h`.

use crate::payload::Payload;
use core::mem::MaybeUninit;

/// `sier_hazard_fn`.
type Describe = extern "C" fn(u64, u64, &mut MaybeUninit<Payload>) -> bool;

unsafe extern "C" {
    /// Returns the processor version, or 0 if no core PMU saves the SIER.
    pub(crate) safe fn sier_hazard_pvr() -> u32;
    fn sier_hazard_set(describe: Option<Describe>);
}

/// Gives samples their raw data, in the PMU interrupt.
pub(crate) trait Describer {
    /// Returns the raw data, if any, for a sample of the event with this code.
    fn describe(event_code: u64, sier: u64) -> Option<Payload>;
}

extern "C" fn describe<D: Describer>(code: u64, sier: u64, out: &mut MaybeUninit<Payload>) -> bool {
    let Some(payload) = D::describe(code, sier) else {
        return false;
    };

    out.write(payload);
    true
}

/// While this exists, the core PMU consults a [`Describer`].
pub(crate) struct Hook(());

impl Hook {
    pub(crate) fn install<D: Describer>() -> Self {
        // SAFETY: The function writes the payload whenever it says so, and `drop` removes it
        // before the module goes.
        unsafe { sier_hazard_set(Some(describe::<D>)) };
        Self(())
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        // SAFETY: Removing the function is always allowed.
        unsafe { sier_hazard_set(None) }
    }
}
