// SPDX-License-Identifier: GPL-2.0

//! The frame is on the stack of `Frame::here`.
//!
//! error: lifetime may not live long enough

fn keep() {
    let _frame = kernel::perf::Frame::here(|frame| frame);
}
