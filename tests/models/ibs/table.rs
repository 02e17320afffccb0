// SPDX-License-Identifier: GPL-2.0

//! The table that a freely running model replays, over and over.

use crate::abi::{
    Registers,
    OP, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Relaxed,
        Release, //
    }, //
};

const HEADER_WORDS: usize = 2;
const ROW_WORDS: usize = 11;
const CAPACITY: usize = HEADER_WORDS + 65536 * ROW_WORDS;

static WORDS: [Atomic<u64>; CAPACITY] = [const { Atomic::new(0) }; CAPACITY];
static LENGTH: Atomic<usize> = Atomic::new(0);

pub(crate) fn append(word: u64) -> Result {
    let length = LENGTH.load(Relaxed);

    WORDS.get(length).ok_or(EFBIG)?.store(word, Relaxed);
    LENGTH.store(length + 1, Release);
    Ok(())
}

/// Overwrites the registers that the row for `index` gives, if the table has rows for `unit`.
pub(crate) fn replay(unit: usize, index: u64, sample: &mut Registers) -> Option<()> {
    let words = &WORDS[..LENGTH.load(Acquire)];
    let word = |at: usize| words.get(at).map(|word| word.load(Relaxed));
    let (ops, fetches) = (word(0)?, word(1)?);
    let row = match unit {
        OP => index.checked_rem(ops)?,
        _ => index.checked_rem(fetches)?.checked_add(ops)?,
    };
    let start = HEADER_WORDS + usize::from(u16::try_from(row).ok()?) * ROW_WORDS;
    let given = word(start)?;

    for (column, register) in sample.iter_mut().enumerate() {
        if given >> column & 1 != 0 {
            *register = word(start + 1 + column)?;
        }
    }
    Some(())
}
