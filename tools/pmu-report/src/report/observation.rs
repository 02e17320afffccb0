// SPDX-License-Identifier: GPL-2.0

//! What a sample adds to the figures, whichever hardware it came from.

use crate::hazard::{labels::Aspect, labels::Label, Sier};
use crate::ibs::{Fetch, Ibs, Op};
use crate::memory::Access;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// An IBS op, or a load or a store of `perf mem`.
    Op,
    Fetch,
    Hazard,
    /// A sample that says only where it was taken.
    Plain,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Op, Self::Fetch, Self::Hazard, Self::Plain];

    pub(crate) fn name(self) -> &'static str {
        ["op", "fetch", "hazard", "plain"][self as usize]
    }
}

/// Something that a sample may say did or did not happen. Only an op's caches hold data; those of
/// the other kinds hold instructions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flag {
    Load,
    Store,
    L1Miss,
    L2Miss,
    L3Miss,
    L1TlbMiss,
    L2TlbMiss,
    Branch,
    Mispredict,
    FusedBranch,
    SoftwarePrefetch,
    OpCacheMiss,
    Abort,
    Hazard,
    Stall,
    /// The access got its cache line from another core. [`super::sharing`] sets this.
    Contended,
}

/// How a sample fared, as one word, so that samples which fared alike are counted together.
///
/// The lower half says which flags are known, and which are set. The upper half has the latency,
/// or four bits for each aspect of a SIER.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Outcome(u64);

impl Outcome {
    const IS_SET: u32 = 16;
    const DETAIL: u32 = 32;
    const IS_TIMED: u64 = 1 << 63;

    #[inline(always)]
    pub(super) fn with(self, flag: Flag, value: Option<bool>) -> Self {
        let bits = u64::from(value.is_some()) | u64::from(value == Some(true)) << Self::IS_SET;
        Self(self.0 | bits << flag as u32)
    }

    #[inline(always)]
    fn timed(self, cycles: Option<u32>) -> Self {
        let bits = cycles.map(|cycles| u64::from(cycles) << Self::DETAIL | Self::IS_TIMED);
        Self(self.0 | bits.unwrap_or(0))
    }

    fn place_of(aspect: Aspect) -> u32 {
        Self::DETAIL + Label::CODE_BITS * aspect as u32
    }

    /// Gives `None` if the sample does not say.
    pub(super) fn flag(self, flag: Flag) -> Option<bool> {
        (self.0 >> flag as u32 & 1 != 0).then_some(self.has(flag))
    }

    pub(super) fn has(self, flag: Flag) -> bool {
        self.0 >> (Self::IS_SET + flag as u32) & 1 != 0
    }

    pub(super) fn latency(self) -> Option<u32> {
        let cycles = (self.0 & !Self::IS_TIMED) >> Self::DETAIL;
        (self.0 & Self::IS_TIMED != 0).then_some(cycles as u32)
    }

    /// The code of the sample's label for `aspect`, or 0 if it has none. Only for [`Kind::Hazard`].
    pub(super) fn code(self, aspect: Aspect) -> u8 {
        ((self.0 >> Self::place_of(aspect)) % Label::CODES as u64) as u8
    }
}

pub(crate) struct Observation {
    pub(crate) kind: Kind,
    pub(crate) outcome: Outcome,
    pub(super) access: Option<Access>,
    pub(super) physical_address: Option<u64>,
    /// The cycles that it took to refill the TLB, or 0.
    pub(super) tlb_latency: u16,
    /// The hardware lost the op's address, so the sample has that of some later instruction.
    pub(super) is_misplaced: bool,
}

impl Observation {
    pub(super) const PLAIN: Self = Self::new(Kind::Plain, Outcome(0));

    const fn new(kind: Kind, outcome: Outcome) -> Self {
        Self {
            kind,
            outcome,
            access: None,
            physical_address: None,
            tlb_latency: 0,
            is_misplaced: false,
        }
    }

    #[inline(always)]
    pub(super) fn of_data_src(access: Option<Access>, physical_address: Option<u64>) -> Self {
        let memory = access.unwrap_or_default();
        let outcome = Outcome(0)
            .with(Flag::Load, Some(memory.load))
            .with(Flag::Store, Some(memory.store))
            .with(Flag::L1Miss, memory.l1_miss)
            .with(Flag::L2Miss, memory.l2_miss)
            .with(Flag::L3Miss, memory.l3_miss)
            .with(Flag::L1TlbMiss, memory.l1_tlb_miss)
            .with(Flag::L2TlbMiss, memory.l2_tlb_miss);
        Self {
            access,
            physical_address,
            ..Self::new(Kind::Op, outcome.timed(memory.miss_latency))
        }
    }

    #[inline(always)]
    pub(super) fn of_ibs(ibs: &Ibs) -> Self {
        match ibs.op() {
            Some(op) => Self::of_op(&op),
            None => ibs.fetch().as_ref().map_or(Self::PLAIN, Self::of_fetch),
        }
    }

    #[inline(always)]
    fn of_op(op: &Op) -> Self {
        let memory = Self::of_data_src(op.access(), op.physical_address.map(|at| at.0));
        let outcome = (memory.outcome)
            .with(Flag::Branch, Some(op.branch))
            .with(Flag::Mispredict, op.mispredicted)
            .with(Flag::FusedBranch, op.fused.map(|fused| fused && op.branch))
            .with(Flag::SoftwarePrefetch, op.software_prefetch);
        Self {
            outcome,
            tlb_latency: op.tlb_refill_latency.unwrap_or(0),
            is_misplaced: op.rip.is_none(),
            ..memory
        }
    }

    fn of_fetch(fetch: &Fetch) -> Self {
        let outcome = Outcome(0)
            .with(Flag::OpCacheMiss, fetch.op_cache_miss)
            .with(Flag::L1Miss, fetch.icache_miss)
            .with(Flag::L2Miss, fetch.l2_miss)
            .with(Flag::L3Miss, fetch.l3_miss)
            .with(Flag::L1TlbMiss, fetch.l1_tlb_miss)
            .with(Flag::L2TlbMiss, fetch.l2_tlb_miss)
            .with(Flag::Abort, Some(!fetch.completed));
        Self::new(Kind::Fetch, outcome.timed(fetch.latency.map(u32::from)))
    }

    pub(super) fn of_hazard(sier: Sier) -> Self {
        let code = |aspect| Some(u64::from(sier.value(aspect)?.code) << Outcome::place_of(aspect));
        let outcome = Outcome(Aspect::ALL.into_iter().filter_map(code).sum())
            .with(Flag::Hazard, sier.was_harmful(Aspect::Hazard))
            .with(Flag::Stall, sier.was_harmful(Aspect::Stall))
            .with(Flag::L1Miss, sier.was_harmful(Aspect::Icache));
        Self::new(Kind::Hazard, outcome)
    }
}
