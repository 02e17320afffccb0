// SPDX-License-Identifier: GPL-2.0

//! What became of the samples of one sampler's marked events, or of its other ones.

use super::super::{
    abi::Filter,
    model::{cap, declare, has, status, Unit},
};
use crate::perf::{flag, Attr, Event, Record};

#[derive(Debug)]
pub struct Ledger {
    pub unit: Unit,
    marked: bool,
    pub delivered: u64,
    pub filtered: u64,
    pub lost: u64,
    /// Found by `stop`, for an event that needs an interrupt.
    pub refused: u64,
    pub throttled: u64,
}

impl Ledger {
    pub fn new(unit: Unit, marked: bool) -> Self {
        Self {
            unit,
            marked,
            delivered: 0,
            filtered: 0,
            lost: 0,
            refused: 0,
            throttled: 0,
        }
    }

    /// Makes `attr` one of this ledger's, and tells the model what its events have to drop.
    pub fn adopt(&self, attr: &mut Attr) {
        let (unit, marked) = (self.unit, u64::from(self.marked));
        let least_latency = match (unit, attr.config1 & 0xfff) {
            (Unit::Op, cycles @ 1..) if has(cap::LDLAT) => cycles + 1,
            (Unit::Fetch, cycles) if has(cap::FETCHLAT) => cycles & 0x7ff,
            _ => 0,
        };

        attr.config = attr.config & !unit.mark() | (unit.mark() * marked);
        declare(Filter {
            unit: unit as u64,
            marked,
            no_user: attr.flags & flag::EXCLUDE_USER,
            no_kernel: attr.flags & flag::EXCLUDE_KERNEL,
            least_latency,
        });
    }

    pub fn accounted(&self) -> u64 {
        self.delivered + self.filtered + self.lost + self.refused
    }

    pub fn collect(&mut self, event: &Event) {
        for record in event.records() {
            self.delivered += u64::from(matches!(record, Record::Sample(_)));
            if let Record::LostSamples(count) = record {
                self.refused += count;
            }
            self.throttled += u64::from(record == Record::Throttle);
        }
    }

    /// Stops the events, and checks that no sample so far is unaccounted for.
    #[track_caller]
    pub fn settle(&mut self, events: &[Event], attr: &Attr) {
        for event in events {
            event.disable();
            self.collect(event);
            self.lost += event.count_and_lost().1;
        }
        let (model, unit, mark) = (status(), self.unit as usize, usize::from(self.marked));

        self.filtered = model.unwanted[unit][mark];
        assert_eq!(
            self.accounted(),
            model.made[unit][mark],
            "{self:?} after {attr:x?}"
        );
    }
}
