// SPDX-License-Identifier: GPL-2.0

//! The programs, libraries, kernel and modules that a recording names.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::ops::Index;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::kernel::KERNEL_NAME;
use super::table::Symbols;
use crate::output::Warnings;

pub(super) const KERNEL: ImageId = ImageId(NonZeroU32::MIN);
/// The most files that get a warning each.
const NAMED_IN_WARNINGS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ImageId(NonZeroU32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ImageKind {
    Program,
    Jit { pid: i32 },
    Kernel,
    Module { base: u64 },
}

pub(super) struct Image {
    pub(super) kind: ImageKind,
    pub(super) path: String,
    pub(super) build_id: Option<Vec<u8>>,
    /// The image itself, but one and the same for the JIT code of all processes.
    pub(super) library: ImageId,
    /// Loaded at the first sample.
    pub(super) placed: OnceCell<Result<Placed>>,
    pub(super) samples_without_function: Cell<u64>,
    pub(super) lacks_lines: Cell<bool>,
}

/// Symbols, and how a position in an image becomes one of their addresses.
pub(super) struct Placed {
    pub(super) symbols: Rc<Symbols>,
    /// How far run-time addresses lie above the symbols'. `None` if positions are file offsets.
    pub(super) moved_by: Option<u64>,
}

impl Placed {
    #[inline]
    pub(super) fn address_of(&self, position: u64) -> Option<u64> {
        match self.moved_by {
            Some(distance) => Some(position.wrapping_sub(distance)),
            None => (self.symbols.segments.iter()).find_map(|s| s.address_of(position)),
        }
    }
}

pub(super) struct Images {
    all: Vec<Image>,
    ids: FxHashMap<(ImageKind, String, Option<Vec<u8>>), ImageId>,
}

impl Index<ImageId> for Images {
    type Output = Image;

    fn index(&self, id: ImageId) -> &Image {
        &self.all[id.0.get() as usize - 1]
    }
}

impl Images {
    pub(super) fn new() -> Self {
        let mut images = Self {
            all: Vec::new(),
            ids: FxHashMap::default(),
        };
        images.add(ImageKind::Kernel, KERNEL_NAME.into(), None);
        images
    }

    pub(super) fn add(
        &mut self,
        kind: ImageKind,
        path: String,
        build_id: Option<Vec<u8>>,
    ) -> ImageId {
        let library = matches!(kind, ImageKind::Jit { .. })
            .then(|| self.add(ImageKind::Program, path.clone(), None));
        let entry = self.ids.entry((kind, path, build_id));
        *entry.or_insert_with_key(|(_, path, build_id)| {
            let id = ImageId(KERNEL.0.saturating_add(self.all.len() as u32));
            self.all.push(Image {
                kind,
                path: path.clone(),
                build_id: build_id.clone(),
                library: library.unwrap_or(id),
                placed: OnceCell::new(),
                samples_without_function: Cell::new(0),
                lacks_lines: Cell::new(false),
            });
            id
        })
    }

    /// Says why samples have no function or no line, for the files with the most of them.
    pub(super) fn warn(&self, warnings: &Warnings) {
        let causes = self.all.iter().filter_map(|image| {
            let samples = image.samples_without_function.get();
            let cause = match image.placed.get()? {
                Err(error) => format!("{error:#}"),
                Ok(placed) if placed.symbols.is_stripped && !image.path.starts_with('[') => {
                    "it is stripped; install its debug file".into()
                }
                Ok(_) => return None,
            };
            (samples > 0).then_some((Reverse(samples), &image.path, cause))
        });
        let mut causes: Vec<_> = causes.collect();
        causes.sort();
        for (Reverse(samples), path, cause) in causes.iter().take(NAMED_IN_WARNINGS) {
            warnings.add(format!(
                "{path}: no function for {samples} of its samples: {cause}"
            ));
        }
        if let more @ 1.. = causes.len().saturating_sub(NAMED_IN_WARNINGS) {
            warnings.add(format!("more files that lack symbols: {more}"));
        }

        let lineless = self.all.iter().filter(|image| image.lacks_lines.get());
        let paths: Vec<_> = lineless.map(|image| &*image.path).collect();
        if !paths.is_empty() {
            let named = paths[..paths.len().min(NAMED_IN_WARNINGS)].join(", ");
            let more = if paths.len() > NAMED_IN_WARNINGS {
                " and more"
            } else {
                ""
            };
            warnings.add(format!(
                "no source lines for {named}{more}; compile with -g, install the debug file, \
                 or name the kernel's with --vmlinux"
            ));
        }
    }
}
