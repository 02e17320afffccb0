// SPDX-License-Identifier: GPL-2.0

//! What the op and the fetch sampler each have to provide.

use crate::{
    chip::Chip,
    filter::Dropped,
    hw::Control, //
};
use kernel::{
    perf::{
        Attr,
        Delivery,
        Driver,
        PeriodLimits,
        Sample, //
    },
    prelude::*, //
};

/// All that is worked out when an event is opened, so that the NMI handler need not.
#[derive(Clone, Copy)]
pub(crate) struct Plan<C> {
    /// The mode bits of the control register.
    pub(crate) ctl: u64,
    /// The filters of the second control register.
    pub(crate) ctl2: u64,
    /// Which samples to keep, and what to read for them.
    pub(crate) capture: C,
}

/// One of the two samplers. Their control registers work alike, with the bits in different places.
pub(crate) trait Unit: Send + Sync + 'static {
    type Capture: Copy + Send + Sync;

    const NAME: &'static CStr;
    const CTL: Control;
    const CTL2: Control;

    /// Masks of [`Self::CTL`].
    const ENABLE: u64;
    const VALID: u64;
    const PERIOD: u64;
    /// What is cleared, besides [`Self::ENABLE`], to stop.
    const CLEAR_TO_STOP: u64;
    /// A mask of [`Self::CTL2`].
    const DISABLE: u64;

    fn limits(chip: &Chip) -> PeriodLimits;

    /// The bits that users may set in `config`, which is laid out like the control register.
    fn settable(chip: &Chip) -> u64;

    /// Plans an event. A `privileged` user may see physical addresses.
    fn plan(chip: &Chip, attr: &Attr, privileged: bool) -> Result<Plan<Self::Capture>>;

    /// Whether the count restarts only when [`Self::ENABLE`] goes from 0 to 1.
    fn needs_enable_edge(_chip: &Chip) -> bool {
        false
    }

    /// The period in a control value.
    fn period(ctl: u64) -> u64;

    /// How far the hardware has counted since it was last armed.
    fn counted(chip: &Chip, ctl: u64) -> u64;

    /// The control bits that count `length`, after a sample that left `previous` in the register.
    fn interval(chip: &Chip, length: u64, previous: u64) -> u64;

    /// Reads the sample that `ctl` announces and delivers it.
    fn capture<D: Driver>(
        chip: &Chip,
        capture: &Self::Capture,
        ctl: u64,
        sample: Sample<'_, D>,
    ) -> Result<Delivery, Dropped>;
}
