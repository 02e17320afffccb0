// SPDX-License-Identifier: GPL-2.0

//! AMD Instruction-Based Sampling: the `ibs_fetch` and `ibs_op` PMUs.
//!
//! See `Documentation/rust/perf/amd-ibs.rst`.

mod chip;
mod engine;
mod fetch;
mod filter;
mod hw;
mod op;
mod open;
mod regs;
mod unit;

use chip::Chip;
use engine::Engine;
use fetch::Fetch;
use kernel::{
    interrupt::LocalInterruptDisabled,
    perf::{
        nmi,
        Frame,
        Pmu,
        Registration, //
    },
    prelude::*,
    sync::Arc, //
};
use op::Op;
use unit::Unit;

module! {
    type: AmdIbs,
    name: "amd_ibs_rust",
    description: "AMD Instruction-Based Sampling",
    license: "GPL",
}

/// The two samplers share one NMI.
struct Samplers {
    fetch: Arc<Pmu<Engine<Fetch>>>,
    op: Arc<Pmu<Engine<Op>>>,
}

impl nmi::Handler for Samplers {
    #[inline(always)]
    fn slot() -> &'static nmi::Slot<Self> {
        static SLOT: nmi::Slot<Samplers> = nmi::Slot::new();
        &SLOT
    }

    #[inline(always)]
    fn handle(&self, frame: &Frame, irqs_off: &LocalInterruptDisabled) -> u32 {
        let (fetch, op) = (&self.fetch, &self.op);
        let samples = u32::from(Engine::poll(fetch, frame, irqs_off))
            + u32::from(Engine::poll(op, frame, irqs_off));

        if samples != 0 {
            return samples;
        }
        (Engine::claim_late_nmi(fetch, irqs_off) || Engine::claim_late_nmi(op, irqs_off)).into()
    }
}

/// The fields are dropped in this order, the reverse of how they are set up.
struct AmdIbs {
    _op: Registration<Engine<Op>>,
    _fetch: Registration<Engine<Fetch>>,
    _nmi: nmi::Registration<Samplers>,
    _takeover: hw::Takeover,
}

impl kernel::Module for AmdIbs {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let id = hw::identify();
        if id.caps == 0 {
            pr_info!("this processor has no usable Instruction-Based Sampling\n");
            return Err(ENODEV);
        }

        let chip = Chip::new(id);
        let fetch = Pmu::new(Engine::new(chip))?;
        let op = Pmu::new(Engine::new(chip))?;
        let samplers = Samplers {
            fetch: fetch.clone(),
            op: op.clone(),
        };

        let takeover = hw::Takeover::new().inspect_err(|&error| {
            if error == EBUSY {
                pr_info!("IBS events are open; close them and load the module again\n");
            }
        })?;
        let nmi = nmi::Registration::new(c"amd_ibs_rust", samplers)?;
        // In the C driver's order, so that the PMUs normally keep their type numbers.
        let fetch = Registration::new(module, Fetch::NAME, fetch, Fetch::sysfs(&chip)?)?;
        let op = Registration::new(module, Op::NAME, op, Op::sysfs(&chip)?)?;
        takeover.forward_precise_events(&op);

        pr_info!("serving ibs_fetch and ibs_op ({:#010x})\n", id.caps);
        Ok(Self {
            _op: op,
            _fetch: fetch,
            _nmi: nmi,
            _takeover: takeover,
        })
    }
}
