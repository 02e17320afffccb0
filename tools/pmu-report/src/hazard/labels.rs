// SPDX-License-Identifier: GPL-2.0

//! Names and plain words for the values of `arch/powerpc/include/uapi/asm/perf_hazard.h`.

use crate::sier::{Hazard, BRU, FXU, ISU, LSU, OTHER, VSU};

/// One of the four things that hazard data says about an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    /// What usually helps. An entry that is no trouble has nothing.
    pub(crate) cure: Option<&'static str>,
}

type Table = [(Code, &'static str, &'static str, Option<&'static str>)];

const HARMLESS: Option<&str> = None;
const SHORTEN_CHAINS: Option<&str> = Some("shorten chains of results that depend on each other");
const MIX_WORK: Option<&str> = Some("spread out instructions that need the same unit");
const LARGER_PAGES: Option<&str> = Some("use huge pages, or keep the data on fewer pages");
const FEWER_MISSES: Option<&str> = Some("make the data smaller, walk it in order, or prefetch it");
const KEEP_IN_REGISTER: Option<&str> =
    Some("keep the value in a register, or load it later and at the size that it was stored");
const ALIGN: Option<&str> = Some("align the data, so that no access crosses a cache line");
const LOAD_EARLY: Option<&str> = Some("load earlier, and follow fewer pointers");
const FEWER_STORES: Option<&str> =
    Some("store less often, and not to cache lines that other threads use");
const PREDICTABLE: Option<&str> = Some("sort the data, avoid the branch, or build with a profile");
const DIRECT_CALLS: Option<&str> =
    Some("replace indirect calls and jump tables on the hot path by direct ones");
const NO_DIVISION: Option<&str> =
    Some("replace divisions and square roots, or move them out of the loop");
const COMPACT_CODE: Option<&str> =
    Some("keep hot code together: build with a profile, and inline less");

#[rustfmt::skip]
const INSTRUCTIONS: &Table = &[
    ((0, 1), "load", "load from memory", HARMLESS),
    ((0, 2), "store", "store to memory", HARMLESS),
    ((0, 3), "branch", "branch", HARMLESS),
    ((0, 4), "floating_point", "floating-point arithmetic", HARMLESS),
    ((0, 5), "fixed_point", "integer arithmetic", HARMLESS),
    ((0, 6), "cr_or_sc", "condition-register operation or system call", HARMLESS),
    ((0, 7), "larx_stcx", "atomic load or store", HARMLESS),
];

#[rustfmt::skip]
const HAZARDS: &Table = &[
    ((ISU, 1), "isu_source_unavailable", "an input was not ready", SHORTEN_CHAINS),
    ((ISU, 2), "isu_resource_collision", "another instruction held a resource that it needed", MIX_WORK),
    ((LSU, 1), "lsu_erat_miss", "address translation was not cached", LARGER_PAGES),
    ((LSU, 2), "lsu_lmq_full", "too many cache misses were already under way", FEWER_MISSES),
    ((LSU, 3), "lsu_lhs", "a load ran into an unfinished store to the same address", KEEP_IN_REGISTER),
    ((LSU, 4), "lsu_mispredict", "the load/store unit guessed wrong and had to retry", ALIGN),
    ((LSU, 5), "lsu_derat_miss", "the data's address translation was not cached", LARGER_PAGES),
    ((LSU, 6), "lsu_lmq_full_derat_miss", "too many cache misses under way, and translation not cached", FEWER_MISSES),
    ((LSU, 7), "lsu_lhs_derat_miss", "load ran into an unfinished store, and translation not cached", KEEP_IN_REGISTER),
    ((LSU, 8), "lsu_mispredict_derat_miss", "load/store unit guessed wrong, and translation not cached", LARGER_PAGES),
    ((BRU, 0), "bru_mispredict", "the branch was mispredicted", PREDICTABLE),
    ((BRU, 1), "bru_direction", "the branch went the other way than predicted", PREDICTABLE),
    ((BRU, 2), "bru_target_address", "the branch went to another address than predicted", DIRECT_CALLS),
];

#[rustfmt::skip]
const STALLS: &Table = &[
    ((LSU, 1), "lsu_dcache_miss", "waited for data that was not in the cache", FEWER_MISSES),
    ((LSU, 2), "lsu_load_finish", "waited for a load to finish", LOAD_EARLY),
    ((LSU, 3), "lsu_store_forward", "waited for data from an earlier store", KEEP_IN_REGISTER),
    ((LSU, 4), "lsu_store", "waited for a store to finish", FEWER_STORES),
    ((BRU, 1), "bru_finish_mispredict", "waited for a mispredicted branch", PREDICTABLE),
    ((BRU, 2), "bru_fixed_cycle", "waited for an ordinary branch", HARMLESS),
    ((FXU, 1), "fxu_multi_cycle", "waited for a long integer operation", NO_DIVISION),
    ((FXU, 2), "fxu_fixed_cycle", "waited for an ordinary integer operation", HARMLESS),
    ((VSU, 1), "vsu_multi_cycle", "waited for a long vector or floating-point operation", NO_DIVISION),
    ((VSU, 2), "vsu_fixed_cycle", "waited for an ordinary vector or floating-point operation", HARMLESS),
    ((OTHER, 1), "other_before_ntc", "finished before its turn, so held nothing up", HARMLESS),
];

#[rustfmt::skip]
const ICACHE_LEVELS: &Table = &[
    ((0, 1), "l1_hit", "the code was in the level 1 cache", HARMLESS),
    ((0, 2), "l2_hit", "the code came from the level 2 cache", COMPACT_CODE),
    ((0, 3), "l3_hit", "the code came from the level 3 cache", COMPACT_CODE),
    ((0, 4), "l3_miss", "the code came from beyond the level 3 cache", COMPACT_CODE),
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

    fn table(self) -> &'static Table {
        match self {
            Self::Instruction => INSTRUCTIONS,
            Self::Hazard => HAZARDS,
            Self::Stall => STALLS,
            Self::Icache => ICACHE_LEVELS,
        }
    }

    /// The code and the name of each value that costs time.
    pub(crate) fn harmful(self) -> impl Iterator<Item = (Code, &'static str)> {
        let entries = self.table().iter().filter(|entry| entry.3.is_some());
        entries.map(|entry| (entry.0, entry.1))
    }

    pub(crate) fn label(self, code: Code) -> Label {
        match self.table().iter().find(|entry| entry.0 == code) {
            Some(&(_, name, words, cure)) => Label {
                name: name.into(),
                words,
                cure,
            },
            None => Label {
                name: format!("unknown_{}_{}", code.0, code.1),
                words: "a value that this version of pmu-report does not know",
                cure: Some("a later version may tell"),
            },
        }
    }
}
