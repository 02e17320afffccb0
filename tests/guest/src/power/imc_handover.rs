// SPDX-License-Identifier: GPL-2.0

//! Loading and unloading the trace-IMC module.

use super::imc;
use crate::{handover::Subject, ktap::Test, tests};

const TRACE_IMC: Subject = Subject {
    module: imc::MODULE,
    pmu: "trace_imc",
    attr: imc::attr,
};

pub fn suite() -> Vec<Test> {
    tests![
        sysfs_gains_only_the_drivers_name,
        a_recording_names_the_driver,
        a_half_closed_group_outlives_both_drivers,
        opens_that_race_with_the_module_succeed,
        giving_back_allocates_nothing,
    ]
}

fn sysfs_gains_only_the_drivers_name() {
    TRACE_IMC.sysfs_gains_only(&[]);
}

fn a_recording_names_the_driver() {
    TRACE_IMC.a_recording_names_the_driver("trace_imc/trace_cycles/");
}

fn a_half_closed_group_outlives_both_drivers() {
    TRACE_IMC.a_half_closed_group_outlives_both_drivers();
}

fn opens_that_race_with_the_module_succeed() {
    TRACE_IMC.opens_that_race_with_the_module_succeed(30);
}

pub fn stress() -> Vec<Test> {
    tests![opens_that_race_with_a_thousand_loads_succeed]
}

fn opens_that_race_with_a_thousand_loads_succeed() {
    TRACE_IMC.opens_that_race_with_the_module_succeed(1000);
}

fn giving_back_allocates_nothing() {
    TRACE_IMC.giving_back_allocates_nothing();
}
