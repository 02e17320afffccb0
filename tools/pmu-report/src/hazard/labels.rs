// SPDX-License-Identifier: GPL-2.0

//! Names and plain words for what a SIER can say. Those of the first four aspects follow
//! `arch/powerpc/include/uapi/asm/perf_hazard.h`.

use std::sync::LazyLock;

/// One of the things that a SIER says about an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Aspect {
    Instruction,
    Hazard,
    Stall,
    Icache,
    Branch,
    DataSource,
}

pub(super) enum Hazard {
    SourceUnavailable = 1,
    ResourceCollision,
    EratMiss,
    QueueFull,
    LoadHitStore,
    Retry,
    DeratMiss,
    QueueFullDeratMiss,
    LoadHitStoreDeratMiss,
    RetryDeratMiss,
    Mispredict,
    Direction,
    TargetAddress,
}

/// Where a load found its data.
pub(super) enum Origin {
    L1 = 1,
    L2,
    L3,
    PeerCache,
    RemoteCache,
    Dram,
    RemoteDram,
    PersistentMemory,
    BeyondL1,
}

pub(crate) struct Label {
    /// From 1 to 15: the value of the SIER's field, unless the aspect has an enum.
    pub(crate) code: u8,
    /// The stable name, for programs.
    pub(crate) name: &'static str,
    pub(crate) words: &'static str,
    /// What usually helps. An entry that is no trouble has nothing.
    pub(crate) cure: Option<&'static str>,
}

impl Label {
    /// The width of a `code`, and so how many there can be.
    pub(crate) const CODE_BITS: u32 = 4;
    pub(crate) const CODES: usize = 1 << Self::CODE_BITS;
}

macro_rules! labels {
    ($(($code:expr, $name:literal, $words:literal, $cure:expr),)*) => {
        &[$(Label {
            code: $code as u8,
            name: $name,
            words: $words,
            cure: $cure,
        }),*]
    };
}

const HARMLESS: Option<&str> = None;
const SHORTEN_CHAINS: Option<&str> = Some("shorten chains of results that depend on each other");
const MIX_WORK: Option<&str> = Some("spread out instructions that need the same unit");
pub(crate) const LARGER_PAGES: Option<&str> =
    Some("use huge pages, or keep the data on fewer pages");
pub(crate) const FEWER_MISSES: Option<&str> =
    Some("make the data smaller, walk it in order, or prefetch it");
const KEEP_IN_REGISTER: Option<&str> =
    Some("keep the value in a register, or load it later and at the size that it was stored");
const ALIGN: Option<&str> = Some("align the data, so that no access crosses a cache line");
const LOAD_EARLY: Option<&str> = Some("load earlier, and follow fewer pointers");
const FEWER_STORES: Option<&str> =
    Some("store less often, and not to cache lines that other threads use");
pub(crate) const PREDICTABLE: Option<&str> =
    Some("sort the data, avoid the branch, or build with a profile");
const DIRECT_CALLS: Option<&str> =
    Some("replace indirect calls and jump tables on the hot path by direct ones");
const NO_DIVISION: Option<&str> =
    Some("replace divisions and square roots, or move them out of the loop");
pub(crate) const KEEP_APART: Option<&str> =
    Some("keep what one thread stores out of others' cache lines");
pub(crate) const KEEP_NEAR: Option<&str> = Some("run the thread on the node that has its data");
pub(crate) const COMPACT_CODE: Option<&str> =
    Some("keep hot code together: build with a profile, and inline less");

const INSTRUCTIONS: &[Label] = labels! {
    (1, "load", "load from memory", HARMLESS),
    (2, "store", "store to memory", HARMLESS),
    (3, "branch", "branch", HARMLESS),
    (4, "floating_point", "floating-point arithmetic", HARMLESS),
    (5, "fixed_point", "integer arithmetic", HARMLESS),
    (6, "cr_or_sc", "condition-register operation or system call", HARMLESS),
    (7, "larx_stcx", "atomic load or store", HARMLESS),
};

const HAZARDS: &[Label] = labels! {
    (Hazard::SourceUnavailable, "isu_source_unavailable", "an input was not ready", SHORTEN_CHAINS),
    (Hazard::ResourceCollision, "isu_resource_collision", "another instruction held a resource that it needed", MIX_WORK),
    (Hazard::EratMiss, "lsu_erat_miss", "address translation was not cached", LARGER_PAGES),
    (Hazard::QueueFull, "lsu_lmq_full", "too many cache misses were already under way", FEWER_MISSES),
    (Hazard::LoadHitStore, "lsu_lhs", "a load ran into an unfinished store to the same address", KEEP_IN_REGISTER),
    (Hazard::Retry, "lsu_mispredict", "the load/store unit guessed wrong and had to retry", ALIGN),
    (Hazard::DeratMiss, "lsu_derat_miss", "the data's address translation was not cached", LARGER_PAGES),
    (Hazard::QueueFullDeratMiss, "lsu_lmq_full_derat_miss", "too many cache misses under way, and translation not cached", FEWER_MISSES),
    (Hazard::LoadHitStoreDeratMiss, "lsu_lhs_derat_miss", "load ran into an unfinished store, and translation not cached", KEEP_IN_REGISTER),
    (Hazard::RetryDeratMiss, "lsu_mispredict_derat_miss", "load/store unit guessed wrong, and translation not cached", LARGER_PAGES),
    (Hazard::Mispredict, "bru_mispredict", "the branch was mispredicted", PREDICTABLE),
    (Hazard::Direction, "bru_direction", "the branch went the other way than predicted", PREDICTABLE),
    (Hazard::TargetAddress, "bru_target_address", "the branch went to another address than predicted", DIRECT_CALLS),
};

