// SPDX-License-Identifier: GPL-2.0

//! What the handler and the callbacks of one sampler share on one CPU.

use crate::hw;
use kernel::perf::Local;

/// A CPU holds one NMI while it handles another, and merges the rest. More debts than that would
/// never be paid, and would hide foreign NMIs.
const MOST_OWED: u8 = 2;

/// An NMI is late by microseconds. One that comes after this many nanoseconds is someone else's,
/// such as a request for a crash dump.
const DEBT_LIFETIME: u64 = 1_000_000_000;

kernel::nmi_safe! {
    #[derive(Default)]
    pub(crate) struct State {
        /// A valid bit is news: the hardware is armed, or about to be.
        pub(crate) running: Local<bool>,
        /// `stop` is under way.
        pub(crate) stopping: Local<bool>,
        /// While the handler delivers a sample, the control value that it will re-arm with. 0 at
        /// other times, and once the core has stopped the event.
        pub(crate) rearm: Local<u64>,
        /// The control value of a sample whose NMI landed in `stop`, or 0.
        pub(crate) noted: Local<u64>,
        /// The `stop` that is under way may leave an NMI behind.
        expected: Local<bool>,
        /// The NMIs of samples that `stop` took. A later sample does not pay for one: if the old
        /// NMI finds it, its own finds nothing.
        owed: Local<u8>,
        /// A `stop` could not tell whether it wiped a sample.
        maybe_owed: Local<bool>,
        /// Spares a foreign NMI the look at the three above, once they have all been found clear.
        in_debt: Local<bool>,
        /// When the latest debt arose.
        indebted_at: Local<u64>,
    }
}

impl State {
    fn forget_old_debts(&self, now: u64) {
        if now.wrapping_sub(self.indebted_at.get()) > DEBT_LIFETIME {
            self.owed.set(0);
            self.maybe_owed.set(false);
        }
    }

    pub(crate) fn expect_late_nmi(&self) {
        let now = hw::now();

        self.forget_old_debts(now);
        self.indebted_at.set(now);
        // In this order it comes out right wherever the NMI lands.
        self.expected.set(true);
        self.in_debt.set(true);
        if self.noted.get() != 0 {
            self.expected.set(false);
        }
    }

    /// Leaves a sample for `stop` to deliver. Returns false if its NMI has been here before.
    pub(crate) fn note(&self, ctl: u64) -> bool {
        let first = self.noted.get() == 0;

        if first {
            self.noted.set(ctl);
            self.expected.set(false);
        }
        first
    }

    /// Ends a `stop`. If its NMI lands in here, one too many is claimed, and never one too few.
    pub(crate) fn book_late_nmi(&self, saw_sample: bool) {
        if self.expected.get() {
            match saw_sample {
                true => (self.owed).set(self.owed.get().saturating_add(1).min(MOST_OWED)),
                false => self.maybe_owed.set(true),
            }
            self.expected.set(false);
        }
    }

    /// Returns whether an NMI that brought no sample is this sampler's.
    pub(crate) fn claim_late_nmi(&self) -> bool {
        self.in_debt.get() && self.pay()
    }

    fn pay(&self) -> bool {
        self.forget_old_debts(hw::now());
        if let Some(rest) = self.owed.get().checked_sub(1) {
            self.owed.set(rest);
        } else if !self.expected.replace(false) && !self.maybe_owed.replace(false) {
            self.in_debt.set(false);
        }
        self.in_debt.get()
    }
}
