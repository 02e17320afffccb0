// SPDX-License-Identifier: GPL-2.0

//! Counts the samples that a sampler makes, and those of them that a driver has to drop.
//!
//! The registers do not show the filters that a driver applies, so a test declares them. It can
//! declare two for each sampler: one for events that set `rand_en` or `cnt_ctl`, the marked ones,
//! and one for the rest.

use crate::{
    abi::{
        reg,
        Filter,
        Registers,
        FETCH, //
    },
    sampler::increment, //
};
use kernel::{
    perf::Local,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

/// By sampler and by mark: the last three fields of a [`Filter`].
static FILTERS: [[[Atomic<u64>; 3]; 2]; 2] =
    [const { [const { [const { Atomic::new(0) }; 3] }; 2] }; 2];

pub(crate) fn declare(filter: Filter) {
    let cells = &FILTERS[filter.unit as usize & 1][filter.marked as usize & 1];
    let values = [filter.no_user, filter.no_kernel, filter.least_latency];

    (cells.iter().zip(values)).for_each(|(cell, value)| cell.store(value, Relaxed));
}

fn is_unwanted(unit: usize, marked: usize, sample: &Registers) -> bool {
    let [no_user, no_kernel, least] = FILTERS[unit][marked].each_ref().map(|f| f.load(Relaxed));
    let missing_load = sample[reg::DATA3] & 0x81 == 0x81;
    let (address, latency) = match unit {
        FETCH => (sample[reg::LINAD], sample[reg::CTL] >> 32 & 0xffff),
        _ if missing_load => (sample[reg::RIP], sample[reg::DATA3] >> 32 & 0xffff),
        _ => (sample[reg::RIP], 0),
    };

    [no_user, no_kernel][(address >> 63) as usize] != 0 || latency < least
}

/// Each is indexed by the mark.
pub(crate) struct Books {
    pub(crate) made: [Local<u64>; 2],
    pub(crate) unwanted: [Local<u64>; 2],
}

impl Books {
    pub(crate) fn enter(&self, unit: usize, marked: bool, sample: &Registers) {
        let marked = usize::from(marked);

        increment(&self.made[marked]);
        if is_unwanted(unit, marked, sample) {
            increment(&self.unwanted[marked]);
        }
    }
}
