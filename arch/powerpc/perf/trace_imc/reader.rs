// SPDX-License-Identifier: GPL-2.0

//! Finds the records that are new since the last look.
//!
//! The hardware does not show its write pointer, wraps without notice, and may or may not go back
//! to the first slot when it is restarted. Timebases are all there is to go by, so the buffer is
//! never written to and any number of readers can follow it.

use crate::record::{
    Buffer,
    Record,
    Word, //
};
use kernel::perf::Local;

kernel::nmi_safe! {
    /// A reader's place in a buffer.
    #[derive(Default)]
    pub(crate) struct Reader {
        /// The slot after the last record that was read.
        next: Local<usize>,
        /// Records up to this timebase are old.
        seen: Local<u64>,
        /// No record has been read since the hardware may have been restarted.
        restarted: Local<bool>,
    }
}

impl Reader {
    /// Passes over all that was written up to `now`.
    pub(crate) fn skip_to(&self, buffer: impl Buffer, now: u64) {
        self.read(buffer, now, |unread| unread.for_each(drop));
        self.seen.set(now);
        self.restarted.set(true);
    }

    /// Lets `consume` take the new records up to `now`, if there may be any. Returns how many
    /// records are known to be lost.
    #[inline]
    pub(crate) fn read<B: Buffer>(
        &self,
        buffer: B,
        now: u64,
        consume: impl FnOnce(&mut Unread<B>),
    ) -> u64 {
        let (next, span) = (self.next.get(), now.saturating_sub(self.seen.get()));
        let window = Window { buffer, now, span };
        let Some((slot, wrapped)) = window.oldest(next) else {
            return 0;
        };

        // Whole laps leave no trace, and after a restart the first lap has two possible origins.
        let lost = match (wrapped, self.restarted.get()) {
            (false, _) => 0,
            (true, false) => window.distance(next, slot),
            (true, true) => window.distance(next, slot).min(slot),
        };
        let mut unread = Unread { window, slot, lost };

        consume(&mut unread);
        if unread.window.span == span {
            return 0;
        }
        self.next.set(window.wrap(unread.slot));
        self.seen.set(unread.window.seen());
        self.restarted.set(false);
        unread.lost as u64
    }
}

/// The records of a buffer from the last `span` ticks up to `now`.
#[derive(Clone, Copy)]
struct Window<B> {
    buffer: B,
    now: u64,
    span: u64,
}

impl<B: Buffer> Window<B> {
    fn seen(self) -> u64 {
        self.now.wrapping_sub(self.span)
    }

    /// Wraps around for a record later than `now`, which so falls outside the window too.
    #[inline]
    fn age(self, record: &Record) -> u64 {
        self.now.wrapping_sub(record.timebase)
    }

    fn wrap(self, slot: usize) -> usize {
        if slot < self.buffer.slots() {
            slot
        } else {
            0
        }
    }

    fn after(self, slot: usize) -> usize {
        self.wrap(slot.wrapping_add(1))
    }

    fn before(self, slot: usize) -> usize {
        (slot.checked_sub(1)).unwrap_or(self.buffer.slots().wrapping_sub(1))
    }

    fn distance(self, from: usize, to: usize) -> usize {
        let lap = if to < from { self.buffer.slots() } else { 0 };

        to.wrapping_add(lap).wrapping_sub(from)
    }

    /// Returns a slot's timebase if it is not old, even if the record is torn or later than `now`.
    fn written(self, slot: usize) -> Option<u64> {
        (self.buffer.load(slot, Word::Timebase).ok()).filter(|&timebase| timebase > self.seen())
    }

    #[inline]
    fn record(self, slot: usize) -> Option<Record> {
        Record::read(self.buffer, slot).filter(|record| self.age(record) < self.span)
    }

    /// Returns the slot of the oldest new record, and whether the newest is right behind it.
    fn oldest(self, next: usize) -> Option<(usize, bool)> {
        // The middle one is for a record that was still on its way when the reader skipped ahead.
        let origins = [next, self.after(next), 0].into_iter();
        let (mut timebase, mut slot) =
            (origins.filter_map(|slot| Some((self.written(slot)?, slot)))).min()?;

        for _ in 0..self.buffer.slots() {
            match self.written(self.before(slot)) {
                None => return Some((slot, false)),
                Some(earlier) if earlier < timebase => {
                    (timebase, slot) = (earlier, self.before(slot))
                }
                Some(_) => break,
            }
        }
        Some((slot, true))
    }

    /// Looks past `slot`, which gave no record. Returns the next slot that does, and how many on
    /// the way were torn or overwritten. Such slots at the very end wait for the next look.
    #[cold]
    #[inline(never)]
    fn resume(buffer: B, now: u64, span: u64, slot: usize) -> Option<(usize, usize)> {
        // Taking `self` would keep the caller's copy out of registers.
        let window = Self { buffer, now, span };
        let mut slot = window.wrap(slot);

        for damaged in 0..buffer.slots() {
            if window.written(slot).is_none() {
                break;
            }
            if window.record(slot).is_some() {
                return Some((slot, damaged));
            }
            slot = window.after(slot);
        }
        window.record(0).map(|_| (0, 0))
    }
}

/// New records, oldest first.
///
/// Each makes its slot old, and the hardware only adds ones later than `now`. So there are at most
/// as many as slots.
pub(crate) struct Unread<B> {
    window: Window<B>,
    /// May be one past the last.
    slot: usize,
    lost: usize,
}

