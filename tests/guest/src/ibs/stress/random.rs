// SPDX-License-Identifier: GPL-2.0

//! Events with random attributes, to which random things happen.

use super::{super::differential::scenario::Dice, ledger::Ledger, pmu_type, unlucky, Round, CPUS};
use crate::{
    perf::{flag, Event},
    stress::{fork_and_wait, with_failed_allocation},
    system,
};
use std::time::Duration;

/// Keeps a period, or the one that a frequency leads to, within one interval of the hardware. A
/// longer one takes samples that are neither delivered nor filtered.
fn one_interval(period: u64, flags: u64) -> u64 {
    match flags & flag::FREQ {
        0 => period % 0xf_0000,
        _ => period.max(0x2_0000),
    }
}

/// Returns `None` if the event could not be opened.
pub fn event(dice: &mut Dice, ledger: &mut Ledger, round: Round) -> Option<()> {
    let mut attr = dice.attr(ledger.unit);
    let rng = &mut dice.0;
    let (pid, cpu) = match rng.u8(..3) {
        0 => (-1, rng.usize(..CPUS) as i32),
        _ => (0, rng.i32(-1..CPUS as i32)),
    };

    attr.kind = pmu_type(ledger.unit)?;
    attr.period = one_interval(attr.period, attr.flags);
    attr.flags |= flag::INHERIT * u64::from(rng.bool());
    ledger.adopt(&mut attr);

    let ring = round.ring_size(rng);
    let open = || Event::open(&attr, pid, cpu, None)?.mapped(ring);
    let event = with_failed_allocation(unlucky(rng, 8), open).0.ok()?;
    for _ in 0..8 {
        match rng.u8(..8) {
            0 | 1 => event.enable(),
            2 => event.disable(),
            3 => _ = event.set_period(one_interval(rng.u64(..0x4000) << 4, attr.flags)),
            4 => _ = event.refresh(rng.usize(1..4)),
            5 => _ = with_failed_allocation(unlucky(rng, 20), fork_and_wait),
            6 => system::spin(Duration::from_millis(5)),
            _ => _ = system::try_pin(rng.usize(..CPUS)),
        }
    }
    ledger.settle(&[event], &attr);
    Some(())
}
