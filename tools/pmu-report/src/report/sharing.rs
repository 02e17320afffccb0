// SPDX-License-Identifier: GPL-2.0

//! What it cost that threads share a cache line, and whether they need to.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::Count;
use crate::output::{to_object, Object};

/// One access to the line.
pub(super) struct Use {
    pub(super) tid: Option<i32>,
    pub(super) cpu: Option<u32>,
    /// From [`Use::bytes`].
    pub(super) bytes: u128,
    pub(super) store: bool,
    /// Whether the line came from another core's cache. `None` for a miss that does not say.
    pub(super) other_core: Option<bool>,
    pub(super) is_from_l3: bool,
    pub(super) period: u64,
    pub(super) latency: u32,
}

impl Use {
    /// A bit for each byte that was touched, or for several in a line longer than 128.
    pub(super) fn bytes(address: u64, width: u32, line_size: u64) -> u128 {
        let (step, first) = (line_size.div_ceil(128), address % line_size);
        let last = (first + u64::from(width) - 1).min(line_size - 1);
        u128::MAX << (first / step) & u128::MAX >> (127 - last / step)
    }

    /// Each CPU has an idle thread, and all have the number 0.
    fn thread(&self) -> (Option<i32>, Option<u32>) {
        (self.tid, self.cpu.filter(|_| self.tid == Some(0)))
    }
}

/// The bytes that each thread touched in some way.
#[derive(Default)]
struct Footprints<T> {
    by_thread: FxHashMap<T, u128>,
    by_any: u128,
    by_several: u128,
}

impl<T: Hash + Eq> Footprints<T> {
    fn add(&mut self, thread: T, bytes: u128) {
        let own = self.by_thread.entry(thread).or_default();
        self.by_several |= bytes & !*own & self.by_any;
        self.by_any |= bytes;
        *own |= bytes;
    }

    fn of_others(&self, thread: &T) -> u128 {
        self.by_any & !self.by_thread.get(thread).unwrap_or(&0) | self.by_several
    }
}

#[derive(Default)]
pub(super) struct Contention {
    /// The accesses that had to get the line from another core.
    pub(super) count: Count,
    /// The cycles that the loads among them waited, weighted.
    pub(super) latency: u64,
    /// The periods of those whose bytes another thread needs, and of those that only lie beside such.
    needed: u64,
    needless: u64,
}

impl Contention {
    pub(super) fn of(uses: impl Iterator<Item = Use> + Clone, lacks_stores: bool) -> Self {
        let mut contention = Self::default();
        let misses = uses.clone().filter(|used| used.other_core != Some(false));
        let Some(first) = misses.clone().next() else {
            return contention;
        };

        let (mut touched, mut stored) = (Footprints::default(), Footprints::default());
        // Threads that take turns on one CPU also share its cache.
        if first.cpu.is_none() || uses.clone().any(|used| used.cpu != first.cpu) {
            for used in uses {
                touched.add(used.thread(), used.bytes);
                stored.add(used.thread(), if used.store { used.bytes } else { 0 });
            }
        }
        let changes_hands = misses.clone().any(|miss| miss.other_core == Some(true));

        for miss in misses {
            let [touched, stored] = [&touched, &stored].map(|set| set.of_others(&miss.thread()));
            let is_suspect = changes_hands || lacks_stores && miss.is_from_l3;
            if !miss
                .other_core
                .unwrap_or(stored != 0 || touched != 0 && is_suspect)
            {
                continue;
            }
            contention.count += Count::one(miss.period);
            contention.latency += miss.period * u64::from(miss.latency);
            // A store is in the way of any access, and a load only of a store.
            match if miss.store { touched } else { stored } {
                0 => {}
                theirs if theirs & miss.bytes != 0 => contention.needed += miss.period,
                _ => contention.needless += miss.period,
            }
        }
        contention
    }

    pub(super) fn is_false_sharing(&self) -> bool {
        self.needless > self.needed
    }

    pub(super) fn describe(&self, has_periods: bool) -> Object {
        let sharing = match self.is_false_sharing() {
            true => Some("false_sharing"),
            false => (self.needed != 0).then_some("true_sharing"),
        };
        to_object(json!({
            "contended": self.count.samples,
            "estimated_contended": has_periods.then_some(self.count.period),
            "contended_latency": self.latency,
            "sharing": sharing,
        }))
    }
}
