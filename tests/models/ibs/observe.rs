// SPDX-License-Identifier: GPL-2.0

//! Op samples that tell the truth about the instruction, with misses by the rule in the manual.
//!
//! The caches and the predictor see only the instructions that are sampled.

use crate::{
    abi::{
        reg,
        Registers, //
    },
    glue,
    instruction::{
        Access,
        Branch,
        Instruction, //
    },
    invent::{
        has,
        physical,
        STALE_ADDRESS, //
    }, //
};
use core::ptr;
use kernel::perf::Local;

const PLACES: usize = 64;
const PEER_CYCLES: u64 = 100;
const MEMORY_CYCLES: u64 = 300;

/// A direct-mapped table.
struct Table([Local<u64>; PLACES]);

impl Table {
    fn place(&self, key: u64) -> &Local<u64> {
        &self.0[key as usize % PLACES]
    }

    /// Stores `value`, and returns whether it was there already.
    fn touch(&self, key: u64, value: u64) -> bool {
        self.place(key).replace(value) == value
    }
}

pub(crate) struct Observer {
    lines: Table,
    pages: Table,
    targets: Table,
}

impl Observer {
    fn access(&self, access: Access, sample: &mut Registers) {
        let (line, page) = (access.address >> 6, access.address >> 12);
        let mut data3 = u64::from(access.load) | u64::from(access.store) << 1 | 3 << 17;
        let mut peer_has_it = false;

        for peer in glue::cores().iter().map(|core| &core.observer) {
            let place = peer.lines.place(line);

            if !ptr::eq(peer, self) && place.get() == line {
                peer_has_it = true;
                place.set(if access.store { 0 } else { line });
            }
        }
        if !self.pages.touch(page, page) {
            data3 |= 3 << 2;
        }
        if !self.lines.touch(line, line) {
            let (source, cycles) = match peer_has_it {
                true => (if has(11) { 1 } else { 2 }, PEER_CYCLES),
                false => (3, MEMORY_CYCLES),
            };

            data3 |= 1 << 7 | 1 << 20 | cycles << 32;
            sample[reg::DATA2] = source;
        }

        sample[reg::DATA3] = data3;
        sample[reg::LINAD] = access.address;
        sample[reg::PHYSAD] = physical(access.address);
    }

    fn branch(&self, branch: Branch, ip: u64, sample: &mut Registers) {
        let mispredicted = !self.targets.touch(ip, branch.target) && !branch.is_return;

        for (bit, set) in (34..).zip([branch.is_return, branch.taken, mispredicted, true]) {
            sample[reg::DATA] |= u64::from(set) << bit;
        }
        sample[reg::BR_TARGET] = branch.target;
    }

    pub(crate) fn op(&self, instruction: &Instruction, ip: u64, sp: u64) -> Registers {
        let mut sample = Registers::default();

        sample[reg::RIP] = ip;
        sample[reg::DATA] = 1 | 10 << 16;
        sample[reg::LINAD] = STALE_ADDRESS;
        sample[reg::PHYSAD] = physical(STALE_ADDRESS);
        sample[reg::BR_TARGET] = STALE_ADDRESS;

        if let Some(access) = instruction.access(sp) {
            self.access(access, &mut sample);
        }
        if let Some(branch) = instruction.branch(sp) {
            self.branch(branch, ip, &mut sample);
        }
        sample
    }
}