impl<B: Buffer> Iterator for Unread<B> {
    type Item = Record;

    #[inline(always)]
    fn next(&mut self) -> Option<Record> {
        loop {
            if let Some(record) = self.window.record(self.slot) {
                self.window.span = self.window.age(&record);
                self.slot = self.slot.wrapping_add(1);
                return Some(record);
            }

            // This repeats only if the hardware overwrites the slot that `resume` has just found.
            let Window { buffer, now, span } = self.window;
            let (slot, damaged) = Window::resume(buffer, now, span, self.slot)?;
            self.slot = slot;
            self.lost = self.lost.wrapping_add(damaged);
        }
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kernel::prelude::kunit_tests(trace_imc_reader)]
mod tests {
    use super::*;
    use core::cell::Cell;
    use kernel::prelude::*;

    const TORN: u64 = 1 << 63;

    /// Four slots, each given by its timebase.
    #[derive(Default)]
    struct Ring([Cell<u64>; 4]);

    impl Buffer for &Ring {
        fn slots(self) -> usize {
            self.0.len()
        }

        fn load(self, slot: usize, word: Word) -> Result<u64> {
            let stored = self.0.get(slot).ok_or(ERANGE)?.get();

            Ok(match word {
                Word::Seal => stored,
                _ => stored & !TORN,
            })
        }

        fn order_loads(self) {}
    }

    /// Returns the timebases that `reader` finds at `now`, padded with zeroes, and the loss.
    fn read(reader: &Reader, slots: [u64; 4], now: u64) -> ([u64; 5], u64) {
        let mut found = [0; 5];
        let lost = reader.read(&Ring(slots.map(Cell::new)), now, |unread| {
            (found.iter_mut().zip(unread)).for_each(|(found, record)| *found = record.timebase)
        });

        (found, lost)
    }

    fn started(slots: [u64; 4], now: u64) -> Reader {
        let reader = Reader::default();

        reader.skip_to(&Ring(slots.map(Cell::new)), now);
        reader
    }

    /// A wrapped buffer with timebases 50, 60, 30, 40 gives all four in order, and a loss of two.
    #[test]
    fn case_22_a_wrapped_buffer_reads_in_order() {
        let reader = started([0; 4], 5);

        let wrapped = [50, 60, 30, 40];
        assert_eq!(read(&reader, wrapped, 99), ([30, 40, 50, 60, 0], 2));
        assert_eq!(read(&reader, wrapped, 99), ([0; 5], 0));
    }

    #[test]
    fn a_slot_overwritten_during_the_read_costs_one_record() {
        let reader = started([0; 4], 5);

        let slots = [50, 20, 30, 40];
        assert_eq!(read(&reader, slots, 45), ([20, 30, 40, 0, 0], 1));
        assert_eq!(read(&reader, slots, 55), ([50, 0, 0, 0, 0], 0));
    }

    #[test]
    fn a_torn_record_is_lost_only_once_another_follows() {
        let reader = started([0; 4], 5);

        let torn = 20 | TORN;
        assert_eq!(read(&reader, [10, torn, 0, 0], 99), ([10, 0, 0, 0, 0], 0));
        assert_eq!(read(&reader, [10, torn, 0, 0], 99), ([0; 5], 0));
        assert_eq!(read(&reader, [10, torn, 30, 0], 99), ([30, 0, 0, 0, 0], 1));
    }

    /// The C driver clears the first timebase, here that of the newest record or of an older one.
    #[test]
    fn finds_where_the_c_driver_left_off() {
        let reader = started([0, 2, 3, 4], 9);
        assert_eq!(read(&reader, [0, 10, 3, 4], 99), ([10, 0, 0, 0, 0], 0));

        let reader = started([0, 6, 7, 4], 9);
        assert_eq!(read(&reader, [0, 6, 7, 10], 99), ([10, 0, 0, 0, 0], 0));
    }

    #[test]
    fn follows_a_rewind_between_two_reads() {
        let reader = started([1, 2, 0, 0], 5);

        assert_eq!(read(&reader, [20, 2, 10, 0], 99), ([10, 20, 0, 0, 0], 0));
    }

    /// Every way to write `old` records, restart, and write two bursts of up to two laps less one.
    #[test]
    fn reads_the_newest_lap_whether_or_not_a_restart_rewinds() {
        for scenario in 0..2 * 8 * 8 * 8 {
            let [old, first, second, rewinds] = [0, 3, 6, 9].map(|bits| scenario >> bits & 7);
            let (mut slots, mut pointer, mut now) = ([0; 4], 0, 0);
            let mut write = |count, rewind| {
                pointer = if rewind { 0 } else { pointer };
                for _ in 0..count {
                    now += 1;
                    slots[pointer] = now;
                    pointer = (pointer + 1) % slots.len();
                }
                (slots, now)
            };

            let (before, start) = write(old, false);
            let reader = started(before, start);
            write(0, rewinds == 1);

            for count in [first, second] {
                let (slots, now) = write(count, false);
                let (found, lost) = read(&reader, slots, now);
                let kept = count.min(4);
                let newest = [0, 1, 2, 3, 4].map(|n| if n < kept { now - kept + n + 1 } else { 0 });

                assert_eq!(found, newest);
                assert!(lost <= count - kept);
                assert!(lost == count - kept || now - count == start);
            }
        }
    }
}
