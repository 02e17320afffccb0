// SPDX-License-Identifier: GPL-2.0

//! Names and plain words for the values of `arch/powerpc/include/uapi/asm/perf_hazard.h`.

use crate::sier::{Hazard, BRU, FXU, ISU, LSU, OTHER, VSU};

/// One of the four things that hazard data says about an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Aspect {
    Instruction,
    Hazard,
    Stall,
    Icache,
}

/// A pipeline stage, where the aspect has one, and a value within it.
pub(crate) type Code = (u8, u8);

pub(crate) struct Label {
    /// The stable name, for programs.
    pub(crate) name: String,
    pub(crate) words: &'static str,
}

type Table = [(Code, &'static str, &'static str)];

#[rustfmt::skip]
const INSTRUCTIONS: &Table = &[
    ((0, 1), "load", "load from memory"),
    ((0, 2), "store", "store to memory"),
    ((0, 3), "branch", "branch"),
    ((0, 4), "floating_point", "floating-point arithmetic"),
    ((0, 5), "fixed_point", "integer arithmetic"),
    ((0, 6), "cr_or_sc", "condition-register operation or system call"),
    ((0, 7), "larx_stcx", "atomic load or store"),
];

#[rustfmt::skip]
const HAZARDS: &Table = &[
    ((ISU, 1), "isu_source_unavailable", "an input was not ready"),
    ((ISU, 2), "isu_resource_collision", "another instruction held a resource that it needed"),
    ((LSU, 1), "lsu_erat_miss", "address translation was not cached, or there was no hazard"),
    ((LSU, 2), "lsu_lmq_full", "too many cache misses were already under way"),
    ((LSU, 3), "lsu_lhs", "a load ran into an unfinished store to the same address"),
    ((LSU, 4), "lsu_mispredict", "the load/store unit guessed wrong and had to retry"),
    ((LSU, 5), "lsu_derat_miss", "the data's address translation was not cached"),
    ((LSU, 6), "lsu_lmq_full_derat_miss", "too many cache misses under way, and translation not cached"),
    ((LSU, 7), "lsu_lhs_derat_miss", "load ran into an unfinished store, and translation not cached"),
    ((LSU, 8), "lsu_mispredict_derat_miss", "load/store unit guessed wrong, and translation not cached"),
    ((BRU, 0), "bru_mispredict", "the branch was mispredicted"),
    ((BRU, 1), "bru_direction", "the branch went the other way than predicted"),
    ((BRU, 2), "bru_target_address", "the branch went to another address than predicted"),
];

#[rustfmt::skip]
const STALLS: &Table = &[
    ((LSU, 1), "lsu_dcache_miss", "waited for data that was not in the cache"),
    ((LSU, 2), "lsu_load_finish", "waited for a load to finish"),
    ((LSU, 3), "lsu_store_forward", "waited for data from an earlier store"),
    ((LSU, 4), "lsu_store", "waited for a store to finish"),
    ((BRU, 1), "bru_finish_mispredict", "waited for a mispredicted branch"),
    ((BRU, 2), "bru_fixed_cycle", "waited for an ordinary branch"),
    ((FXU, 1), "fxu_multi_cycle", "waited for a long integer operation"),
    ((FXU, 2), "fxu_fixed_cycle", "waited for an ordinary integer operation"),
    ((VSU, 1), "vsu_multi_cycle", "waited for a long vector or floating-point operation"),
    ((VSU, 2), "vsu_fixed_cycle", "waited for an ordinary vector or floating-point operation"),
    ((OTHER, 1), "other_before_ntc", "finished before its turn, so held nothing up"),
];

#[rustfmt::skip]
const ICACHE_LEVELS: &Table = &[
    ((0, 1), "l1_hit", "the code was in the level 1 cache"),
    ((0, 2), "l2_hit", "the code came from the level 2 cache"),
    ((0, 3), "l3_hit", "the code came from the level 3 cache"),
    ((0, 4), "l3_miss", "the code came from beyond the level 3 cache"),
];

impl Aspect {
    pub(crate) const ALL: [Self; 4] = [Self::Instruction, Self::Hazard, Self::Stall, Self::Icache];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Instruction => "instruction",
            Self::Hazard => "hazard",
            Self::Stall => "stall",
            Self::Icache => "icache",
        }
    }

    /// Gives `None` for "not available".
    pub(crate) fn code(self, hazard: &Hazard) -> Option<Code> {
        let code = match self {
            Self::Instruction => (0, hazard.itype),
            Self::Hazard => (hazard.hazard_stage, hazard.hazard_reason),
            Self::Stall => (hazard.stall_stage, hazard.stall_reason),
            Self::Icache => (0, hazard.icache),
        };
        (code != (0, 0)).then_some(code)
    }

    pub(crate) fn label(self, code: Code) -> Label {
        let table = match self {
            Self::Instruction => INSTRUCTIONS,
            Self::Hazard => HAZARDS,
            Self::Stall => STALLS,
            Self::Icache => ICACHE_LEVELS,
        };
        match table.iter().find(|entry| entry.0 == code) {
            Some(&(_, name, words)) => Label {
                name: name.into(),
                words,
            },
            None => Label {
                name: format!("unknown_{}_{}", code.0, code.1),
                words: "a value that this version of pmu-report does not know",
            },
        }
    }
}
