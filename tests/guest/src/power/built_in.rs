// SPDX-License-Identifier: GPL-2.0

//! Kernels where C does not serve: with both drivers built in, or without the hand-over.

use super::{
    hazards,
    imc::{self, THREAD},
    model::Variable,
};
use crate::{
    ktap::Test,
    perf::{field, Event},
    selfcheck::the_self_check_needs_modules,
    system::{self, read, Module, PMUS},
    tests,
};

pub fn suite() -> Vec<Test> {
    assert_eq!(read("/proc/modules"), "");
    system::pin(0);
    tests![
        trace_imc_is_served_by_rust,
        samples_have_hazards_from_boot,
        the_self_check_needs_modules,
    ]
}

pub fn sole() -> Vec<Test> {
    system::pin(0);
    tests![trace_imc_registers_the_pmu_of_the_c_driver]
}

/// The files are those of `imc-pmu.c`, and the event is that of the model's firmware.
fn trace_imc_registers_the_pmu_of_the_c_driver() {
    assert!(!std::path::Path::new(PMUS).join("trace_imc").exists());
    let _module = Module::load(imc::MODULE);

    for (file, text) in [
        ("format/event", "config:0-61"),
        ("format/cpmc_reserved", "config:0-19"),
        ("format/cpmc_event", "config:20-27"),
        ("format/cpmc_samplesel", "config:28-29"),
        ("format/cpmc_load", "config:30-61"),
        ("events/trace_cycles", "event=0x10200000"),
    ] {
        assert_eq!(read(format!("{PMUS}/trace_imc/{file}")), text);
    }
    trace_imc_is_served_by_rust();
}

/// C delivers nothing while an event runs.
fn trace_imc_is_served_by_rust() {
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
