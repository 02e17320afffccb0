// SPDX-License-Identifier: GPL-2.0

//! Both drivers built into the kernel.

use super::{
    hazards,
    imc::{self, THREAD},
    model::Variable,
};
use crate::{
    ktap::Test,
    perf::{field, Event},
    selfcheck::the_self_check_needs_modules,
    system, tests,
};

pub fn suite() -> Vec<Test> {
    assert_eq!(system::read("/proc/modules"), "");
    system::pin(0);
    tests![
        trace_imc_is_served_from_boot,
        samples_have_hazards_from_boot,
        the_self_check_needs_modules,
    ]
}

/// C delivers nothing while an event runs.
fn trace_imc_is_served_from_boot() {
    assert_eq!(
        system::serving_module("trace_imc").as_deref(),
        Some(imc::MODULE)
    );
    THREAD.set(Variable::Burst, 0);
    let event = imc::on_cpu(&imc::attr());

    THREAD.write_ips([1, 2]);
    event.count();
    assert_eq!(imc::ips(&event.samples()), [1, 2]);
}

fn samples_have_hazards_from_boot() {
    const LOAD_WITH_DERAT_MISS: u64 = 0x408080;

    hazards::replay(&[LOAD_WITH_DERAT_MISS]);
    let event = Event::on_thread(&hazards::attr(hazards::MARKED, field::IP), 0);

    for sample in hazards::collect(&event, 5) {
        assert_eq!(sample.raw, hazards::payload(LOAD_WITH_DERAT_MISS, 0x104500));
    }
}
