// SPDX-License-Identifier: GPL-2.0

//! The rows by cache line and by page.
//!
//! A program can touch millions of these, most of them once. So each access is kept in a few bytes,
//! and a row is added up only when it is needed. That keeps every figure exact.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{json, Value};

use super::observation::Outcome;
use super::place::Place;
use super::sharing::{Contention, Use};
use super::{Count, Seen, Tally};
use crate::fields::Field;
use crate::memory::{Access, Source};
use crate::output::{to_object, Hex, Object};
use crate::recording::Header;
use crate::symbols::{is_kernel_address, Location, Symbolizer};

/// The most pairs of offset and thread that a row lists.
const LISTED_ACCESSES: usize = 4096;

/// A sampled load or store.
struct Touch {
    address: u64,
    period: u64,
    outcome: Outcome,
    actor: u32,
    site: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Actor {
    /// The process whose memory it touched, and its name then. The kernel's memory has neither.
    owner: (Option<i32>, Option<Rc<str>>),
    tid: Option<i32>,
    thread: Option<Rc<str>>,
    cpu: Option<u32>,
}

/// An instruction, and what it touched.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub(super) code: Location,
    pub(super) caller: Option<Location>,
    pub(super) data: Location,
    pub(super) field: Option<&'static Field>,
}

impl Spot {
    /// Code without a name counts as its library, whose addresses would only take memory.
    pub(super) fn of_code(seen: &Seen) -> Self {
        let code = match seen.location.symbol {
            Some(_) => seen.location,
            None => seen.symbols.whole_library(seen.location),
        };
        Self {
            code,
            ..Self::default()
        }
    }

