// SPDX-License-Identifier: GPL-2.0

//! The core may delete the event as soon as interrupts are on.
//!
//! error: cannot move out of `irqs_off` because it is borrowed

#[path = "common/driver.rs"]
mod driver;

fn keep(pmu: &kernel::perf::Pmu<driver::Idle>) {
    let irqs_off = kernel::interrupt::local_interrupt_disable();
    let event = pmu.this_cpu(&irqs_off).event(0);

    drop(irqs_off);
    event.inspect(|event| event.add_count(1));
}
