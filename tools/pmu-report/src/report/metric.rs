// SPDX-License-Identifier: GPL-2.0

//! The table of metrics. It drives JSON, CSV, tables, `--sort`, `diff` and pprof.
//!
//! A metric is a statistic of some quantity that samples have: `l1_miss_percent` is the
//! [`Statistic::Rate`] of the flag [`Flag::L1Miss`]. Its key only names it in options and output.

use std::sync::LazyLock;

use indexmap::IndexSet;
use serde_json::Value;

use super::noise::Moments;
use super::observation::{Flag, Kind, Outcome};
use super::tally::Tally;
use super::totals::{Count, Whole};
use crate::hazard::labels::Aspect;
use crate::output::{figure_cell, percent};

/// A number that each sample has, unless the sample does not say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantity {
    /// Always 1.
    Sample,
    Flag(Flag),
    /// Whether the hazard or the stall that the flag tells of has the label with this code.
    Label(Flag, Aspect, u8),
    Latency,
    ContendedLatency,
}

/// All but the first are weighted by period.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Statistic {
    Count,
    Total,
    /// The total, if the periods were recorded.
    Estimate,
    /// The row's percentage of the event.
    Share,
    /// The share, if the periods were recorded.
    PeriodShare,
    /// The mean of a flag, as a percentage.
    Rate,
    Mean,
    P90,
}

