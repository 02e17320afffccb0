// SPDX-License-Identifier: GPL-2.0

//! Decides whether a user wants an op, by what kind it is and how it fared.

use crate::{
    chip::Chip,
    filter::Dropped,
    hw::Data,
    regs::{
        OpData,
        OpData3, //
    },
    terms::*, //
};
use kernel::{
    perf::Attr,
    prelude::*, //
};

const ANY_ACCESS: u64 = OpData3::LOAD_MASK | OpData3::STORE_MASK;

/// The registers that it took to decide.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    pub(super) data: Option<OpData>,
    pub(super) access: Option<OpData3>,
}

/// How an access must have fared: some flags of OP_DATA3, and a least latency.
///
/// Rotated until the latency is below the flags, the values that pass form a single range.
#[derive(Clone, Copy)]
struct Outcome {
    mask: u64,
    lowest: u64,
    span: u64,
}

impl Outcome {
    /// The flags of `mask` must equal those of `flags`.
    fn new(mask: OpData3, flags: OpData3, least_latency: u16) -> Self {
        Self {
            mask: u64::from(mask) | OpData3::MISS_LATENCY_MASK,
            lowest: Self::rotate(flags.into()) | u64::from(least_latency),
            span: (u16::MAX - least_latency).into(),
        }
    }

    #[inline(always)]
    fn rotate(bits: u64) -> u64 {
        bits.rotate_right(OpData3::MISS_LATENCY_SHIFT)
    }

    #[inline(always)]
    fn admits(&self, bits: u64) -> bool {
        Self::rotate(bits & self.mask).wrapping_sub(self.lowest) <= self.span
    }
}

/// An event's terms, as masks of the registers.
#[derive(Clone, Copy)]
pub(super) struct Selection {
    /// The bits of OP_DATA that must all be set.
    branch_bits: u64,
    /// The bits of OP_DATA3 of which one must be set. 0 if that register does not matter.
    access_kinds: u64,
    /// Any branch will do in place of `access_kinds`, since `outcome` asks nothing.
    or_any_branch: bool,
    /// The bits of OP_DATA3 of which a branch needs one in place of `access_kinds`. Without an
    /// access, `outcome` would judge stale bits.
    or_branch_with: u64,
    outcome: Outcome,
}

impl Selection {
    /// `ldlat` is that term's value, or 0. The hardware applies it only in steps of 128 cycles.
    pub(super) fn new(chip: &Chip, attr: &Attr, ldlat: u16, streaming: bool) -> Result<Self> {
        let has = |term| attr.get(&term) != 0;
        let [load, store, branch] = [LOAD_FILTER, STORE_FILTER, BRANCH_FILTER].map(has);
        let [l1_miss, tlb_miss] = [L1_MISS, TLB_MISS].map(has);
        let mispredict = has(MISPREDICT) || has(BRANCH_MISSES);
        let min_latency = attr.get(&MIN_LATENCY);
        let (slow, timed) = (min_latency != 0, min_latency != 0 || ldlat != 0);

        // Other kinds go together: a return loads, a call stores, and an update does both.
        if streaming && (mispredict || slow || ((load || branch) && !store)) {
            return Err(EINVAL);
        }

        let access_bits = OpData3::zeroed()
            .with_load(timed)
            .with_l1_miss(timed || l1_miss)
            .with_l1_tlb_miss(tlb_miss)
            .with_address_valid(tlb_miss)
            .with_physical_valid(tlb_miss && chip.caps.dtlb_page_size());
        let named = u64::from(OpData3::zeroed().with_load(load).with_store(store));
        // A mispredicted op is a branch, whichever other kinds would have done.
        let only_branches = branch && (named == 0 || mispredict);
        let or_branch = branch && !only_branches;
        let access_kinds = match (named != 0 && !only_branches, u64::from(access_bits)) {
            (true, _) => named,
            (false, 0) => 0,
            (false, _) => ANY_ACCESS,
        };

        Ok(Self {
            branch_bits: OpData::zeroed()
                .with_branch(only_branches || mispredict)
                .with_mispredicted(mispredict)
                .into(),
            access_kinds,
            or_any_branch: or_branch && u64::from(access_bits) == 0,
            or_branch_with: if or_branch { ANY_ACCESS } else { 0 },
            outcome: Outcome::new(
                access_bits.with_uncached(l1_miss || slow),
                access_bits,
                u16::try_from(min_latency)?.max(ldlat + u16::from(ldlat != 0)),
            ),
        })
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Result<Evidence, Dropped> {
        let branch_with = |bits| {
            let data = Data::Op.read();

            Dropped::when(data & bits != bits).map(|()| Some(data.into()))
        };
        let mut evidence = Evidence::default();

        if self.branch_bits != 0 {
            evidence.data = branch_with(self.branch_bits)?;
        }
        if self.access_kinds != 0 {
            let bits = Data::Op3.read();
            let is_named = bits & self.access_kinds != 0;

            if is_named || !self.or_any_branch {
                Dropped::when(!is_named && bits & self.or_branch_with == 0)?;
                Dropped::when(!self.outcome.admits(bits))?;
            }
            if !is_named {
                evidence.data = branch_with(OpData::BRANCH_MASK)?;
            }
            evidence.access = Some(bits.into());
        }
        Ok(evidence)
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(amd_ibs_rust_selection)]
mod tests {
    use super::*;

    #[test]
    fn no_latency_makes_up_for_a_wrong_flag() {
        let (missed_load, hit, uncached, other_bits) =
            (0x81, 0x01, 0x4081, 0xffff << 48 | 0x6_0000);
        let slow = Outcome::new(uncached.into(), missed_load.into(), 200);

        for (latency, is_slow) in [(0, false), (199, false), (200, true), (0xffff, true)] {
            let admits = |flags: u64| slow.admits(other_bits | latency << 32 | flags);

            assert_eq!(admits(missed_load), is_slow);
            assert!(!admits(hit) && !admits(uncached));
        }
    }
}
