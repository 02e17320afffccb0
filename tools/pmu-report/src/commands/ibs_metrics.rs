// SPDX-License-Identifier: GPL-2.0

//! The figures of an `ibs` row.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::ibs::{Fetch, Op};
use crate::output::{percent, to_object, Object};

/// How often something happened, among the samples that say whether it did.
#[derive(Default)]
struct Rate {
    happened: u64,
    known: u64,
}

impl Rate {
    fn add(&mut self, outcome: Option<bool>) {
        self.known += u64::from(outcome.is_some());
        self.happened += u64::from(outcome == Some(true));
    }

    fn report(&self, count_key: &str, percent_key: &str, row: &mut Object) {
        let count = (self.known != 0).then_some(self.happened);
        row.insert(count_key.into(), count.into());
        row.insert(
            percent_key.into(),
            percent(self.happened, self.known).into(),
        );
    }
}

/// A count for each latency seen. The hardware's 16 bits bound its size, and keep it exact.
#[derive(Default)]
struct Latencies(FxHashMap<u16, u64>);

#[derive(Serialize)]
struct LatencyFigures {
    latency_mean: Option<f64>,
    latency_p90: Option<u16>,
}

impl Latencies {
    fn add(&mut self, cycles: Option<u16>) {
        if let Some(cycles) = cycles {
            *self.0.entry(cycles).or_default() += 1;
        }
    }

    fn report(&self, row: &mut Object) {
        let mut counts: Vec<_> = self.0.iter().map(|(&c, &n)| (c, n)).collect();
        counts.sort_unstable();
        let samples: u64 = self.0.values().sum();
        let cycles: f64 = counts.iter().map(|&(c, n)| f64::from(c) * n as f64).sum();

        // The nearest rank: the least latency that 90% of the samples do not exceed.
        let mut seen = 0;
        let p90 = counts.iter().find(|(_, count)| {
            seen += count;
            seen * 10 >= samples * 9
        });
        row.extend(to_object(LatencyFigures {
            latency_mean: p90.map(|_| (cycles * 100.0 / samples as f64).round() / 100.0),
            latency_p90: p90.map(|&(cycles, _)| cycles),
        }));
    }
}

/// A tally of one kind of IBS sample.
pub(super) trait Metrics: Default {
    const KIND: &'static str;
    /// The keys that a table shows, with their headings.
    const COLUMNS: &'static [(&'static str, &'static str)];
    const LEGEND: &'static str;

    /// Adds every figure to `row`, as `null` if no sample gave it.
    fn report(&self, row: &mut Object);
}

/// What both kinds of sample say about the way to memory.
#[derive(Default)]
struct MemoryMetrics {
    l2: Rate,
    l3: Rate,
    l1_tlb: Rate,
    l2_tlb: Rate,
    latencies: Latencies,
}

impl MemoryMetrics {
    fn report(&self, row: &mut Object) {
        self.l2.report("l2_misses", "l2_miss_percent", row);
        self.l3.report("l3_misses", "l3_miss_percent", row);
        self.l1_tlb
            .report("l1_tlb_misses", "l1_tlb_miss_percent", row);
        self.l2_tlb
            .report("l2_tlb_misses", "l2_tlb_miss_percent", row);
        self.latencies.report(row);
    }
}

#[derive(Default)]
pub(super) struct OpMetrics {
    loads: u64,
    stores: u64,
    l1: Rate,
    memory: MemoryMetrics,
    mispredicts: Rate,
}

impl OpMetrics {
    pub(super) fn add(&mut self, op: &Op) {
        self.mispredicts.add(op.mispredicted);
        // A prefetch is meant to miss, so it would only blur the rates.
        if !(op.load || op.store) {
            return;
        }
        self.loads += u64::from(op.load);
        self.stores += u64::from(op.store);
        self.l1.add(op.l1_miss);
        // What hits in the first level never reaches the second.
        let missed_both = |l1: Option<bool>, l2: Option<bool>| Some(l1? & l2?);
        self.memory.l2.add(missed_both(op.l1_miss, op.l2_miss));
        self.memory.l3.add(op.l3_miss);
        self.memory.l1_tlb.add(op.l1_tlb_miss);
        self.memory
            .l2_tlb
            .add(missed_both(op.l1_tlb_miss, op.l2_tlb_miss));
        self.memory.latencies.add(op.miss_latency);
    }
}

impl Metrics for OpMetrics {
    const KIND: &'static str = "op";
    const COLUMNS: &'static [(&'static str, &'static str)] = &[
        ("loads", "Loads"),
        ("stores", "Stores"),
        ("l1_miss_percent", "L1"),
        ("l2_miss_percent", "L2"),
        ("l3_miss_percent", "L3"),
        ("l1_tlb_miss_percent", "TLB1"),
        ("l2_tlb_miss_percent", "TLB2"),
        ("latency_mean", "Mean"),
        ("latency_p90", "P90"),
        ("branches", "Branches"),
        ("mispredict_percent", "Mispred"),
    ];
    const LEGEND: &'static str = "L1 to TLB2: misses per load or store. \
        Mean, P90: cycles of a load that missed L1. -: not known.";

    fn report(&self, row: &mut Object) {
        row.insert("loads".into(), self.loads.into());
        row.insert("stores".into(), self.stores.into());
        self.l1.report("l1_misses", "l1_miss_percent", row);
        self.memory.report(row);
        row.insert("branches".into(), self.mispredicts.known.into());
        self.mispredicts
            .report("mispredicts", "mispredict_percent", row);
    }
}

#[derive(Default)]
pub(super) struct FetchMetrics {
    op_cache: Rate,
    icache: Rate,
    memory: MemoryMetrics,
    aborts: Rate,
}

impl FetchMetrics {
    pub(super) fn add(&mut self, fetch: &Fetch) {
        self.op_cache.add(fetch.op_cache_miss);
        self.icache.add(fetch.icache_miss);
        self.memory.l2.add(fetch.l2_miss);
        self.memory.l3.add(fetch.l3_miss);
        self.memory.l1_tlb.add(fetch.l1_tlb_miss);
        self.memory.l2_tlb.add(fetch.l2_tlb_miss);
        self.memory.latencies.add(fetch.latency);
        self.aborts.add(Some(!fetch.completed));
    }
}

impl Metrics for FetchMetrics {
    const KIND: &'static str = "fetch";
    const COLUMNS: &'static [(&'static str, &'static str)] = &[
        ("op_cache_miss_percent", "OpCache"),
        ("icache_miss_percent", "ICache"),
        ("l2_miss_percent", "L2"),
        ("l3_miss_percent", "L3"),
        ("l1_tlb_miss_percent", "TLB1"),
        ("l2_tlb_miss_percent", "TLB2"),
        ("abort_percent", "Aborted"),
        ("latency_mean", "Mean"),
        ("latency_p90", "P90"),
    ];
    const LEGEND: &'static str =
        "OpCache to TLB2: misses per fetch. Mean, P90: cycles that a fetch took. -: not known.";

    fn report(&self, row: &mut Object) {
        self.op_cache
            .report("op_cache_misses", "op_cache_miss_percent", row);
        self.icache
            .report("icache_misses", "icache_miss_percent", row);
        self.memory.report(row);
        self.aborts.report("aborts", "abort_percent", row);
    }
}

/// The keys of all figures, those of op samples first.
pub(super) fn keys() -> Vec<String> {
    let mut row = to_object(serde_json::json!({ "samples": 0, "percent": 0 }));
    OpMetrics::default().report(&mut row);
    FetchMetrics::default().report(&mut row);
    row.into_iter().map(|(key, _)| key).collect()
}
