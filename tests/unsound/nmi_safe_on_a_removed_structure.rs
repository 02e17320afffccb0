// SPDX-License-Identifier: GPL-2.0

//! The macro would vouch for another structure of the same name.
//!
//! error: `RefCell<u32>: NmiSafe` is not satisfied

kernel::nmi_safe! {
    #[cfg(any())]
    struct State {
        value: kernel::perf::Local<u32>,
    }
}

struct State {
    value: core::cell::RefCell<u32>,
}
