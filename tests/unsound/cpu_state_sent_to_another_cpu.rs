// SPDX-License-Identifier: GPL-2.0

//! The cells are not atomic.
//!
//! error: cannot be shared between threads safely

#[path = "common/driver.rs"]
mod driver;

fn send(_: impl Send) {}

fn share(cpu: &kernel::perf::PmuCpu<driver::Idle>) {
    send(cpu);
}
