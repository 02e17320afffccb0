// SPDX-License-Identifier: GPL-2.0

//! The `trace_imc` PMU of POWER9 and later.
//!
//! Each thread of a core writes records into a buffer of its own, and raises no interrupt. The
//! driver polls that buffer and turns new records into samples.

mod driver;
mod hardware;
mod reader;
mod record;

use kernel::{
    perf::{
        Pmu,
        Registration, //
    },
    prelude::*, //
};

module! {
    type: TraceImcModule,
    name: "trace_imc_rust",
    description: "POWER trace-IMC sampling",
    license: "GPL",
}

/// The fields drop in order, so the name is free again when the C driver gets it back.
struct TraceImcModule {
    _registration: Registration<driver::TraceImc>,
    _loan: hardware::Loan,
}

impl kernel::Module for TraceImcModule {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let loan = hardware::Loan::take()?;
        let pmu = Pmu::new(driver::TraceImc::new(loan.machine()))?;

        Ok(Self {
            _registration: Registration::new(module, c"trace_imc", pmu, loan.sysfs())?,
            _loan: loan,
        })
    }
}
