// SPDX-License-Identifier: GPL-2.0

//! The guest's side of `make bench`.
//!
//! A suite named `bench` runs each kind in a [`window`], first under C and then under Rust. It
//! follows each with [`describe`], and calls [`save_symbols`] while its modules are loaded.

use crate::ktap::note;
use std::{arch::asm, fs};

/// An instruction without effect that the tracer looks for.
macro_rules! marker {
    ($number:literal) => {
        // SAFETY: It touches no memory, and no register but the one named.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(concat!("nop dword ptr [rax + 0x504d", $number, "]"));
            #[cfg(target_arch = "powerpc64")]
            asm!(concat!("ori 0, 0, 0x", $number), out("r0") _);
        }
    };
}

/// Has the tracer record the kernel instructions of `work`.
pub fn window<R>(work: impl FnOnce() -> R) -> R {
    marker!("5531");
    let result = work();
    marker!("5532");
    result
}

/// Says how many samples, records or NMIs the last window covered, and its register accesses.
pub fn describe(kind: &str, units: usize, reads: usize, writes: usize) {
    note(format!("window {kind} {units} {reads} {writes}"));
}

pub fn save_symbols() {
    fs::write("/out/kallsyms", fs::read("/proc/kallsyms").unwrap()).unwrap();
}
