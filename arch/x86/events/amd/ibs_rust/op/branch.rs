// SPDX-License-Identifier: GPL-2.0

//! The one branch that an op sample can put in a branch stack.

use crate::{
    chip::Chip,
    hw::{
        self,
        Lazy, //
    },
    regs::{
        is_kernel,
        OpCtl,
        OpData, //
    },
    terms::FALL_THROUGH, //
};
use kernel::{
    perf::{
        Attr,
        Branch,
        BranchFilter::*,
        BranchFilters,
        BranchKind,
        Config, //
    },
    prelude::*, //
};

/// Refuses a branch stack that IBS cannot give, or that another PMU gives better.
pub(super) fn check(chip: &Chip, attr: &Attr) -> Result {
    let levels = User | Kernel | Hypervisor;
    let details = NoFlags | NoCycles | TypeSave | HardwareIndex | PrivilegeSave;
    let honoured = (levels | details | Any | AnyReturn).contains_all(attr.branches)
        && attr.branches.contains_any(Any | AnyReturn);
    let has_targets = chip.caps.branch_target() && !chip.unreliable_targets;
    // The core PMU sends its precise events here. `cycles` must not be made to count ops, and a
    // branch record would serve any of them better.
    let counts_ops = OpCtl::from(attr.word(Config::Word0)).count_ops();
    let belongs_to_core = attr.precision != 0 && (!counts_ops || chip.has_branch_record);

    match has_targets && honoured && !belongs_to_core {
        true => Ok(()),
        false => Err(EOPNOTSUPP),
    }
}

/// Which branches an event wants in its stacks.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    filters: BranchFilters,
    fall_through: bool,
}

/// Whether the branch of an op may lie after the op's address.
fn may_be_fused(chip: &Chip, data: OpData) -> bool {
    chip.fuses_silently || chip.caps.fusion_mark() && data.fused()
}

/// Returns the address of the branch in the op at `ip`, which went to `target`.
fn source(chip: &Chip, ip: u64, data: OpData, target: u64) -> Option<u64> {
    if !may_be_fused(chip, data) {
        return Some(ip);
    }

    // Only a conditional branch is fused. Anything else means that the code has changed since.
    let branch = hw::next_branch(ip, target).filter(|b| b.offset == 0 || b.conditional)?;
    Some(ip.wrapping_add_signed(branch.offset.into()))
}

/// Returns the addresses of a branch that was not taken, and of the instruction after it. No
/// document says what BRTARGET holds then.
fn fall_through(chip: &Chip, ip: u64, data: OpData) -> Option<(u64, u64)> {
    let branch = hw::next_branch(ip, ip)?;
    let from = ip.wrapping_add_signed(branch.offset.into());
    let is_in_place = from == ip || may_be_fused(chip, data);

    (branch.conditional && branch.length != 0 && is_in_place)
        .then_some((from, from.wrapping_add_signed(branch.length.into())))
}

impl Wanted {
    pub(super) fn new(attr: &Attr) -> Self {
        Self {
            filters: attr.branches,
            fall_through: attr.get(&FALL_THROUGH) != 0,
        }
    }

    fn admits_target(&self, to: u64) -> bool {
        to != 0
            && self
                .filters
                .contains(if is_kernel(to) { Kernel } else { User })
    }

    /// Returns the op at `ip` if it is such a branch, and any code that it takes can be read.
    #[inline(always)]
    pub(super) fn find(
        &self,
        chip: &Chip,
        ip: u64,
        data: OpData,
        target: &mut Lazy,
    ) -> Option<Branch> {
        let is_of_kind = data.branch() && (data.is_return() || self.filters.contains(Any));
        // A return to user mode would show where in the kernel it came from.
        let leaks = is_kernel(ip) && !self.filters.contains(Kernel);
        if !is_of_kind || leaks {
            return None;
        }

        let (from, to) = if data.taken() {
            let to = Some(target.get()).filter(|&to| self.admits_target(to))?;

            (source(chip, ip, data, to)?, to)
        } else if self.fall_through && self.admits_target(ip) {
            fall_through(chip, ip, data)?
        } else {
            return None;
        };

        Some(Branch {
            from,
            to,
            to_kernel: is_kernel(to),
            mispredicted: data.mispredicted(),
            kind: match data.is_return() {
                true => BranchKind::Return,
                false => BranchKind::Unknown,
            },
        })
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(amd_ibs_rust_branch)]
mod tests {
    use super::*;

    #[test]
    fn precise_events_of_ops_are_left_to_a_branch_record() {
        let mut chip = Chip::example(0x19, 0x11, 0xbff);
        let mut attr = Attr::default();

        (attr.branches, attr.precision) = (Any | User, 2);
        attr.config[0] = OpCtl::COUNT_OPS_MASK;
        assert_eq!(check(&chip, &attr), Ok(()));
        chip.has_branch_record = true;
        assert_eq!(check(&chip, &attr), Err(EOPNOTSUPP));
        attr.precision = 0;
        assert_eq!(check(&chip, &attr), Ok(()));
    }
}
