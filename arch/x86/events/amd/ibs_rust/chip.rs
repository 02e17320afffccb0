// SPDX-License-Identifier: GPL-2.0

//! What differs between processors.

use crate::{
    hw::CpuId,
    regs::Caps, //
};

/// A processor's IBS capabilities and faults.
#[derive(Clone, Copy)]
pub(crate) struct Chip {
    pub(crate) caps: Caps,
    /// Erratum 420: clearing the enable bit together with the period can leave an NMI stuck.
    pub(crate) stops_in_two_steps: bool,
    /// The fetch count restarts only when the enable bit goes from 0 to 1.
    pub(crate) fetch_needs_enable_edge: bool,
    /// Erratum 1197: a fetch sample with address 0 is bogus.
    pub(crate) bogus_zero_fetches: bool,
    /// Erratum 1238: a fetch's L1-miss bit is wrong.
    pub(crate) unreliable_fetch_misses: bool,
    /// Erratum 1285: a sample may raise no NMI.
    pub(crate) loses_nmis: bool,
    /// Erratum 1293: OP_DATA2 and the L2-miss bit are wrong for prefetches and joined misses.
    pub(crate) unreliable_sources: bool,
    /// Whether [`OpData2::owned`](crate::regs::OpData2::owned) means anything.
    pub(crate) reports_line_state: bool,
    /// The load-latency filter works only together with the L3-miss filter.
    pub(crate) latency_needs_l3_miss: bool,
    /// The core PMU can record whole stacks of branches.
    pub(crate) has_branch_record: bool,
}

impl Chip {
    pub(crate) fn new(id: CpuId) -> Self {
        let early_zen3 = matches!((id.family, id.model), (0x19, ..=0x0f));
        let zen3 = early_zen3 || matches!((id.family, id.model), (0x19, 0x20..=0x5f));

        Self {
            caps: id.caps.into(),
            stops_in_two_steps: id.family == 0x10,
            fetch_needs_enable_edge: matches!(id.family, 0x16..=0x18),
            bogus_zero_fetches: early_zen3,
            unreliable_fetch_misses: early_zen3,
            loses_nmis: zen3,
            unreliable_sources: early_zen3,
            reports_line_state: !zen3,
            latency_needs_l3_miss: id.zen5,
            has_branch_record: id.branch_record,
        }
    }

    #[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
    pub(crate) fn example(family: u8, model: u8, caps: u32) -> Self {
        Self::new(CpuId {
            caps,
            family,
            model,
            zen5: family == 0x1a && model < 0x50,
            branch_record: false,
        })
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kernel::macros::kunit_tests(amd_ibs_rust_chip)]
mod tests {
    use super::*;

    #[test]
    fn errata_stop_at_their_last_model() {
        assert!(Chip::example(0x19, 0x0f, 0x3ff).bogus_zero_fetches);
        assert!(!Chip::example(0x19, 0x10, 0xbff).bogus_zero_fetches);
        assert!(Chip::example(0x18, 0, 0x3ff).fetch_needs_enable_edge);
        assert!(!Chip::example(0x15, 0x60, 0x7ff).fetch_needs_enable_edge);
    }

    #[test]
    fn only_zen3_lacks_the_line_state() {
        for (model, reports) in [(0x0f, false), (0x10, true), (0x20, false), (0x60, true)] {
            assert_eq!(
                Chip::example(0x19, model, 0x3ff).reports_line_state,
                reports
            );
        }
    }
}
