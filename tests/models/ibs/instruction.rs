// SPDX-License-Identifier: GPL-2.0

//! What an x86 instruction does, by the opcode maps of AMD's manual.
//!
//! String instructions and `loop` pass for ones that neither access memory nor branch.

use crate::glue::ibs_model_peek;

/// `struct ibs_model_instruction`. All zeroes for one that could not be read.
#[repr(C)]
pub(crate) struct Instruction {
    next_ip: u64,
    flags: u64,
    /// The address of the memory operand, or else the value of the register in its place.
    operand: u64,
    immediate: i32,
    opcode: u8,
    /// 0 for an opcode of one byte, 1 for those after 0x0f and for vector ones, and 2 for the rest.
    map: u8,
    /// The middle of the ModRM byte.
    extension: u8,
    has_memory: bool,
}

pub(crate) struct Access {
    pub(crate) address: u64,
    pub(crate) load: bool,
    pub(crate) store: bool,
}

pub(crate) struct Branch {
    /// Where the program goes on.
    pub(crate) target: u64,
    pub(crate) taken: bool,
    pub(crate) is_return: bool,
}

impl Instruction {
    pub(crate) fn access(&self, sp: u64) -> Option<Access> {
        const LOAD: (bool, bool) = (true, false);
        const STORE: (bool, bool) = (false, true);
        const UPDATE: (bool, bool) = (true, true);

        let at = |address, (load, store)| {
            Some(Access {
                address,
                load,
                store,
            })
        };
        let kind = match (self.map, self.opcode, self.extension) {
            // push and call, then pop and ret
            (0, 0x50..=0x57 | 0x68 | 0x6a | 0xe8, _) => return at(sp.wrapping_sub(8), STORE),
            (0, 0x58..=0x5f | 0xc2 | 0xc3, _) => return at(sp, LOAD),
            _ if !self.has_memory || self.operand == u64::MAX => return None,
            // lea, prefetches and nop
            (0, 0x8d, _) | (1, 0x0d | 0x18..=0x1f, _) => return None,
            // mov and setcc
            (0, 0x88 | 0x89 | 0xc6 | 0xc7, _) => STORE,
            (1, 0x11 | 0x13 | 0x17 | 0x29 | 0x2b | 0x7f | 0x90..=0x9f | 0xd6 | 0xe7, _) => STORE,
            // Arithmetic into memory, which leaves out cmp and test.
            (0, ..0x38, _) if self.opcode & 6 == 0 => UPDATE,
            (0, 0x80..=0x83, ..7) | (0, 0xf6 | 0xf7, 2 | 3) | (0, 0xfe | 0xff, 0 | 1) => UPDATE,
            // xchg, shifts, cmpxchg and xadd
            (0, 0x86 | 0x87 | 0xc0 | 0xc1 | 0xd0..=0xd3, _) => UPDATE,
            (1, 0xb0 | 0xb1 | 0xc0 | 0xc1, _) => UPDATE,
            _ => LOAD,
        };

        at(self.operand, kind)
    }

    /// Evaluates the condition in the low four bits of the opcode.
    fn condition_holds(&self) -> bool {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|n| self.flags >> n & 1 != 0);
        let less = sign != overflow;
        let conditions = [
            overflow,
            carry,
            zero,
            carry || zero,
            sign,
            parity,
            less,
            less || zero,
        ];

        conditions[usize::from(self.opcode >> 1 & 7)] != (self.opcode & 1 != 0)
    }

    pub(crate) fn branch(&self, sp: u64) -> Option<Branch> {
        let relative = self.next_ip.wrapping_add_signed(self.immediate.into());
        let is_return = matches!((self.map, self.opcode), (0, 0xc2 | 0xc3));
        let destination = match (self.map, self.opcode, self.extension) {
            (0, 0x70..=0x7f, _) | (1, 0x80..=0x8f, _) => self.condition_holds().then_some(relative),
            (0, 0xe8 | 0xe9 | 0xeb, _) => Some(relative),
            (0, 0xff, 2 | 4) if self.has_memory => Some(ibs_model_peek(self.operand)),
            (0, 0xff, 2 | 4) => Some(self.operand),
            _ if is_return => Some(ibs_model_peek(sp)),
            _ => return None,
        };

        Some(Branch {
            target: destination.unwrap_or(self.next_ip),
            taken: destination.is_some(),
            is_return,
        })
    }
}