/// Which tables have a column for a metric, and its heading there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    None,
    Wide(&'static str),
    Always(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Metric {
    pub(crate) key: &'static str,
    pub(super) quantity: Quantity,
    pub(super) statistic: Statistic,
    pub(super) column: Column,
}

pub(crate) use table::*;

#[rustfmt::skip]
mod table {
    use super::{Column::{self, *}, Flag::{self, *}, Metric, Quantity as Q, Statistic::{self, *}};

    pub(super) const fn metric(key: &'static str, quantity: Q, statistic: Statistic, column: Column) -> Metric {
        Metric { key, quantity, statistic, column }
    }

    pub(crate) const SAMPLES: Metric = metric("samples", Q::Sample, Count, Always("Samples"));
    pub(crate) const SHARE: Metric = metric("percent", Q::Sample, Share, Always("Share"));
    pub(crate) const PERIOD: Metric = metric("period", Q::Sample, Estimate, None);
    pub(crate) const PERIOD_SHARE: Metric = metric("period_percent", Q::Sample, PeriodShare, None);
    pub(crate) const MEAN: Metric = metric("latency_mean", Q::Latency, Mean, Always("Mean"));
    pub(crate) const LATENCY_P90: Metric = metric("latency_p90", Q::Latency, P90, Wide("P90"));
    pub(crate) const LATENCY_TOTAL: Metric = metric("latency_total", Q::Latency, Total, None);
    pub(crate) const LATENCY_ESTIMATE: Metric = metric("estimated_latency_total", Q::Latency, Estimate, None);
    pub(crate) const CONTENDED_LATENCY: Metric = metric("contended_latency", Q::ContendedLatency, Total, Wide("Waited"));

    /// Only rows by cache line have these.
    pub(crate) const CONTENTION: [Metric; 3] = [
        metric("contended", Q::Flag(Contended), Count, Always("Contended")),
        metric("estimated_contended", Q::Flag(Contended), Estimate, None),
        CONTENDED_LATENCY,
    ];

    /// The flags of each kind, each with the key of its count and, if it has one, of its rate. The
    /// column is that of the rate, or else of the count.
    pub(super) const FLAGS: [&[(Flag, &str, &str, Column)]; 4] = [
        &[
            (Load, "loads", "", Wide("Loads")),
            (Store, "stores", "", Wide("Stores")),
            (L1Miss, "l1_misses", "l1_miss_percent", Always("L1")),
            (L2Miss, "l2_misses", "l2_miss_percent", Wide("L2")),
            (L3Miss, "l3_misses", "l3_miss_percent", Always("L3")),
            (L1TlbMiss, "l1_tlb_misses", "l1_tlb_miss_percent", Wide("TLB1")),
            (L2TlbMiss, "l2_tlb_misses", "l2_tlb_miss_percent", Wide("TLB2")),
            (Branch, "branches", "", Wide("Branches")),
            (Mispredict, "mispredicts", "mispredict_percent", Always("Mispred")),
            (FusedBranch, "fused_branches", "", None),
            (SoftwarePrefetch, "software_prefetches", "", None),
        ],
        &[
            (OpCacheMiss, "op_cache_misses", "op_cache_miss_percent", Wide("OpCache")),
            (L1Miss, "icache_misses", "icache_miss_percent", Always("ICache")),
            (L2Miss, "l2_misses", "l2_miss_percent", Wide("L2")),
            (L3Miss, "l3_misses", "l3_miss_percent", Always("L3")),
            (L1TlbMiss, "l1_tlb_misses", "l1_tlb_miss_percent", Wide("TLB1")),
            (L2TlbMiss, "l2_tlb_misses", "l2_tlb_miss_percent", Wide("TLB2")),
            (Abort, "aborts", "abort_percent", Wide("Aborted")),
        ],
        &[
            (Hazard, "hazards", "hazard_percent", Wide("Hazard")),
            (Stall, "stalls", "stall_percent", Wide("Stall")),
            (L1Miss, "icache_misses", "icache_miss_percent", Wide("ICache")),
        ],
        &[],
    ];
}

static METRICS: LazyLock<[Vec<Metric>; 4]> = LazyLock::new(|| Kind::ALL.map(list));

fn list(kind: Kind) -> Vec<Metric> {
    let mut metrics = vec![SAMPLES, SHARE, PERIOD, PERIOD_SHARE];
    let mut add = |quantity, count, rate: &'static str, column| {
        let estimate = format!("estimated_{count}").leak();
        if rate.is_empty() {
            metrics.push(metric(count, quantity, Statistic::Count, column));
        } else {
            metrics.push(metric(count, quantity, Statistic::Count, Column::None));
            metrics.push(metric(rate, quantity, Statistic::Rate, column));
        }
        metrics.push(metric(
            estimate,
            quantity,
            Statistic::Estimate,
            Column::None,
        ));
    };
    for &(flag, count, rate, column) in FLAGS[kind as usize] {
        add(Quantity::Flag(flag), count, rate, column);
    }
    if kind == Kind::Hazard {
        for (flag, aspect) in [(Flag::Hazard, Aspect::Hazard), (Flag::Stall, Aspect::Stall)] {
            for label in aspect.labels().iter().filter(|label| label.cure.is_some()) {
                let quantity = Quantity::Label(flag, aspect, label.code);
                add(quantity, label.name, "", Column::None);
            }
        }
    } else if kind != Kind::Plain {
        metrics.extend([MEAN, LATENCY_P90, LATENCY_TOTAL, LATENCY_ESTIMATE]);
    }
    metrics
}

pub(crate) struct Figure {
    /// `null` if no sample gave it.
    pub(crate) value: Value,
    /// The samples behind a share or an average. A sum has none.
    pub(super) basis: Option<u64>,
}

impl Quantity {
    /// Whether these samples can show only one of its outcomes, so that a rate would mean nothing.
    fn is_one_sided(self, tally: &Tally, whole: &Whole) -> bool {
        let is_no_load = |(outcome, _): (Outcome, _)| outcome.flag(Flag::Load) == Some(false);
        match self {
            // A store that missed L2 does not say where it was served.
            Self::Flag(Flag::L3Miss) if tally.outcomes().all(is_no_load) => true,
            Self::Flag(Flag::L1Miss) => whole.filters.l1_miss || whole.filters.l3_miss,
            Self::Flag(Flag::L2Miss | Flag::L3Miss) => whole.filters.l3_miss,
            Self::Flag(Flag::L1TlbMiss) => whole.filters.tlb_miss,
            Self::Flag(Flag::Mispredict) => whole.filters.mispredict,
            _ => false,
        }
    }

    #[inline]
    fn of(self, outcome: Outcome) -> Option<u32> {
        match self {
            Self::Sample => Some(1),
            Self::Flag(flag) => outcome.flag(flag).map(u32::from),
            Self::Label(flag, aspect, code) => {
                (outcome.flag(flag)).map(|_| (outcome.code(aspect) == code).into())
            }
            Self::Latency => outcome.latency(),
            Self::ContendedLatency => (outcome.flag(Flag::Contended))
                .map(|is_contended| outcome.latency().filter(|_| is_contended).unwrap_or(0)),
        }
    }
}

impl Metric {
    /// Those that every row of this kind has.
    pub(crate) fn all(kind: Kind) -> &'static [Self] {
        &METRICS[kind as usize]
    }

    /// The keys of these kinds, each once.
    pub(crate) fn keys(kinds: &[Kind]) -> IndexSet<&'static str> {
        let metrics = kinds.iter().flat_map(|&kind| Self::all(kind));
        metrics.map(|metric| metric.key).collect()
    }

    /// What is compared where the user names `key`. A count gives way to its estimate, because
    /// samples differ in their periods.
    pub(super) fn to_compare(key: &str, kind: Kind, has_periods: bool) -> Option<Self> {
        let mut all = Self::all(kind).iter().chain(&CONTENTION).copied();
        let named = all.clone().find(|metric| metric.key == key)?;
        match (named.statistic, has_periods) {
            (_, false) if named == PERIOD => Some(SAMPLES),
            (Statistic::Count, true) if named != SAMPLES => {
                all.find(|m| m.quantity == named.quantity && m.statistic == Statistic::Estimate)
            }
            _ => Some(named),
        }
    }

    /// Whether the figures of several rows can be added up.
    pub(crate) fn is_sum(self) -> bool {
        use Statistic::{Count, Estimate, Total};
        matches!(self.statistic, Count | Total | Estimate)
    }

    pub(crate) fn unit(self) -> &'static str {
        match self.quantity {
            Quantity::Latency | Quantity::ContendedLatency => "cycles",
            _ => "count",
        }
    }

    pub(crate) fn heading(self) -> &'static str {
        match self.column {
            Column::Wide(heading) | Column::Always(heading) => heading,
            Column::None => self.key,
        }
    }

    /// The figure of a row with this `tally`, in an event with this `whole`.
    pub(crate) fn figure(self, tally: &Tally, whole: &Whole) -> Figure {
        let (mut known, mut count, mut total) = (Count::default(), 0, 0);
        for (outcome, samples) in tally.outcomes() {
            if let Some(value) = self.quantity.of(outcome) {
                known += samples;
                count += samples.samples * u64::from(value != 0);
                total += samples.period * u64::from(value);
            }
        }
        let sum =
            |sum: u64| (known.samples != 0 || self.quantity == Quantity::Sample).then_some(sum);
        let value = match self.statistic {
            Statistic::Estimate | Statistic::PeriodShare if !whole.has_periods => Value::Null,
            Statistic::Count => sum(count).into(),
            Statistic::Total | Statistic::Estimate => sum(total).into(),
            Statistic::Share | Statistic::PeriodShare => {
                known = whole.count;
                percent(total, known.period).into()
            }
            _ if known.period == 0 || self.quantity.is_one_sided(tally, whole) => Value::Null,
            Statistic::Rate => percent(total, known.period).into(),
            Statistic::Mean => {
                ((total as f64 * 100.0 / known.period as f64).round() / 100.0).into()
            }
            // The nearest rank: the least latency that 90% of the weight does not exceed.
            Statistic::P90 => {
                let mut above = known.period;
                let found = tally.latencies().into_iter().find(|(_, count)| {
                    above -= count.period;
                    above <= known.period / 10
                });
                found.map(|(cycles, _)| cycles).into()
            }
        };
        let basis = (!self.is_sum()).then_some(known.samples);
        Figure { value, basis }
    }

    /// What tells the sampling error of the figure. A percentile has none.
    pub(super) fn moments(self, tally: &Tally) -> Option<Moments> {
        let mut moments = Moments::default();
        for (outcome, mut count) in tally.outcomes() {
            if self == SAMPLES {
                (count.period, count.squares) = (count.samples, count.samples as f64);
            }
            if let Some(value) = self.quantity.of(outcome) {
                moments.add(count, value.into());
            }
        }
        (self.statistic != Statistic::P90).then_some(moments)
    }

    /// One of its figures, for a table.
    pub(crate) fn cell(self, value: &Value) -> String {
        match (self.statistic, value.as_f64()) {
            (Statistic::Share | Statistic::PeriodShare, Some(share)) => format!("{share:.2}%"),
            (Statistic::Rate, Some(rate)) => format!("{rate:.1}%"),
            _ => figure_cell(value),
        }
    }
}
