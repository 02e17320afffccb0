// SPDX-License-Identifier: GPL-2.0

//! What a sample adds to the figures, whichever hardware it came from.

use crate::hazard::{labels::Aspect, labels::Label, Sier};
use crate::ibs::{Fetch, Ibs, Op};
use crate::memory::Access;

/// Something that a sample may say did or did not happen, by the keys of its figures.
pub(super) struct Measure {
    pub(super) count: &'static str,
    pub(super) estimate: &'static str,
    pub(super) percent: Option<&'static str>,
}

macro_rules! measures {
    ($($count:literal $(/ $percent:literal)?),* $(,)?) => {
        &[$(Measure {
            count: $count,
            estimate: concat!("estimated_", $count),
            percent: measures!(@optional $($percent)?),
        }),*]
    };
    (@optional) => { None };
    (@optional $percent:literal) => { Some($percent) };
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Op,
    Fetch,
    Hazard,
    /// A sample that says only where it was taken.
    Plain,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Op, Self::Fetch, Self::Hazard, Self::Plain];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::Fetch => "fetch",
            Self::Hazard => "hazard",
            Self::Plain => "plain",
        }
    }

    /// In the order of [`Outcome::of_measure`].
    pub(super) fn measures(self) -> &'static [Measure] {
        match self {
            Self::Op => measures![
                "loads",
                "stores",
                "l1_misses" / "l1_miss_percent",
                "l2_misses" / "l2_miss_percent",
                "l3_misses" / "l3_miss_percent",
                "l1_tlb_misses" / "l1_tlb_miss_percent",
                "l2_tlb_misses" / "l2_tlb_miss_percent",
                "branches",
                "mispredicts" / "mispredict_percent",
                "fused_branches",
                "software_prefetches",
            ],
            Self::Fetch => measures![
                "op_cache_misses" / "op_cache_miss_percent",
                "icache_misses" / "icache_miss_percent",
                "l2_misses" / "l2_miss_percent",
                "l3_misses" / "l3_miss_percent",
                "l1_tlb_misses" / "l1_tlb_miss_percent",
                "l2_tlb_misses" / "l2_tlb_miss_percent",
                "aborts" / "abort_percent",
            ],
            Self::Hazard => measures![
                "hazards" / "hazard_percent",
                "stalls" / "stall_percent",
                "icache_misses" / "icache_miss_percent",
            ],
            Self::Plain => &[],
        }
    }
}

/// How a sample fared, as one word, so that samples which fared alike are counted together.
///
/// The lower half says which measures are known, and which happened. The upper half has the
/// latency, or four bits for each aspect of a SIER.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Outcome(u64);

impl Outcome {
    const TIMED: u32 = 15;
    const HAPPENED: usize = 16;
    const DETAIL: usize = 32;

    #[inline(always)]
    fn new<const N: usize>(measures: [Option<bool>; N]) -> Self {
        let mut word = 0;
        for (index, outcome) in measures.into_iter().enumerate() {
            word |= u64::from(outcome.is_some()) << index;
            word |= u64::from(outcome == Some(true)) << (Self::HAPPENED + index);
        }
        Self(word)
    }

    #[inline(always)]
    fn timed(self, cycles: Option<u32>) -> Self {
        let bits = cycles.map(|cycles| u64::from(cycles) << Self::DETAIL | 1 << Self::TIMED);
        Self(self.0 | bits.unwrap_or(0))
    }

    fn labelled(self, sier: Sier) -> Self {
        let bits = |aspect| Some(u64::from(sier.value(aspect)?.code) << Self::place_of(aspect));
        Self(self.0 | Aspect::ALL.into_iter().filter_map(bits).sum::<u64>())
    }

    fn place_of(aspect: Aspect) -> usize {
        Self::DETAIL + 4 * aspect as usize
    }

    /// Whether the kind's measure of this index happened, if the sample says.
    pub(super) fn of_measure(self, index: usize) -> Option<bool> {
        (self.0 >> index & 1 != 0).then_some(self.0 >> (Self::HAPPENED + index) & 1 != 0)
    }

    /// Whether the measure with the count `key` happened.
    pub(super) fn has(self, kind: Kind, key: &str) -> bool {
        let index = kind
            .measures()
            .iter()
            .position(|measure| measure.count == key);
        index.and_then(|index| self.of_measure(index)) == Some(true)
    }

    pub(super) fn latency(self) -> Option<u32> {
        (self.0 >> Self::TIMED & 1 != 0).then_some((self.0 >> Self::DETAIL) as u32)
    }

    /// Only for [`Kind::Hazard`].
    pub(super) fn value(self, aspect: Aspect) -> Option<&'static Label> {
        aspect.label((self.0 >> Self::place_of(aspect) & 0xf) as u8)
    }
}

pub(crate) struct Observation {
    pub(crate) kind: Kind,
    pub(crate) outcome: Outcome,
    pub(super) access: Option<Access>,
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
            is_misplaced: false,
        }
    }

    /// Only raw data gives the whole `op`.
    #[inline(always)]
    pub(super) fn of_op(access: Option<Access>, op: Option<&Op>) -> Self {
        let memory = access.unwrap_or_default();
        let outcomes = [
            Some(memory.load),
            Some(memory.store),
            memory.l1_miss,
            memory.l2_miss,
            memory.l3_miss,
            memory.l1_tlb_miss,
            memory.l2_tlb_miss,
            op.map(|op| op.branch),
            op.and_then(|op| op.mispredicted),
            op.and_then(|op| Some(op.fused? && op.branch)),
            op.and_then(|op| op.software_prefetch),
        ];
        Self {
            access,
            is_misplaced: op.is_some_and(|op| op.rip.is_none()),
            ..Self::new(Kind::Op, Outcome::new(outcomes).timed(memory.miss_latency))
        }
    }

    #[inline(always)]
    pub(super) fn of_ibs(ibs: &Ibs) -> Self {
        match ibs.op() {
            Some(op) => Self::of_op(op.access(), Some(&op)),
            None => ibs.fetch().as_ref().map_or(Self::PLAIN, Self::of_fetch),
        }
    }

    fn of_fetch(fetch: &Fetch) -> Self {
        let outcomes = [
            fetch.op_cache_miss,
            fetch.icache_miss,
            fetch.l2_miss,
            fetch.l3_miss,
            fetch.l1_tlb_miss,
            fetch.l2_tlb_miss,
            Some(!fetch.completed),
        ];
        let latency = fetch.latency.map(u32::from);
        Self::new(Kind::Fetch, Outcome::new(outcomes).timed(latency))
    }

    pub(super) fn of_hazard(sier: Sier) -> Self {
        let outcomes = [Aspect::Hazard, Aspect::Stall, Aspect::Icache].map(|a| sier.was_harmful(a));
        Self::new(Kind::Hazard, Outcome::new(outcomes).labelled(sier))
    }
}
