// SPDX-License-Identifier: GPL-2.0

//! Fitting a sampling period to what a counter can be programmed with.

/// The shortest and longest interval that a counter can run for.
#[derive(Clone, Copy, Debug)]
pub struct PeriodLimits {
    /// The shortest interval.
    pub min: u32,
    /// The longest interval, below 2^63.
    pub max: u64,
}

/// The next stretch that a counter should run for.
///
/// # Examples
///
/// ```
/// use kernel::perf::{Driver, Event, Interval, PeriodLimits};
///
/// /// Returns what to load a counter with that counts up and interrupts at 0.
/// fn reload<T: Driver>(event: &Event<T>, limits: &PeriodLimits) -> u64 {
///     let Interval { length, .. } = event.next_interval(limits);
///
///     length.wrapping_neg()
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// The count to program, which is within the limits.
    pub length: u64,
    /// If a period has just ended, so that a sample is due: the length of that period.
    pub ended: Option<u64>,
}

// A count that hardware got wrong may be anything, so the arithmetic here wraps or saturates.
impl PeriodLimits {
    /// Returns what is left to count if a new `period` begins now, or [`None`] while `left` is
    /// still worth programming.
    #[inline]
    pub(super) fn renew(&self, left: i64, period: u64) -> Option<i64> {
        if left >= i64::from(self.min) {
            return None;
        }

        // An overshoot shortens the next period, unless it would use all of that up.
        let carried = left.wrapping_add_unsigned(period);
        Some(if carried > 0 { carried } else { period as i64 })
    }

    /// Returns how much of `left` to count next.
    ///
    /// Of a period that takes several intervals, the odd one comes last but one. A short interval
    /// at the very end would tend to sample the interrupt handler.
    #[inline]
    pub(super) fn fit(&self, left: u64) -> u64 {
        if (self.min.into()..=self.max).contains(&left) {
            return left;
        }

        let odd = left.saturating_sub(self.max);
        odd.min(self.max).max(self.min.into())
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[macros::kunit_tests(rust_perf_period)]
mod tests {
    use super::*;

    const LIMITS: PeriodLimits = PeriodLimits { min: 16, max: 1000 };

    #[test]
    fn period_ends_when_the_rest_cannot_be_programmed() {
        assert_eq!(LIMITS.renew(16, 500), None);
        assert_eq!(LIMITS.renew(15, 500), Some(515));
        assert_eq!(LIMITS.renew(0, 500), Some(500));
    }

    #[test]
    fn overshoot_carries_over_for_less_than_a_period() {
        assert_eq!(LIMITS.renew(-499, 500), Some(1));
        assert_eq!(LIMITS.renew(-500, 500), Some(500));
        assert_eq!(LIMITS.renew(i64::MIN, 500), Some(500));
    }

    #[test]
    fn long_period_ends_on_a_full_interval() {
        assert_eq!(LIMITS.fit(2300), 1000);
        assert_eq!(LIMITS.fit(1300), 300);
        assert_eq!(LIMITS.fit(1000), 1000);
    }

    #[test]
    fn intervals_stay_within_the_limits() {
        for left in (0..4000).chain([u64::MAX]) {
            assert!((16..=1000).contains(&LIMITS.fit(left)));
        }
    }
}
