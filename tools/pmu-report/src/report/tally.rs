// SPDX-License-Identifier: GPL-2.0

//! The samples of a row, counted by their outcome. Every figure of the row follows from this.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::observation::Outcome;
use super::totals::Count;
use crate::hazard::labels::{Aspect, Label};

const BATCH: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub(crate) total: Count,
    /// Each latency is an outcome of its own, which keeps the figures exact.
    counted: FxHashMap<Outcome, Count>,
    /// The outcomes and periods of samples that are not `counted` yet. Looking each up as it comes
    /// would miss the cache.
    recent: Vec<(Outcome, u64)>,
}

impl Tally {
    #[inline(always)]
    pub(crate) fn add(&mut self, outcome: Outcome, count: Count) {
        self.total += count;
        if count.samples != 1 {
            *self.counted.entry(outcome).or_default() += count;
            return;
        }
        self.recent.push((outcome, count.period));
        if self.recent.len() == BATCH {
            for (outcome, period) in self.recent.drain(..) {
                *self.counted.entry(outcome).or_default() += Count::one(period);
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        (other.outcomes()).for_each(|(outcome, count)| self.add(outcome, count));
    }

    /// One may come several times.
    pub(super) fn outcomes(&self) -> impl Iterator<Item = (Outcome, Count)> + '_ {
        let counted = self.counted.iter().map(|(&o, &count)| (o, count));
        counted.chain(self.recent.iter().map(|&(o, p)| (o, Count::one(p))))
    }

    /// Latencies and their counts, the shortest first. One may come several times.
    pub(crate) fn latencies(&self) -> Vec<(u32, Count)> {
        let timed = |(outcome, count): (Outcome, _)| Some((outcome.latency()?, count));
        let mut timed = Vec::from_iter(self.outcomes().filter_map(timed));
        timed.sort_unstable_by_key(|&(cycles, _)| cycles);
        timed
    }

    /// The cycles of all that were timed.
    pub(crate) fn wait(&self) -> u64 {
        let wait = |(o, count): (Outcome, Count)| Some(count.period * u64::from(o.latency()?));
        self.outcomes().filter_map(wait).sum()
    }

    /// The values that `aspect` took, the commonest first.
    pub(crate) fn values(&self, aspect: Aspect) -> Vec<(&'static Label, Count)> {
        let mut by_code = [Count::default(); Label::CODES];
        for (outcome, count) in self.outcomes() {
            by_code[usize::from(outcome.code(aspect))] += count;
        }
        let count = |label: &'static Label| (label, by_code[usize::from(label.code)]);
        let mut counts = Vec::from_iter(aspect.labels().iter().map(count));
        counts.retain(|(_, count)| count.samples != 0);
        counts.sort_by_key(|(_, count)| Reverse(count.period));
        counts
    }
}
