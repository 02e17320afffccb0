// SPDX-License-Identifier: GPL-2.0

//! Takes both PMUs over from the C driver, and gives them back.

use crate::{
    chip::Chip,
    engine::Engine,
    fetch::Fetch,
    hw,
    op::Op,
    unit::Unit,
    AmdIbs, //
};
use kernel::{
    perf::{
        Handover,
        Pmu, //
    },
    prelude::*,
    sync::Arc,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

/// Either driver may be owed an NMI by its last event, and C allows 50 microseconds for one. So
/// both handlers are in place for this long before one goes. Nothing samples meanwhile: an open
/// waits for a module that is coming or going.
const OVERLAP: Delta = Delta::from_millis(1);

/// While this exists, the C driver has no NMI handler, which would take our samples for its own.
pub(crate) struct Offer {
    _op: Handover<Engine<Op>>,
    _fetch: Handover<Engine<Fetch>>,
}

fn take_over<U: Unit>(chip: &Chip, pmu: Arc<Pmu<Engine<U>>>) -> Result<Handover<Engine<U>>> {
    Handover::new::<AmdIbs>(U::NAME, pmu, U::added_files(chip)?).inspect_err(|&error| {
        if error == EBUSY {
            pr_info!("IBS events are open; close them and load the module again\n");
        }
    })
}

impl Offer {
    pub(crate) fn new(
        chip: &Chip,
        fetch: Arc<Pmu<Engine<Fetch>>>,
        op: Arc<Pmu<Engine<Op>>>,
    ) -> Result<Self> {
        let (_fetch, _op) = (take_over(chip, fetch)?, take_over(chip, op)?);

        fsleep(OVERLAP);
        hw::amd_ibs_switch_nmi_handler(false);
        Ok(Self { _op, _fetch })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        hw::amd_ibs_switch_nmi_handler(true);
        fsleep(OVERLAP);
    }
}
