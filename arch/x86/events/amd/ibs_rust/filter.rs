// SPDX-License-Identifier: GPL-2.0

//! Dropping samples that a user did not ask for.

use kernel::perf::Exclude;

/// A sample that a filter dropped.
pub(crate) struct Dropped;

impl Dropped {
    pub(crate) fn when(unwanted: bool) -> Result<(), Self> {
        match unwanted {
            true => Err(Self),
            false => Ok(()),
        }
    }
}

/// Drops samples of excluded privilege levels. It applies even where the hardware filters too,
/// since the hardware goes by an address that may be invalid.
#[derive(Clone, Copy)]
pub(crate) struct ModeFilter {
    /// Indexed by whether a sample is from the kernel.
    excluded: [bool; 2],
}

impl ModeFilter {
    pub(crate) fn new(exclude: Exclude) -> Self {
        Self {
            excluded: [exclude.user, exclude.kernel],
        }
    }

    pub(crate) fn check(&self, kernel: bool) -> Result<(), Dropped> {
        Dropped::when(self.excluded[usize::from(kernel)])
    }
}
