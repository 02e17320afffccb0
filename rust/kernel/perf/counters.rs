// SPDX-License-Identifier: GPL-2.0

//! Which event takes which counter.

use super::{
    group,
    private::Private,
    Context,
    Driver,
    PmuCpu, //
};
use crate::{
    bindings,
    prelude::*, //
};

/// The most events that a PMU can have on one CPU at a time.
pub const MAX_COUNTERS: usize = u8::BITS as usize;

/// For each of several events, a bit for each counter that it may take.
#[derive(Default)]
struct Demand {
    allowed: [u8; MAX_COUNTERS],
    events: usize,
}

impl Demand {
    /// Returns [`None`] if there are more events than any PMU has counters.
    fn of(events: impl Iterator<Item = u8>) -> Option<Self> {
        let mut demand = Self::default();

        for allowed in events {
            *demand.allowed.get_mut(demand.events)? = allowed;
            demand.events += 1;
        }
        Some(demand)
    }

    /// By Hall's theorem, each event can have a counter of its own if no subset of the events has
    /// fewer counters to choose from than it has members.
    fn fits(&self, free: u8) -> bool {
        (1..1u16 << self.events).all(|subset| {
            let members = (self.allowed.iter().enumerate()).filter(|(n, _)| subset >> n & 1 != 0);
            let choice = members.fold(0, |choice, (_, allowed)| choice | allowed);

            (choice & free).count_ones() >= subset.count_ones()
        })
    }

    /// Returns the first of the `free` counters in `allowed` that leaves room for these events.
    fn first_spare(&self, allowed: u8, free: u8) -> Option<usize> {
        (0..MAX_COUNTERS).find(|n| allowed & free & 1 << n != 0 && self.fits(free & !(1 << n)))
    }
}

/// Returns the demand of those of `event`'s group that are of its PMU and meet `condition`.
///
/// # Safety
///
/// `event` belongs to `T`, and meets the requirements of [`group::others`].
unsafe fn peers<T: Driver>(
    event: *mut bindings::perf_event,
    condition: impl Fn(*mut bindings::perf_event) -> bool,
) -> Option<Demand> {
    // SAFETY: By the safety requirements. A member leaves its group before it is destroyed, but a
    // leader that the user names may have been revoked, which clears its PMU.
    unsafe {
        let peers = group::others(event).filter(|&peer| (*peer).pmu == (*event).pmu);
        let peers = peers.filter(|&peer| condition(peer));

        Demand::of(peers.map(|peer| Private::<T>::of(peer).allowed))
    }
}

/// Refuses an event with which its group could never run.
///
/// # Safety
///
/// `event` is the argument of a running `event_init` callback of `T`, whose context is not
/// [`Context::Software`].
pub(super) unsafe fn check_group<T: Driver>(
    event: *mut bindings::perf_event,
    allowed: u8,
) -> Result {
    // SAFETY: For such a PMU the core holds the mutex of the leader's context.
    let peers = unsafe { peers::<T>(event, |_| true) };

    (peers.and_then(|peers| peers.first_spare(allowed, u8::MAX)))
        .map(drop)
        .ok_or(EINVAL)
}

/// Picks a counter for `event` that leaves one for each member of its group that is yet to be
/// added. So a group that does not fit fails at its first member, and touches no hardware.
///
/// # Safety
///
/// `event` is the argument of a running `add` callback of `T`.
pub(super) unsafe fn choose<T: Driver>(
    cpu: &PmuCpu<T>,
    event: *mut bindings::perf_event,
) -> Option<usize> {
    // SAFETY: The event is open, and the core holds the lock of its context.
    let (allowed, waiting) = unsafe {
        let is_waiting = |peer: *mut bindings::perf_event| {
            (*peer).state == bindings::perf_event_state_PERF_EVENT_STATE_INACTIVE
        };
        let waiting = match T::COUNTERS == 1 || T::CONTEXT == Context::Software {
            true => Demand::default(),
            false => peers::<T>(event, is_waiting)?,
        };

        (Private::<T>::of(event).allowed, waiting)
    };

    waiting.first_spare(allowed, cpu.free_counters())
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(rust_perf_counters)]
mod tests {
    use super::*;

    fn spare(allowed: u8, others: &[u8], free: u8) -> Option<usize> {
        Demand::of(others.iter().copied())?.first_spare(allowed, free)
    }

    #[test]
    fn an_event_leaves_the_counter_that_another_needs() {
        assert_eq!(spare(0b111, &[], 0b110), Some(1));
        assert_eq!(spare(0b111, &[0b001], 0b111), Some(1));
        assert_eq!(spare(0b111, &[0b011, 0b011], 0b111), Some(2));
    }

    #[test]
    fn enough_counters_of_the_wrong_kind_do_not_help() {
        assert_eq!(spare(0b001, &[0b001], 0xff), None);
        assert_eq!(spare(0xff, &[0b011, 0b011, 0b011], 0xff), None);
        assert_eq!(spare(0xff, &[0xff; 7], 0xff), Some(0));
        assert_eq!(spare(0xff, &[0xff; 9], 0xff), None);
    }
}
