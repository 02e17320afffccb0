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

/// An event's terms, as masks of the registers.
#[derive(Clone, Copy)]
pub(super) struct Selection {
    /// The bits of OP_DATA that must all be set.
    branch_bits: u64,
    /// The bits of OP_DATA3 of which one must be set. 0 if that register does not matter.
    access_kinds: u64,
    /// A branch will do in place of `access_kinds`.
    or_branch: bool,
    /// The bits of OP_DATA3 that must equal those of `access_bits`.
    access_mask: u64,
    access_bits: u64,
    least_latency: u64,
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
            or_branch: branch && !only_branches,
            access_mask: access_bits.with_uncached(l1_miss || slow).into(),
            access_bits: access_bits.into(),
            least_latency: min_latency.max(u64::from(ldlat) + u64::from(ldlat != 0)),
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
            let (access, is_named) = (OpData3::from(bits), bits & self.access_kinds != 0);

            Dropped::when(!is_named && !self.or_branch)?;
            Dropped::when(bits & self.access_mask != self.access_bits)?;
            Dropped::when(access.miss_latency().get() < self.least_latency)?;
            if !is_named {
                Dropped::when(self.access_mask != 0 && bits & ANY_ACCESS == 0)?;
                evidence.data = branch_with(OpData::BRANCH_MASK)?;
            }
            evidence.access = Some(access);
        }
        Ok(evidence)
    }
}
