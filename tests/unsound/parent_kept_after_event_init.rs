// SPDX-License-Identifier: GPL-2.0

//! The parent may be closed once `event_init` has returned.
//!
//! error: lifetime may not live long enough

#[path = "common/driver.rs"]
mod driver;

fn keep(event: &mut kernel::perf::NewEvent<'_, driver::Idle>) -> Option<&'static u64> {
    event.parent()
}
