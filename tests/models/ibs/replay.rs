// SPDX-License-Identifier: GPL-2.0

//! The table that a freely running model replays, over and over.

use crate::{
    abi::{
        Registers,
        OP, //
    },
    table::{
        Table,
        MAX_ROWS, //
    }, //
};

const HEADER_WORDS: usize = 2;
const ROW_WORDS: usize = 11;

pub(crate) static TABLE: Table<{ HEADER_WORDS + MAX_ROWS * ROW_WORDS }> = Table::new();

/// Overwrites the registers that the row for `index` gives, if the table has rows for `unit`.
pub(crate) fn overwrite(unit: usize, index: u64, sample: &mut Registers) -> Option<()> {
    let [ops, fetches] = TABLE.get::<HEADER_WORDS>(0)?;
    let row = match unit {
        OP => index.checked_rem(ops)?,
        _ => index.checked_rem(fetches)?.checked_add(ops)?,
    };
    let start = HEADER_WORDS + usize::from(u16::try_from(row).ok()?) * ROW_WORDS;
    let [given, values @ ..] = TABLE.get::<ROW_WORDS>(start)?;

    for (column, (register, value)) in sample.iter_mut().zip(values).enumerate() {
        if given >> column & 1 != 0 {
            *register = value;
        }
    }
    Some(())
}
