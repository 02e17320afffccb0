// SPDX-License-Identifier: GPL-2.0

//! The other structure has one field more than the macro was shown.
//!
//! error: pattern requires `..`

kernel::nmi_safe! {
    #[cfg(any())]
    struct State {}
}

struct State {
    hidden: core::cell::RefCell<u32>,
}
