// SPDX-License-Identifier: GPL-2.0

//! A table that user space writes to a model's device, and that the model replays in a loop.

use kernel::{
    iov::IovIterSource,
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Relaxed,
        Release, //
    }, //
};

const MAX_ROWS: usize = 65536;

pub(crate) struct Table<const COLUMNS: usize> {
    rows: [[Atomic<u64>; COLUMNS]; MAX_ROWS],
    words: Atomic<usize>,
    replayed: Atomic<usize>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) const fn new() -> Self {
        Self {
            rows: [const { [const { Atomic::new(0) }; COLUMNS] }; MAX_ROWS],
            words: Atomic::new(0),
            replayed: Atomic::new(0),
        }
    }

    /// Takes little-endian words at the file position `at`. The table ends with the last of them.
    pub(crate) fn write(&self, at: &mut i64, source: &mut IovIterSource<'_>) -> Result<usize> {
        let first = *at as usize / size_of::<u64>();
        let count = source.len() / size_of::<u64>();
        let cells = self.rows.as_flattened().get(first..first + count);
        let mut bytes = [0; size_of::<u64>()];

        for cell in cells.filter(|cells| !cells.is_empty()).ok_or(EINVAL)? {
            if source.copy_from_iter(&mut bytes) < bytes.len() {
                return Err(EFAULT);
            }
            cell.store(u64::from_le_bytes(bytes), Relaxed);
        }

        self.replayed.store(0, Relaxed);
        self.words.store(first + count, Release);
        *at += (count * bytes.len()) as i64;
        Ok(count * bytes.len())
    }

    /// Returns the next row, if there is a table.
    pub(crate) fn next(&self) -> Option<[u64; COLUMNS]> {
        let rows = self.words.load(Acquire) / COLUMNS;
        let row = self.replayed.fetch_add(1, Relaxed).checked_rem(rows)?;

        Some(self.rows[row].each_ref().map(|cell| cell.load(Relaxed)))
    }
}
