// SPDX-License-Identifier: GPL-2.0

//! Adds samples up to the figures of a row. All but the plain counts are weighted by period.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::count::{Count, Whole};
use super::noise::Moments;
use super::observation::{Kind, Outcome};
use crate::hazard::labels::{Aspect, Label};
use crate::output::percent;

const SAMPLES: &str = "samples";
pub(crate) const PERIOD: &str = "period";
pub(crate) const LATENCY_TOTAL: &str = "latency_total";
const BATCH: usize = 32;

pub(crate) struct Figure {
    pub(crate) key: &'static str,
    /// `null` if no sample gave it.
    pub(crate) value: Value,
    /// The samples behind a share or an average. The other figures are sums.
    pub(crate) basis: Option<u64>,
}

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

    pub(crate) fn merge(&mut self, other: &Self) {
        other
            .outcomes()
            .for_each(|(outcome, count)| self.add(outcome, count));
    }

    /// One may come several times.
    fn outcomes(&self) -> impl Iterator<Item = (Outcome, Count)> + '_ {
        let counted = self
            .counted
            .iter()
            .map(|(&outcome, &count)| (outcome, count));
        counted.chain(
            self.recent
                .iter()
                .map(|&(outcome, period)| (outcome, Count::one(period))),
        )
    }

    fn count(&self, is_wanted: impl Fn(Outcome) -> bool) -> Count {
        let wanted = self.outcomes().filter(|&(outcome, _)| is_wanted(outcome));
        wanted.map(|(_, count)| count).sum()
    }

    fn count_of(&self, aspect: Aspect, label: &Label) -> Count {
        self.count(|outcome| {
            outcome
                .value(aspect)
                .is_some_and(|value| value.code == label.code)
        })
    }

    /// Latencies and their counts, the shortest first. One may come several times.
    pub(crate) fn latencies(&self) -> Vec<(u32, Count)> {
        let timed = self
            .outcomes()
            .filter_map(|(o, count)| Some((o.latency()?, count)));
        let mut timed: Vec<_> = timed.collect();
        timed.sort_unstable_by_key(|&(cycles, _)| cycles);
        timed
    }

    /// The cycles of all that were timed.
    pub(crate) fn wait(&self) -> u64 {
        let waits = self
            .outcomes()
            .map(|(o, count)| count.period * u64::from(o.latency().unwrap_or(0)));
        waits.sum()
    }

    /// What the figure `key` is the sum or the mean of. A percentile is neither.
    pub(crate) fn moments(&self, key: &str, kind: Kind) -> Option<Moments> {
        let key = key.strip_prefix("estimated_").unwrap_or(key);
        let mut measures = kind.measures().iter();
        let measure =
            measures.position(|measure| measure.count == key || measure.percent == Some(key));
        let value = |outcome: Outcome| match (key, measure) {
            (SAMPLES | PERIOD | "percent" | "period_percent", _) => Some(1),
            (LATENCY_TOTAL | "latency_mean", _) => outcome.latency(),
            (_, Some(index)) => outcome.of_measure(index).map(u32::from),
            _ => {
                let mut labels = [Aspect::Hazard, Aspect::Stall]
                    .into_iter()
                    .filter_map(|a| outcome.value(a));
                (kind == Kind::Hazard).then(|| labels.any(|label| label.name == key).into())
            }
        };
        let mut moments = Moments::default();
        for (outcome, mut count) in self.outcomes() {
            if key == SAMPLES {
                (count.period, count.squares) = (count.samples, count.samples as f64);
            }
            value(outcome)
                .into_iter()
                .for_each(|value| moments.add(count, value.into()));
        }
        (key != "latency_p90").then_some(moments)
    }

    /// The values that `aspect` took, the commonest first.
    pub(crate) fn values(&self, aspect: Aspect) -> Vec<(&'static Label, Count)> {
        let counts = (aspect.labels().iter()).map(|label| (label, self.count_of(aspect, label)));
        let mut counts: Vec<_> = counts.filter(|(_, count)| count.samples != 0).collect();
        counts.sort_by_key(|(_, count)| Reverse(count.period));
        counts
    }

    /// The same keys for every tally of a kind.
    pub(crate) fn figures(&self, kind: Kind, whole: Whole) -> Vec<Figure> {
        let sum = |key, value: Option<u64>| Figure {
            key,
            value: value.into(),
            basis: None,
        };
        let ratio = |key, value: Value, basis: Count| Figure {
            key,
            value,
            basis: Some(basis.samples),
        };
        let estimate = |key, value: Option<u64>| sum(key, value.filter(|_| whole.has_periods));
        let known_of = |index| self.count(|outcome| outcome.of_measure(index).is_some());

        let share = percent(self.total.period, whole.count.period);
        let mut figures = vec![
            sum(SAMPLES, Some(self.total.samples)),
            ratio("percent", share.into(), whole.count),
            estimate(PERIOD, Some(self.total.period)),
            ratio(
                "period_percent",
                share.filter(|_| whole.has_periods).into(),
                whole.count,
            ),
        ];
        for (index, measure) in kind.measures().iter().enumerate() {
            let known = known_of(index);
            let happened = self.count(|outcome| outcome.of_measure(index) == Some(true));
            let if_known = |value| (known.samples != 0).then_some(value);
            let share = percent(happened.period, known.period);
            figures.push(sum(measure.count, if_known(happened.samples)));
            figures.extend(measure.percent.map(|key| ratio(key, share.into(), known)));
            figures.push(estimate(measure.estimate, if_known(happened.period)));
        }

        if matches!(kind, Kind::Op | Kind::Fetch) {
            let counts = self.latencies();
            let timed: Count = counts.iter().map(|&(_, count)| count).sum();
            let total = counts
                .iter()
                .map(|&(cycles, count)| count.period * u64::from(cycles));
            let total = total.reduce(|sum, cycles| sum + cycles);
            let mean = (total.filter(|_| timed.period != 0))
                .map(|total| (total as f64 * 100.0 / timed.period as f64).round() / 100.0);

            // The nearest rank: the least latency that 90% of the weight does not exceed.
            let mut above = timed.period;
            let p90 = counts.iter().find(|(_, count)| {
                above -= count.period;
                timed.period != 0 && above <= timed.period / 10
            });
            figures.extend([
                ratio("latency_mean", mean.into(), timed),
                ratio("latency_p90", p90.map(|&(cycles, _)| cycles).into(), timed),
                sum(LATENCY_TOTAL, total),
                estimate("estimated_latency_total", total),
            ]);
        }
        if kind == Kind::Hazard {
            for (index, aspect) in [Aspect::Hazard, Aspect::Stall].into_iter().enumerate() {
                let is_known = known_of(index).samples != 0;
                for label in aspect.labels().iter().filter(|label| label.cure.is_some()) {
                    let count = is_known.then(|| self.count_of(aspect, label));
                    figures.push(sum(label.name, count.map(|count| count.samples)));
                    figures.push(estimate(label.estimate, count.map(|count| count.period)));
                }
            }
        }
        figures
    }

    pub(crate) fn figure(&self, key: &str, kind: Kind, whole: Whole) -> Option<Figure> {
        (self.figures(kind, whole).into_iter()).find(|figure| figure.key == key)
    }
}

/// The keys of the figures of these kinds, each once.
pub(crate) fn figure_keys(kinds: &[Kind]) -> Vec<&'static str> {
    let mut keys = Vec::new();
    for &kind in kinds {
        for Figure { key, .. } in Tally::default().figures(kind, Whole::default()) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }
    keys
}

/// The figure that is compared where the user asks for `key`: of a count, its estimate.
pub(crate) fn weighted_key(key: &str, kind: Kind, has_periods: bool) -> &str {
    match (key, has_periods) {
        (PERIOD, false) => SAMPLES,
        (LATENCY_TOTAL, _) | (_, false) => key,
        _ => {
            let mut keys = figure_keys(&[kind]).into_iter();
            keys.find(|twin| twin.strip_prefix("estimated_") == Some(key))
                .unwrap_or(key)
        }
    }
}
