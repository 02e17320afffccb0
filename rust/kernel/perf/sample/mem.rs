// SPDX-License-Identifier: GPL-2.0

//! Where the data of a sampled memory access came from, in the terms of `perf mem`.

use crate::bindings;

/// Builds `PERF_MEM_S(field, a) | PERF_MEM_S(field, b) | ...`.
macro_rules! mem {
    ($field:ident: $($value:tt)|+) => {
        macros::paste!(
            (($(bindings::[<PERF_MEM_ $field _ $value>])|+) as u64)
                << bindings::[<PERF_MEM_ $field _SHIFT>]
        )
    };
}

/// The kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Operation {
    /// A load.
    Load = mem!(OP: LOAD),
    /// A store.
    Store = mem!(OP: STORE),
}

/// What served the access, in both the old and the current encoding of the ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Level {
    /// The hardware did not say.
    Unknown = mem!(LVL: NA) | mem!(LVLNUM: NA),
    /// The level 1 cache.
    L1 = mem!(LVL: HIT | L1) | mem!(LVLNUM: L1),
    /// A miss that was already under way.
    FillBuffer = mem!(LVL: HIT | LFB) | mem!(LVLNUM: LFB),
    /// The level 2 cache.
    L2 = mem!(LVL: HIT | L2) | mem!(LVLNUM: L2),
    /// The level 3 cache.
    L3 = mem!(LVL: HIT | L3) | mem!(LVLNUM: L3),
    /// The level 3 cache, or any other cache on this node.
    NodeCache = mem!(LVL: HIT | L3 | REM_CCE1) | mem!(LVLNUM: ANY_CACHE) | mem!(HOPS: 0),
    /// A cache of another group of cores on this node.
    NearCache = mem!(LVL: HIT | REM_CCE1) | mem!(LVLNUM: ANY_CACHE) | REMOTE | mem!(HOPS: 0),
    /// A cache on another node.
    FarCache = mem!(LVL: HIT | REM_CCE2) | mem!(LVLNUM: ANY_CACHE) | OTHER_NODE,
    /// This node's memory.
    Ram = mem!(LVL: HIT | LOC_RAM) | mem!(LVLNUM: RAM),
    /// Another node's memory.
    RemoteRam = mem!(LVL: HIT | REM_RAM1) | mem!(LVLNUM: RAM) | OTHER_NODE,
    /// This node's persistent memory.
    Persistent = mem!(LVLNUM: PMEM),
    /// Another node's persistent memory.
    RemotePersistent = mem!(LVLNUM: PMEM) | OTHER_NODE,
    /// This node's CXL memory.
    Cxl = mem!(LVLNUM: CXL),
    /// Another node's CXL memory.
    RemoteCxl = mem!(LVLNUM: CXL) | OTHER_NODE,
    /// A device.
    Io = mem!(LVL: HIT | IO) | mem!(LVLNUM: IO),
    /// Uncached memory.
    Uncached = mem!(LVL: HIT | UNC) | mem!(LVLNUM: UNC),
}

const REMOTE: u64 = mem!(REMOTE: REMOTE);
const OTHER_NODE: u64 = REMOTE | mem!(HOPS: 1);

/// What other caches answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Snoop {
    /// The hardware did not say.
    Unknown = mem!(SNOOP: NA),
    /// Another cache had modified the line.
    HitModified = mem!(SNOOP: HITM),
}

/// How the address was translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Tlb {
    /// The hardware did not say.
    Unknown = mem!(TLB: NA),
    /// By the level 1 TLB.
    L1Hit = mem!(TLB: L1 | HIT),
    /// By the level 2 TLB.
    L2Hit = mem!(TLB: L2 | HIT),
    /// By neither.
    L2Miss = mem!(TLB: L2 | MISS),
}

/// Describes a memory access. The Rust side of `union perf_mem_data_src`.
///
/// # Examples
///
/// ```
/// use kernel::perf::mem::{DataSource, Level, Operation, Snoop, Tlb};
///
/// const CHEAP_LOAD: DataSource = DataSource {
///     operation: Operation::Load,
///     level: Level::L1,
///     snoop: Snoop::Unknown,
///     tlb: Tlb::L1Hit,
///     locked: false,
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataSource {
    /// The kind of access.
    pub operation: Operation,
    /// What served it.
    pub level: Level,
    /// What other caches answered.
    pub snoop: Snoop,
    /// How its address was translated.
    pub tlb: Tlb,
    /// Whether it is known to be a locked access.
    pub locked: bool,
}

impl DataSource {
    /// Returns the value that users get.
    #[inline]
    pub const fn into_raw(self) -> u64 {
        let lock = match self.locked {
            true => mem!(LOCK: LOCKED),
            false => mem!(LOCK: NA),
        };

        self.operation as u64 | self.level as u64 | self.snoop as u64 | self.tlb as u64 | lock
    }
}