const STALLS: &[Label] = labels! {
    (4, "lsu_dcache_miss", "waited for data that was not in the cache", FEWER_MISSES),
    (5, "lsu_load_finish", "waited for a load to finish", LOAD_EARLY),
    (6, "lsu_store_forward", "waited for data from an earlier store", KEEP_IN_REGISTER),
    (7, "lsu_store", "waited for a store to finish", FEWER_STORES),
    (9, "bru_finish_mispredict", "waited for a mispredicted branch", PREDICTABLE),
    (14, "bru_fixed_cycle", "waited for an ordinary branch", HARMLESS),
    (8, "fxu_multi_cycle", "waited for a long integer operation", NO_DIVISION),
    (12, "fxu_fixed_cycle", "waited for an ordinary integer operation", HARMLESS),
    (10, "vsu_multi_cycle", "waited for a long vector or floating-point operation", NO_DIVISION),
    (13, "vsu_fixed_cycle", "waited for an ordinary vector or floating-point operation", HARMLESS),
    (1, "other_before_ntc", "finished before its turn, so held nothing up", HARMLESS),
};

const ICACHE_LEVELS: &[Label] = labels! {
    (1, "l1_hit", "the code was in the level 1 cache", HARMLESS),
    (2, "l2_hit", "the code came from the level 2 cache", COMPACT_CODE),
    (3, "l3_hit", "the code came from the level 3 cache", COMPACT_CODE),
    (4, "l3_miss", "the code came from beyond the level 3 cache", COMPACT_CODE),
};

const BRANCHES: &[Label] = labels! {
    (1, "not_taken", "the branch fell through", HARMLESS),
    (2, "taken", "the branch was taken", HARMLESS),
};

const DATA_SOURCES: &[Label] = labels! {
    (Origin::L1, "l1", "the data was in the level 1 cache", HARMLESS),
    (Origin::L2, "l2", "the data came from the level 2 cache", FEWER_MISSES),
    (Origin::L3, "l3", "the data came from the level 3 cache", FEWER_MISSES),
    (Origin::PeerCache, "peer_cache", "the data came from another core's cache", KEEP_APART),
    (Origin::RemoteCache, "remote_cache", "the data came from another chip's cache", KEEP_APART),
    (Origin::Dram, "dram", "the data came from memory", FEWER_MISSES),
    (Origin::RemoteDram, "remote_dram", "the data came from another chip's memory", KEEP_NEAR),
    (Origin::PersistentMemory, "persistent_memory", "the data came from persistent memory", FEWER_MISSES),
    (Origin::BeyondL1, "l1_miss", "the data came from beyond the level 1 cache", FEWER_MISSES),
};

/// The labels, indexed by aspect and then by code. Each sample needs several, and searching the lists
/// for them is slow.
static BY_CODE: LazyLock<[[Option<&Label>; Label::CODES]; Aspect::ALL.len()]> =
    LazyLock::new(|| {
        let find =
            |aspect: Aspect, code| aspect.labels().iter().find(|l| usize::from(l.code) == code);
        Aspect::ALL.map(|aspect| std::array::from_fn(|code| find(aspect, code)))
    });

impl Aspect {
    pub(crate) const ALL: [Self; 6] = [
        Self::Instruction,
        Self::Hazard,
        Self::Stall,
        Self::Icache,
        Self::Branch,
        Self::DataSource,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Instruction => "instruction",
            Self::Hazard => "hazard",
            Self::Stall => "stall",
            Self::Icache => "icache",
            Self::Branch => "branch",
            Self::DataSource => "data_source",
        }
    }

    pub(crate) fn labels(self) -> &'static [Label] {
        match self {
            Self::Instruction => INSTRUCTIONS,
            Self::Hazard => HAZARDS,
            Self::Stall => STALLS,
            Self::Icache => ICACHE_LEVELS,
            Self::Branch => BRANCHES,
            Self::DataSource => DATA_SOURCES,
        }
    }

    pub(crate) fn label(self, code: u8) -> Option<&'static Label> {
        *BY_CODE[self as usize].get(usize::from(code))?
    }

    /// Whether any of its values costs time.
    pub(crate) fn can_harm(self) -> bool {
        self.labels().iter().any(|label| label.cure.is_some())
    }
}
