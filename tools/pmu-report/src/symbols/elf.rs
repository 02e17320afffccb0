// SPDX-License-Identifier: GPL-2.0

//! An ELF file of any architecture, word size and byte order.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{ensure, Result};
use memmap2::Mmap;
use object::Object;

/// perf cuts a longer build ID to this, and once padded a shorter one.
const RECORDED_ID_SIZE: usize = 20;

#[derive(Clone)]
pub(super) struct Elf {
    pub(super) path: PathBuf,
    pub(super) bytes: Rc<Mmap>,
    pub(super) build_id: Option<Vec<u8>>,
}

impl Elf {
    pub(super) fn open(path: &Path) -> Result<Self> {
        // Recordings also name devices, and opening one can block or have effects.
        ensure!(fs::metadata(path)?.is_file(), "not a regular file");
        // SAFETY: The mapping is read-only. As with every tool that maps binaries, the user must
        // not rewrite the file meanwhile.
        Self::new(path, unsafe { Mmap::map(&File::open(path)?)? })
    }

    pub(super) fn new(path: &Path, bytes: Mmap) -> Result<Self> {
        let build_id = object::File::parse(&*bytes)?.build_id();
        Ok(Self {
            path: path.into(),
            build_id: build_id.ok().flatten().map(<[u8]>::to_vec),
            bytes: Rc::new(bytes),
        })
    }

    pub(super) fn parsed(&self) -> object::File<'_> {
        object::File::parse(&**self.bytes).expect("`new` has parsed these bytes")
    }

    /// Keeps the file mapped until the program ends, for readers that borrow from it.
    pub(super) fn kept(&self) -> object::File<'static> {
        Box::leak(Box::new(self.clone())).parsed()
    }

    pub(super) fn has_build_id(&self, recorded: &[u8]) -> bool {
        fn as_recorded(id: &[u8]) -> impl Iterator<Item = &u8> {
            id.iter()
                .chain(&[0; RECORDED_ID_SIZE])
                .take(RECORDED_ID_SIZE)
        }
        self.build_id
            .as_ref()
            .is_some_and(|own| as_recorded(own).eq(as_recorded(recorded)))
    }
}
