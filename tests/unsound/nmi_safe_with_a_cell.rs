// SPDX-License-Identifier: GPL-2.0

//! An NMI could find the cell half written.
//!
//! error: `Cell<u128>: NmiSafe` is not satisfied

kernel::nmi_safe! {
    struct State {
        value: core::cell::Cell<u128>,
    }
}
