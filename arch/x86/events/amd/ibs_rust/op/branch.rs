// SPDX-License-Identifier: GPL-2.0

//! The one branch that an op sample can put in a branch stack.

use crate::{
    chip::Chip,
    regs::{
        is_kernel,
        OpData, //
    }, //
};
use kernel::{
    perf::{
        Attr,
        Branch,
        BranchFilter::*,
        BranchFilters,
        BranchKind, //
    },
    prelude::*, //
};

/// Refuses a branch stack that IBS cannot give, or that another PMU gives better.
pub(super) fn check(chip: &Chip, attr: &Attr) -> Result {
    let levels = User | Kernel | Hypervisor;
    let details = NoFlags | NoCycles | TypeSave | HardwareIndex | PrivilegeSave;
    let honoured = (levels | details | Any | AnyReturn).contains_all(attr.branches)
        && attr.branches.contains_any(Any | AnyReturn);
    // A plain `perf record -b` tries a precise event first, which the core PMU sends here.
    let would_displace_record = chip.has_branch_record && attr.precision != 0;

    match chip.caps.branch_target() && honoured && !would_displace_record {
        true => Ok(()),
        false => Err(EOPNOTSUPP),
    }
}

/// Returns the op at `from` if it is a taken branch that passes `filters`.
#[inline(always)]
pub(super) fn taken(
    filters: BranchFilters,
    from: u64,
    data: OpData,
    read_target: impl FnOnce() -> u64,
) -> Option<Branch> {
    if !(data.branch() && data.taken() && (data.is_return() || filters.contains(Any))) {
        return None;
    }

    let to = read_target();
    let to_kernel = is_kernel(to);
    let wanted = filters.contains(if to_kernel { Kernel } else { User });
    // A return to user mode would show where in the kernel it came from.
    let leaks = is_kernel(from) && !filters.contains(Kernel);

    (to != 0 && wanted && !leaks).then_some(Branch {
        from,
        to,
        to_kernel,
        mispredicted: data.mispredicted(),
        kind: match data.is_return() {
            true => BranchKind::Return,
            false => BranchKind::Unknown,
        },
    })
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(amd_ibs_rust_branch)]
mod tests {
    use super::*;

    #[test]
    fn precise_events_are_left_to_a_branch_record() {
        let mut chip = Chip::example(0x19, 0x11, 0xbff);
        let mut attr = Attr::default();

        (attr.branches, attr.precision) = (Any | User, 2);
        assert_eq!(check(&chip, &attr), Ok(()));
        chip.has_branch_record = true;
        assert_eq!(check(&chip, &attr), Err(EOPNOTSUPP));
        attr.precision = 0;
        assert_eq!(check(&chip, &attr), Ok(()));
    }
}
