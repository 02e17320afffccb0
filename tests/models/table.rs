// SPDX-License-Identifier: GPL-2.0

//! A table that user space writes to a model's device. Each model compiles this file.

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

pub(crate) const MAX_ROWS: usize = 65536;

pub(crate) struct Table<const CAPACITY: usize> {
    words: [Atomic<u64>; CAPACITY],
    length: Atomic<usize>,
    replayed: Atomic<usize>,
}

impl<const CAPACITY: usize> Table<CAPACITY> {
    pub(crate) const fn new() -> Self {
        Self {
            words: [const { Atomic::new(0) }; CAPACITY],
            length: Atomic::new(0),
            replayed: Atomic::new(0),
        }
    }

    /// Takes little-endian words at the file position `at`. The table ends with the last of them.
    pub(crate) fn write(&self, at: &mut i64, source: &mut IovIterSource<'_>) -> Result<usize> {
        let first = *at as usize / size_of::<u64>();
        let count = source.len() / size_of::<u64>();
        let cells = self.words.get(first..first + count);
        let mut bytes = [0; size_of::<u64>()];

        for cell in cells.filter(|cells| !cells.is_empty()).ok_or(EINVAL)? {
            if source.copy_from_iter(&mut bytes) < bytes.len() {
                return Err(EFAULT);
            }
            cell.store(u64::from_le_bytes(bytes), Relaxed);
        }
        self.replayed.store(0, Relaxed);
        self.length.store(first + count, Release);
        *at += (count * bytes.len()) as i64;
        Ok(count * bytes.len())
    }

    /// Returns the `N` words from `start` on, if the table has them.
    pub(crate) fn get<const N: usize>(&self, start: usize) -> Option<[u64; N]> {
        let cells = self.words.get(start..self.length.load(Acquire))?;

        Some(
            cells
                .first_chunk()?
                .each_ref()
                .map(|cell| cell.load(Relaxed)),
        )
    }

    /// Returns the next row of `N` words, round and round, if there is a table.
    #[allow(dead_code)] // The IBS model picks its rows itself.
    pub(crate) fn next<const N: usize>(&self) -> Option<[u64; N]> {
        let rows = self.length.load(Acquire) / N;

        self.get(self.replayed.fetch_add(1, Relaxed).checked_rem(rows)? * N)
    }
}
