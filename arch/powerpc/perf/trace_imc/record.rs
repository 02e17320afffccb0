// SPDX-License-Identifier: GPL-2.0

//! One record, and how to read it while the hardware writes.

use kernel::{
    bitfield,
    perf::{
        buffered::Mode,
        Local, //
    },
    prelude::*, //
};

/// The big-endian 64-bit words in a record.
pub(crate) const WORDS: usize = 8;

/// The words that matter. Four counters lie between the last two.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Timebase = 0,
    Ip = 1,
    Val = 2,
    /// The low bits of the timebase again.
    Seal = 7,
}

bitfield! {
    /// The time of a record.
    struct Timebase(u64) {
        /// What [`Word::Seal`] repeats.
        41:0 sealed;
    }
}

bitfield! {
    /// An address, or [`Word::Val`].
    struct Tagged(u64) {
        /// The quadrant of an address. In ISA 3.1's `val`, the HV and PR bits of the MSR.
        63:62 tag;
    }
}

/// The architecture version, which decides what tells a record's mode.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    /// POWER9.
    V30,
    /// POWER10 and later.
    V31,
}

/// A ring of records that may change at any time.
pub(crate) trait Buffer: Copy {
    /// How many records it holds.
    fn slots(self) -> usize;

    /// Loads a word afresh, in the CPU's byte order. Fails if there is no such slot.
    fn load(self, slot: usize, word: Word) -> Result<u64>;

    /// Keeps later loads from passing earlier ones.
    fn order_loads(self);

    /// A word of the reader's own for each slot.
    fn marks(&self) -> &[Local<u32>];

    /// Reads the clock that the host's records are stamped with.
    fn timebase(self) -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) timebase: u64,
    pub(crate) ip: u64,
    val: u64,
}

impl Record {
    /// Reads a record, unless it is torn.
    ///
    /// The loads run against the order of the words. The seal then shows that one write had ended
    /// before the body was read, and the timebase that the next had not begun after.
    pub(crate) fn read(buffer: impl Buffer, slot: usize) -> Option<Self> {
        let load = |word| buffer.load(slot, word).ok();

        let seal = load(Word::Seal)?;
        buffer.order_loads();
        let (ip, val) = (load(Word::Ip)?, load(Word::Val)?);
        buffer.order_loads();
        let timebase = load(Word::Timebase)?;

        (Timebase::from_raw(timebase).sealed() == seal).then_some(Self { timebase, ip, val })
    }

    /// Only from POWER10 on does a record tell.
    pub(crate) fn is_guests(&self, isa: Isa) -> bool {
        matches!(self.mode(isa), Mode::GuestKernel | Mode::GuestUser)
    }

    pub(crate) fn mode(&self, isa: Isa) -> Mode {
        // The host kernel runs as the hypervisor, but perf finds no symbols for that mode.
        const BY_HV_PR: [Mode; 4] = [Mode::GuestKernel, Mode::GuestUser, Mode::Kernel, Mode::User];
        let tag = |word| Tagged::from_raw(word).tag().get();

        match isa {
            Isa::V30 if tag(self.ip) == 3 => Mode::Kernel,
            Isa::V30 => Mode::User,
            // Two bits cannot index past the table.
            Isa::V31 => BY_HV_PR[tag(self.val) as usize],
        }
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(trace_imc_record)]
mod tests {
    use super::*;
    use core::cell::Cell;

    const OLD: [u64; WORDS] = [0xc00_0000_0010, 1, 2, 0, 0, 0, 0, 0x10];
    const NEW: [u64; WORDS] = [0xc00_0000_0020, 3, 4, 0, 0, 0, 0, 0x20];

    /// A slot that changes from `OLD` to `NEW`. Load `n` finds `written[n]` words rewritten.
    struct Rewritten {
        written: [usize; 4],
        loads: Cell<usize>,
    }

    impl Buffer for &Rewritten {
        fn slots(self) -> usize {
            1
        }

        fn load(self, _: usize, word: Word) -> Result<u64> {
            let written = self.written[self.loads.replace(self.loads.get() + 1)];
            let word = word as usize;

            Ok(if word < written { NEW[word] } else { OLD[word] })
        }

        fn order_loads(self) {}

        fn marks(&self) -> &[Local<u32>] {
            &[]
        }

        fn timebase(self) -> u64 {
            0
        }
    }

    /// However a rewrite interleaves with the four loads, the record is old, new or refused.
    #[test]
    fn a_rewritten_record_is_never_mixed() {
        const STATES: usize = WORDS + 1;

        for schedule in 0..STATES.pow(4) {
            let written = [0, 1, 2, 3].map(|load| schedule / STATES.pow(load) % STATES);
            if !written.is_sorted() {
                continue;
            }

            let loads = Cell::new(0);
            let slot = Rewritten { written, loads };
            let found = Record::read(&slot, 0).map(|r| [r.timebase, r.ip, r.val]);

            assert_eq!(slot.loads.get(), 4);
            match written {
                [_, _, _, 0] => assert_eq!(found, OLD.first_chunk().copied()),
                [WORDS, ..] => assert_eq!(found, NEW.first_chunk().copied()),
                _ => assert_eq!(found, None),
            }
        }
    }

    fn mode(isa: Isa, ip: u64, val: u64) -> Mode {
        let timebase = 1;

        Record { timebase, ip, val }.mode(isa)
    }

    /// On POWER10 a `val` that starts 00, 40, 80 or c0 gives the mode, whatever the address.
    #[test]
    fn hv_and_pr_give_the_mode() {
        for ip in [0x1000, 0xc000_0000_0000_1000] {
            assert_eq!(mode(Isa::V31, ip, 0x00 << 56), Mode::GuestKernel);
            assert_eq!(mode(Isa::V31, ip, 0x40 << 56), Mode::GuestUser);
            assert_eq!(mode(Isa::V31, ip, 0x80 << 56), Mode::Kernel);
            assert_eq!(mode(Isa::V31, ip, 0xc0 << 56), Mode::User);
        }
    }

    #[test]
    fn the_address_gives_the_mode_on_power9() {
        for val in [0, !0] {
            assert_eq!(mode(Isa::V30, 0xbfff_ffff_ffff_fffc, val), Mode::User);
            assert_eq!(mode(Isa::V30, 0xc000_0000_0000_0000, val), Mode::Kernel);
        }
    }
}
