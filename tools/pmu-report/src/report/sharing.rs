// SPDX-License-Identifier: GPL-2.0

//! Which threads load and store where in a cache line or a page.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::by::CACHE_LINE_SIZE;
use super::Seen;
use crate::output::{to_object, Hex, Object};
use crate::recording::Header;
use crate::symbols::{Location, Symbolizer};

/// A block is described by this many parts, so that each has a bit in a word.
const PARTS: u64 = 64;
/// The most uses that one block lists. Further samples still count towards its figures.
const USES_LIMIT: usize = 4096;

/// What one thread did at one offset.
struct Use {
    loads: u64,
    stores: u64,
    /// The parts that it touched.
    parts: u64,
    cpus: Vec<u32>,
    data: Location,
    /// Of the first sample, or the first store.
    code: Location,
}

/// The uses of a block, by offset and thread.
#[derive(Default)]
pub(super) struct Sharing(FxHashMap<(u16, Option<i32>), Use>);

/// The loads and stores of threads in a cache line that another thread stores to.
#[derive(Default)]
pub(super) struct Contention {
    pub(super) accesses: u64,
    /// Those that touched the very bytes which the other stored.
    overlapping: u64,
}

impl Sharing {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(never)]
    pub(super) fn add(&mut self, seen: &Seen, block_size: u64) -> Option<()> {
        let access = seen.observation.access?;
        let (part_size, offset) = (block_size / PARTS, access.address?.0 % block_size);
        let key = ((offset - offset % part_size) as u16, seen.sample.tid);
        if !self.0.contains_key(&key) && self.0.len() < USES_LIMIT {
            let new = Use {
                loads: 0,
                stores: 0,
                parts: 0,
                cpus: Vec::new(),
                data: seen.data()?,
                code: seen.location,
            };
            self.0.insert(key, new);
        }

        let used = self.0.get_mut(&key)?;
        if access.store && used.stores == 0 {
            used.code = seen.location;
        }
        used.loads += u64::from(access.load);
        used.stores += u64::from(access.store);
        let parts = u64::from(access.width.unwrap_or(1))
            .div_ceil(part_size)
            .min(PARTS);
        used.parts |= u64::MAX >> (PARTS - parts) << (offset / part_size);
        let cpu = seen.sample.cpu?;
        let place = used.cpus.binary_search(&cpu).err()?;
        used.cpus.insert(place, cpu);
        Some(())
    }

    /// The variable or the mapping at the offset with the most samples.
    pub(super) fn main_data(&self) -> Location {
        let busiest =
            (self.0.iter()).max_by_key(|&(key, used)| (used.loads + used.stores, Reverse(key)));
        busiest.map_or_else(Location::default, |(_, used)| used.data)
    }

    fn cpus(&self) -> BTreeSet<u32> {
        self.0
            .values()
            .flat_map(|used| used.cpus.iter().copied())
            .collect()
    }

    pub(super) fn contention(&self) -> Contention {
        let mut contention = Contention::default();
        // Threads that take turns on one CPU also share its cache.
        if self.cpus().len() == 1 {
            return contention;
        }
        let mut stored_by = FxHashMap::<_, u64>::default();
        for (&(_, thread), used) in self.0.iter().filter(|(_, used)| used.stores > 0) {
            *stored_by.entry(thread).or_default() |= used.parts;
        }
        let (by_any, by_several) = (stored_by.values()).fold((0, 0), |(any, several), parts| {
            (any | parts, several | any & parts)
        });

        for (&(_, thread), used) in &self.0 {
            let by_others = by_any & !stored_by.get(&thread).unwrap_or(&0) | by_several;
            let accesses = used.loads + used.stores;
            contention.accesses += if by_others != 0 { accesses } else { 0 };
            contention.overlapping += if by_others & used.parts != 0 {
                accesses
            } else {
                0
            };
        }
        contention
    }

    pub(super) fn describe(
        &self,
        block_size: u64,
        header: &Header,
        symbols: &Symbolizer,
    ) -> Object {
        let mut uses: Vec<_> = self.0.iter().collect();
        uses.sort_unstable_by_key(|&(key, _)| key);
        let accesses = uses.iter().map(|&(&(offset, thread), used)| {
            let line = symbols.line(header, used.code);
            json!({
                "offset": Hex(offset.into()),
                "tid": thread,
                "cpus": (!used.cpus.is_empty()).then_some(&used.cpus),
                "loads": used.loads,
                "stores": used.stores,
                "data": symbols.data_name(used.data),
                "function": symbols.function_name(used.code),
                "file": line.map(|line| line.file),
                "line": line.and_then(|line| line.number),
            })
        });

        let contention = (block_size == CACHE_LINE_SIZE).then(|| self.contention());
        let sharing = contention.as_ref().and_then(|c| match c.accesses {
            0 => None,
            all if c.overlapping * 2 < all => Some("false_sharing"),
            _ => Some("true_sharing"),
        });
        to_object(json!({
            "threads": self.0.keys().filter_map(|key| key.1).collect::<BTreeSet<_>>(),
            "cpus": Some(self.cpus()).filter(|cpus| !cpus.is_empty()),
            "contended": contention.map(|contention| contention.accesses),
            "sharing": sharing,
            "accesses": accesses.collect::<Vec<_>>(),
        }))
    }
}
