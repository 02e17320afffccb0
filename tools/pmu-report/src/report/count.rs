// SPDX-License-Identifier: GPL-2.0

//! Counts of samples, each of which stands for its period.

use std::iter::Sum;
use std::ops::AddAssign;

use anyhow::{Context, Result};

use super::observation::Outcome;

/// Some samples, and the sum of their periods. A sample whose period is unknown has 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub(crate) samples: u64,
    pub(crate) period: u64,
    /// The sum of the squares of the periods, which tells the sampling error.
    pub(super) squares: f64,
}

impl Count {
    pub(super) fn one(period: u64) -> Self {
        Self {
            samples: 1,
            period,
            squares: (period as f64).powi(2),
        }
    }
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period += other.period;
        self.squares += other.squares;
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut sum = Self::default();
        counts.for_each(|count| sum += count);
        sum
    }
}

/// All the samples of an event. Its sums are checked, so that no part of them can overflow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Whole {
    pub(crate) count: Count,
    pub(crate) has_periods: bool,
    pub(crate) latency: u64,
}

impl Whole {
    /// Gives the count of this one sample.
    #[inline]
    pub(crate) fn add(&mut self, outcome: Outcome, period: Option<u64>) -> Result<Count> {
        let count = Count::one(period.unwrap_or(1));
        let latency = (count.period).saturating_mul(outcome.latency().unwrap_or(0).into());
        self.latency = add_periods(self.latency, latency)?;
        self.count.period = add_periods(self.count.period, count.period)?;
        self.count.samples += 1;
        self.has_periods |= period.is_some();
        Ok(count)
    }
}

/// pprof, and the changes of `diff`, need a bit for the sign.
#[inline]
pub(crate) fn add_periods(sum: u64, more: u64) -> Result<u64> {
    Some(sum.saturating_add(more))
        .filter(|&sum| sum <= i64::MAX as u64)
        .context("the periods of an event add up to more than the limit of 63 bits")
}
