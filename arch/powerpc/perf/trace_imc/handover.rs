// SPDX-License-Identifier: GPL-2.0

//! Takes the PMU and its buffers over from the C driver, and gives them back.

use crate::{
    driver::TraceImc,
    hardware,
    TraceImcModule,
    PMU_NAME, //
};
use kernel::{
    perf::{
        Handover,
        Pmu,
        Sysfs, //
    },
    prelude::*,
    sync::Arc, //
};

pub(crate) struct Offer(#[expect(dead_code)] Handover<TraceImc>);

impl Offer {
    pub(crate) fn new(pmu: Arc<Pmu<TraceImc>>) -> Result<Self> {
        Handover::new::<TraceImcModule>(PMU_NAME, pmu, Sysfs::new()).map(Self)
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        hardware::trace_imc_empty_buffers();
    }
}
