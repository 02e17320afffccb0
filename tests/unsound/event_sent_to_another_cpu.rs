// SPDX-License-Identifier: GPL-2.0

//! Only its own CPU may use an event.
//!
//! error: cannot be shared between threads safely

#[path = "common/driver.rs"]
mod driver;

fn send(_: impl Send) {}

fn share(event: &kernel::perf::Event<driver::Idle>) {
    send(event);
}
