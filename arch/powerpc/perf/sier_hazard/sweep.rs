// SPDX-License-Identifier: GPL-2.0

//! Checks the conversion against the rules of the manual, for every value of every field.
//!
//! The rules are written out again here, field by field and with plain numbers, and the SIER is
//! built from the fields. Nothing is shared with the code under test.

use crate::hazard::{
    decode,
    Cpu,
    Hazard, //
};
use kernel::prelude::*;

/// The lowest bit and the width of each field, in the order that [`expected`] takes them.
const FIELDS: [(u32, u32); 10] = [
    (57, 4),
    (31, 1),
    (30, 1),
    (27, 2),
    (22, 1),
    (15, 3),
    (12, 3),
    (10, 1),
    (8, 2),
    (7, 1),
];

fn bytes(cpu: Cpu, sier: u64) -> [u8; 6] {
    let Hazard {
        itype,
        icache,
        hazard_stage: stage,
        hazard_reason: reason,
        stall_stage,
        stall_reason,
    } = decode(cpu, sier);

    [itype, icache, stage, reason, stall_stage, stall_reason]
}

fn expected(cpu: Cpu, fields: [u8; 10]) -> [u8; 6] {
    let [stall, source, collision, reject, valid, itype, icache, mispredicted, how, derat] = fields;

    if valid == 0 {
        return [0; 6];
    }
    if cpu == Cpu::Power10 {
        return [itype, 0, 0, 0, 0, 0];
    }

    let (stage, reason) = match (cpu, mispredicted, how, itype, derat) {
        (_, 1, 1, _, _) => (5, 1),
        (_, 1, 2, _, _) => (5, 2),
        (Cpu::Power8, _, _, 1 | 2, 0) => (4, [1, 2, 3, 4][usize::from(reject)]),
        (Cpu::Power8, _, _, 1 | 2, _) => (4, [1, 6, 7, 8][usize::from(reject)]),
        (Cpu::Power9, _, _, 1 | 2, 1) => (4, 5),
        (Cpu::Power8, ..) if collision == 1 => (3, 2),
        (Cpu::Power8, ..) if source == 1 => (3, 1),
        (_, 1, ..) => (5, 0),
        _ => (0, 0),
    };

    [
        [0, 1, 2, 3, 4, 5, 6, 0][usize::from(itype)],
        [0, 1, 2, 3, 4, 0, 0, 0][usize::from(icache)],
        stage,
        reason,
        [0, 9, 0, 0, 4, 4, 4, 4, 6, 5, 8, 0, 6, 8, 5, 0][usize::from(stall)],
        [0, 1, 0, 0, 1, 2, 3, 4, 1, 1, 1, 0, 2, 2, 2, 0][usize::from(stall)],
    ]
}

/// Returns the first SIER that decodes wrongly, with the bits outside the fields clear or set.
fn first_mismatch(cpu: Cpu) -> Option<u64> {
    let combinations = 1u64 << FIELDS.iter().map(|(_, width)| width).sum::<u32>();

    (0..combinations).find_map(|mut rest| {
        let (mut sier, mut others) = (0, !0);
        let fields = FIELDS.map(|(low, width)| {
            let mask = (1 << width) - 1;
            let value = rest & mask;

            rest >>= width;
            sier |= value << low;
            others &= !(mask << low);
            value as u8
        });
        let right = expected(cpu, fields);

        ([sier, sier | others].into_iter()).find(|&sier| bytes(cpu, sier) != right)
    })
}

#[kunit_tests(sier_hazard)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_on_power8() {
        assert_eq!(first_mismatch(Cpu::Power8), None);
    }

    #[test]
    fn every_combination_on_power9() {
        assert_eq!(first_mismatch(Cpu::Power9), None);
    }

    #[test]
    fn every_combination_on_power10() {
        assert_eq!(first_mismatch(Cpu::Power10), None);
    }

    #[test]
    fn processors_without_a_known_layout_are_refused() {
        assert_eq!(Cpu::from_pvr(0), None);
        assert_eq!(Cpu::from_pvr(0x003f_0201), None);
        assert_eq!(Cpu::from_pvr(0x004e_1202), Some(Cpu::Power9));
    }
}
