// SPDX-License-Identifier: GPL-2.0

//! The events that the core schedules together.

use crate::{
    bindings::perf_event,
    container_of, //
};
use core::iter::successors;

/// Returns the other members of the group that `event` is in, or is about to join.
///
/// # Safety
///
/// While the result is in use, the caller holds the mutex or the lock of the leader's context, or
/// has interrupts off on the CPU where the group runs. Or `event` is a new leader.
pub(super) unsafe fn others(event: *mut perf_event) -> impl Iterator<Item = *mut perf_event> {
    // SAFETY: By the safety requirements the group does not change.
    let leader = unsafe { (*event).group_leader };

    successors(Some(leader), move |&member| {
        // SAFETY: As above. The list is a ring through the leader and each of its siblings. A
        // user may name a sibling as the leader, which the core refuses later.
        let next = unsafe { container_of!((*member).sibling_list.next, perf_event, sibling_list) };

        (next != leader).then_some(next)
    })
    .filter(move |&member| member != event)
}
