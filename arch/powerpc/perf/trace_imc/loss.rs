// SPDX-License-Identifier: GPL-2.0

//! How many records the hardware wrote over before they were read.
//!
//! The slot at which it has arrived gives that number but for whole laps. The timebase gives it
//! roughly, which is enough to count the laps.

/// The records that are left once the hardware has gone all the way round.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lap {
    /// The timebases of the host's first and last record. Equal if it has fewer than two.
    pub(crate) oldest: u64,
    pub(crate) newest: u64,
    /// The slots from the one to the other.
    pub(crate) steps: usize,
}

impl Lap {
    /// Returns how many records there were after `timebase` and before the lap, at its pace.
    fn preceding(self, timebase: u64) -> Option<u64> {
        let gap = self.oldest.saturating_sub(timebase);

        (gap.saturating_mul(self.steps as u64).saturating_sub(1))
            .checked_div(self.newest.saturating_sub(self.oldest))
    }

    /// Returns how many records were lost after `timebase`, in a buffer of `slots`. Less whole
    /// laps, that is one of `remainders`, if there are any.
    pub(crate) fn lost_since(self, timebase: u64, slots: usize, remainders: &[usize]) -> u64 {
        let (slots, estimate) = (slots as u64, self.preceding(timebase).unwrap_or(0));
        let with_laps = |&remainder: &usize| {
            let beyond = (estimate.saturating_add(slots / 2)).saturating_sub(remainder as u64);
            let in_laps = beyond.saturating_sub(beyond.checked_rem(slots).unwrap_or(0));

            in_laps.saturating_add(remainder as u64)
        };

        (remainders.iter().map(with_laps))
            .min_by_key(|lost| lost.abs_diff(estimate))
            .unwrap_or(estimate)
    }
}