    pub(super) fn of(seen: &Seen, with_field: bool) -> Self {
        let data = seen.data();
        Self {
            data: data.unwrap_or_default().whole_symbol(),
            field: with_field.then(|| seen.field_at(data)).flatten(),
            ..Self::of_code(seen)
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Site {
    spot: Spot,
    load: bool,
    store: bool,
    /// Whether it wrote, though it was recorded as a load.
    is_update: bool,
    width: u32,
    other_core: Option<bool>,
    source: Option<Source>,
}

#[derive(Default)]
pub(super) struct Blocks {
    touches: Vec<Touch>,
    actors: IndexSet<Actor, FxBuildHasher>,
    sites: IndexSet<Site, FxBuildHasher>,
    /// Where the touches of each row start, and where the last end.
    bounds: Vec<u32>,
    size: u64,
    /// Whether the event kept no stores.
    pub(super) lacks_stores: bool,
}

/// What one thread did at one offset.
#[derive(Default)]
struct Listed {
    loads: u64,
    stores: u64,
    cpus: BTreeSet<u32>,
    thread: Option<Rc<str>>,
    period_by_site: BTreeMap<u32, u64>,
}

impl Blocks {
    /// Gives `None` unless the sample has a data address.
    pub(super) fn access(seen: &Seen) -> Option<(Access, u64)> {
        let access = seen.observation.access?;
        Some((access, access.address?.0))
    }

    #[inline(never)]
    pub(super) fn add(
        &mut self,
        seen: &Seen,
        (access, address): (Access, u64),
        spot: Spot,
        is_update: bool,
        period: u64,
    ) {
        let pid = seen.sample.pid.filter(|_| !is_kernel_address(address));
        let (actor, _) = self.actors.insert_full(Actor {
            owner: (pid, seen.symbols.process_name(pid).cloned()),
            tid: seen.sample.tid,
            thread: seen.thread_name().cloned(),
            cpu: seen.sample.cpu,
        });
        let (site, _) = self.sites.insert_full(Site {
            spot,
            load: access.load,
            store: access.store,
            is_update,
            width: access.width.unwrap_or(1),
            other_core: access.other_core,
            source: access.source,
        });
        self.touches.push(Touch {
            address,
            period,
            outcome: seen.observation.outcome,
            actor: actor as u32,
            site: site as u32,
        });
    }

    /// Groups the accesses into blocks of `size` bytes, a power of two.
    pub(super) fn finish(&mut self, size: u64, drops_stores: bool) {
        let (touches, actors) = (&mut self.touches, &self.actors);
        let order = |a: &Touch, b: &Touch| {
            let owner = |touch: &Touch| &actors[touch.actor as usize].owner;
            let block = |touch: &Touch| touch.address & !(size - 1);
            block(a).cmp(&block(b)).then_with(|| owner(a).cmp(owner(b)))
        };
        touches.shrink_to_fit();
        touches.sort_unstable_by(order);
        self.bounds.push(0);
        for row in touches.chunk_by(|a, b| order(a, b).is_eq()) {
            self.bounds
                .push(self.bounds[self.bounds.len() - 1] + row.len() as u32);
        }
        self.size = size;
        self.lacks_stores = drops_stores || !self.sites.iter().any(|site| site.store);
    }

    pub(super) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    fn touches(&self, row: usize) -> impl Iterator<Item = (&Touch, &Actor, &Site)> + Clone {
        let touches = &self.touches[self.bounds[row] as usize..self.bounds[row + 1] as usize];
        (touches.iter()).map(|t| {
            (
                t,
                &self.actors[t.actor as usize],
                &self.sites[t.site as usize],
            )
        })
    }

    pub(super) fn period(&self, row: usize) -> u64 {
        self.touches(row).map(|(touch, ..)| touch.period).sum()
    }

    pub(super) fn tally(&self, row: usize) -> Tally {
        let mut tally = Tally::default();
        for (touch, ..) in self.touches(row) {
            tally.add(touch.outcome, Count::one(touch.period));
        }
        tally
    }

    /// Each access that waited, where it was served, and its weighted cycles.
    pub(super) fn waits(
        &self,
        row: usize,
    ) -> impl Iterator<Item = (Spot, Option<Source>, u64)> + Clone + '_ {
        let waits = self.touches(row).filter_map(|(touch, _, site)| {
            Some((
                site.spot,
                site.source,
                touch.period * u64::from(touch.outcome.latency()?),
            ))
        });
        waits.filter(|wait| wait.2 != 0)
    }

    /// For a row that is a cache line.
    pub(super) fn contention(&self, row: usize) -> Contention {
        let uses = self.touches(row).map(|(touch, actor, site)| Use {
            tid: actor.tid,
            cpu: actor.cpu,
            bytes: Use::bytes(touch.address, site.width, self.size),
            // A verdict from only some of the writes could be wrong.
            store: site.store || site.is_update && !self.lacks_stores,
            other_core: site.other_core,
            is_from_l3: site.source == Some(Source::L3),
            period: touch.period,
            latency: touch.outcome.latency().unwrap_or(0),
        });
        Contention::of(uses, self.lacks_stores)
    }

    pub(super) fn names(&self, row: usize, symbols: &Symbolizer) -> Object {
        let mut periods = BTreeMap::<_, u64>::new();
        for (touch, _, site) in self.touches(row) {
            *periods.entry(site.spot.data).or_default() += touch.period;
        }
        let busiest = periods.into_iter().max_by_key(|&(_, period)| period);
        let first = &self.touches[self.bounds[row] as usize];
        let (pid, process) = &self.actors[first.actor as usize].owner;
        to_object(json!({
            "address": Hex(first.address & !(self.size - 1)),
            "data": busiest.map(|(data, _)| symbols.data_name(data)),
            "pid": pid,
            "process": process.as_deref(),
        }))
    }

    /// Who touched the row, and where. Offsets are multiples of `step`.
    pub(super) fn users(
        &self,
        row: usize,
        step: u64,
        header: &Header,
        symbols: &Symbolizer,
    ) -> Object {
        let key =
            |touch: &Touch, actor: &Actor| (touch.address % self.size / step * step, actor.tid);
        let (mut threads, mut cpus) = (BTreeSet::new(), BTreeSet::new());
        let mut periods = FxHashMap::<_, u64>::default();
        for (touch, actor, _) in self.touches(row) {
            threads.extend(actor.tid);
            cpus.extend(actor.cpu);
            *periods.entry(key(touch, actor)).or_default() += touch.period;
        }

        let mut busiest = Vec::from_iter(&periods);
        busiest.sort_unstable_by_key(|&(key, period)| (Reverse(period), key));
        let busiest = busiest.into_iter().take(LISTED_ACCESSES);
        let mut listed = BTreeMap::from_iter(busiest.map(|(&key, _)| (key, Listed::default())));
        for (touch, actor, site) in self.touches(row) {
            if let Some(listed) = listed.get_mut(&key(touch, actor)) {
                listed.loads += u64::from(site.load);
                listed.stores += u64::from(site.store);
                listed.cpus.extend(actor.cpu);
                listed.thread = listed.thread.take().max(actor.thread.clone());
                *listed.period_by_site.entry(touch.site).or_default() += touch.period;
            }
        }

        let accesses = listed.iter().filter_map(|(key @ &(offset, tid), listed)| {
            let sites = (listed.period_by_site.iter()).map(|(&s, p)| (&self.sites[s as usize], p));
            let (site, _) =
                sites.max_by_key(|&(site, period)| (site.store, period, site.spot.code))?;
            let line = symbols.line(header, site.spot.code);
            let mut access = to_object(json!({
                "offset": Hex(offset),
                "tid": tid,
                "thread": listed.thread.as_deref(),
                "cpus": (!listed.cpus.is_empty()).then_some(&listed.cpus),
                "loads": listed.loads,
                "stores": listed.stores,
                "period": periods[key],
                "data": symbols.data_name(site.spot.data),
                "field": site.spot.field.map(|field| &field.name),
                "file": line.map(|line| line.file),
                "line": line.and_then(|line| line.number),
            }));
            access.extend(Place::of(site.spot.code, header, symbols).names(symbols));
            Some(access)
        });
        to_object(json!({
            "threads": threads,
            "cpus": (!cpus.is_empty()).then_some(cpus),
            "accesses": accesses.collect::<Value>(),
            "omitted_accesses": periods.len() - listed.len(),
        }))
    }
}
