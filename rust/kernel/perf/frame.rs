// SPDX-License-Identifier: GPL-2.0

//! The registers of interrupted code.

use crate::{
    bindings,
    types::Opaque, //
};

/// The registers of the code that a sample interrupted. Wraps `struct pt_regs`.
///
/// # Invariants
///
/// The registers are initialised, do not change, and describe a live context of the current CPU.
#[repr(transparent)]
pub struct Frame(Opaque<bindings::pt_regs>);

impl Frame {
    /// Wraps the registers that an interrupt saved.
    ///
    /// # Safety
    ///
    /// The type invariants hold for `regs` for all of `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(regs: *mut bindings::pt_regs) -> &'a Self {
        // SAFETY: `Frame` is transparent, and the caller vouches for the rest.
        unsafe { &*regs.cast() }
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::pt_regs {
        self.0.get()
    }

    /// Calls `f` with a frame for the caller itself, for a sample that no interrupt delivered.
    #[inline(never)] // Keeps the registers off the stack of callers that rarely get here.
    pub fn here<R>(f: impl FnOnce(&Self) -> R) -> R {
        let frame = Self(Opaque::zeroed());

        // SAFETY: The pointer is valid for writes, and the function expects zeroed registers.
        unsafe { bindings::perf_fetch_caller_regs(frame.as_raw()) };
        f(&frame)
    }

    /// Returns whether the code ran in user mode.
    #[inline]
    pub fn is_user(&self) -> bool {
        // SAFETY: By the type invariants the registers are initialised.
        unsafe { bindings::user_mode(self.as_raw()) }
    }

    /// Makes a copy that tells the core that the sampled instruction is exactly at `ip`.
    #[cfg(CONFIG_X86_64)]
    #[inline(always)]
    pub(super) fn exactly_at<'a>(
        &self,
        ip: u64,
        copy: &'a mut core::mem::MaybeUninit<bindings::pt_regs>,
    ) -> &'a mut bindings::pt_regs {
        let (from, to) = (self.as_raw().cast::<u64>(), copy.as_mut_ptr().cast::<u64>());

        // SAFETY: `pt_regs` is nothing but words, by the type invariants they are initialised, and
        // the loop copies them all. Volatile reads keep it from becoming a call to `memcpy()`,
        // which costs twice as much.
        let regs = unsafe {
            for word in 0..core::mem::size_of::<bindings::pt_regs>() / 8 {
                to.add(word).write(from.add(word).read_volatile());
            }
            copy.assume_init_mut()
        };
        let segment = match ip as i64 {
            ..0 => bindings::__KERNEL_CS,
            0.. => bindings::__USER_CS,
        };

        regs.ip = ip as usize;
        regs.__bindgen_anon_1.cs = segment as u16;
        regs.flags |= bindings::PERF_EFLAGS_EXACT as usize;
        regs
    }
}
