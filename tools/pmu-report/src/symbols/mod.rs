// SPDX-License-Identifier: GPL-2.0

//! Follows the recorded processes and mappings, and turns addresses into functions.

mod elf;
mod kallsyms;
mod search;
mod table;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use linux_perf_event_reader::{CpuMode, EventRecord, Mmap2FileId, RawData};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use crate::output::Warnings;
use crate::recording::{Header, Record, Recording, Sample};
pub(crate) use search::SymbolOptions;
use search::{RecordedKernel, Search, Symbols};

const KERNEL_NAME: &str = "[kernel.kallsyms]";
const KERNEL: ImageId = ImageId(0);
/// Marks the forks that perf makes up for running processes, whose own mappings follow.
const MISC_FORK_EXEC: u16 = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ImageId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ImageKind {
    Program,
    Kernel,
    Module { base: u64 },
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Image {
    kind: ImageKind,
    path: String,
    build_id: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Eq)]
struct Mapping {
    image: ImageId,
    /// Added to an address, gives the position in the image.
    bias: u64,
}

#[derive(Clone, Default)]
struct Process {
    name: Option<Rc<str>>,
    /// Shared after a fork, until one side maps something.
    mappings: Rc<RangeMap<u64, Mapping>>,
}

/// Where an instruction lies, the same in every process that maps it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Location {
    pub(crate) image: Option<ImageId>,
    /// The start of the function, in the terms of `address`.
    pub(crate) function: Option<u64>,
    /// As `objdump` shows it, if the image was found. Otherwise an offset or the sampled address.
    pub(crate) address: u64,
}

pub(crate) struct Symbolizer<'a> {
    search: Search<'a>,
    /// Each image's symbols are loaded at its first sample.
    images: Vec<(Image, OnceCell<Option<Symbols>>)>,
    image_ids: FxHashMap<Image, ImageId>,
    processes: FxHashMap<i32, Process>,
    modules: RangeMap<u64, Mapping>,
    kernel_anchor: Option<(String, u64)>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(options: &'a SymbolOptions, warnings: &'a Warnings) -> Result<Self> {
        let kernel = Image {
            kind: ImageKind::Kernel,
            path: KERNEL_NAME.into(),
            build_id: None,
        };
        Ok(Self {
            search: Search::new(options, warnings)?,
            images: vec![(kernel, OnceCell::new())],
            image_ids: FxHashMap::default(),
            processes: FxHashMap::default(),
            modules: RangeMap::new(),
            kernel_anchor: None,
        })
    }

    /// Shows `visit` each sample of `recording`, with the mappings as they were at its time.
    pub(crate) fn read(
        &mut self,
        recording: Recording,
        warnings: &Warnings,
        mut visit: impl FnMut(&Header, &Self, &Sample) -> Result<()>,
    ) -> Result<Header> {
        recording.read(warnings, |header, record| {
            match record {
                Record::Sample(sample) => visit(header, self, sample)?,
                Record::Task { record, misc } => self.follow(*record, misc),
                _ => {}
            }
            Ok(())
        })
    }

    pub(crate) fn locate(&self, header: &Header, sample: &Sample) -> Location {
        let unmapped = Location {
            address: sample.ip.unwrap_or(0),
            ..Location::default()
        };
        let Some((image, position)) = self.position(sample) else {
            return unmapped;
        };

        let (recorded, symbols) = &self.images[image.0];
        let symbols = symbols.get_or_init(|| self.load(header, recorded)).as_ref();
        let address = symbols.and_then(|symbols| symbols.address_of(position));
        Location {
            image: Some(image),
            function: symbols
                .zip(address)
                .and_then(|(symbols, address)| symbols.table.start_of(address)),
            address: address.unwrap_or(position),
        }
    }

    pub(crate) fn function_name(&self, location: Location) -> Option<Cow<'_, str>> {
        let symbols = self.images[location.image?.0].1.get()?.as_ref()?;
        symbols.table.name_of(location.function?)
    }

    pub(crate) fn library_path(&self, location: Location) -> Option<&str> {
        Some(&self.images[location.image?.0].0.path)
    }

    pub(crate) fn process_name(&self, pid: Option<i32>) -> Option<Rc<str>> {
        match self.processes.get(&pid?) {
            Some(process) => process.name.clone(),
            None => (pid == Some(0)).then(|| "swapper".into()),
        }
    }

    fn position(&self, sample: &Sample) -> Option<(ImageId, u64)> {
        let ip = sample.ip?;
        let mapping = match sample.mode {
            // The kernel's own mapping may be missing, or too short for its init and entry code.
            CpuMode::Kernel => match self.modules.get(&ip) {
                Some(module) => module,
                None => return Some((KERNEL, ip)),
            },
            CpuMode::User => self.processes.get(&sample.pid?)?.mappings.get(&ip)?,
            _ => return None,
        };
        Some((mapping.image, ip.wrapping_add(mapping.bias)))
    }

    fn load(&self, header: &Header, image: &Image) -> Option<Symbols> {
        let build_id = |image: &Image| {
            let id = image.build_id.as_ref();
            let id = id.or_else(|| header.build_ids.get(&image.path));
            id.filter(|id| id.iter().any(|&byte| byte != 0)).cloned()
        };
        let kernel = RecordedKernel {
            release: header.kernel_release.clone(),
            build_id: build_id(&self.images[KERNEL.0].0),
            anchor: self.kernel_anchor.clone(),
        };
        let id = build_id(image);
        match image.kind {
            ImageKind::Program => self.search.program(&image.path, id.as_deref()),
            ImageKind::Kernel => self.search.kernel(&kernel),
            ImageKind::Module { base } => {
                self.search
                    .module(&image.path, id.as_deref(), base, &kernel)
            }
        }
    }

    fn follow(&mut self, record: EventRecord, misc: u16) {
        match record {
            EventRecord::Mmap(map) => {
                let extent = (map.address, map.length, map.page_offset);
                self.map(map.cpu_mode, map.pid, extent, map.path, None);
            }
            EventRecord::Mmap2(map) => {
                let extent = (map.address, map.length, map.page_offset);
                let build_id = match map.file_id {
                    Mmap2FileId::BuildId(id) => Some(id),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                self.map(map.cpu_mode, map.pid, extent, map.path, build_id);
            }
            EventRecord::Comm(comm) => {
                let process = self.processes.entry(comm.pid).or_default();
                if comm.pid == comm.tid || process.name.is_none() {
                    process.name = Some(text(comm.name).into());
                }
            }
            EventRecord::Fork(fork) if fork.pid != fork.ppid && misc & MISC_FORK_EXEC == 0 => {
                let child = self.processes.get(&fork.ppid).cloned().unwrap_or_default();
                self.processes.insert(fork.pid, child);
            }
            _ => {}
        }
    }

    fn map(
        &mut self,
        mode: CpuMode,
        pid: i32,
        (start, len, offset): (u64, u64, u64),
        path: RawData,
        build_id: Option<Vec<u8>>,
    ) {
        let path = text(path);
        let (kind, bias) = match (mode, path.strip_prefix(KERNEL_NAME)) {
            // The name ends in a symbol, and the offset is its address, or 0 if that was hidden.
            (CpuMode::Kernel, Some(symbol)) => {
                self.kernel_anchor = (offset != 0).then(|| (symbol.to_owned(), offset));
                self.images[KERNEL.0].0.build_id = build_id;
                return;
            }
            (CpuMode::Kernel, None) => (ImageKind::Module { base: start }, 0),
            (CpuMode::GuestKernel | CpuMode::GuestUser, _) => return,
            _ => (ImageKind::Program, offset.wrapping_sub(start)),
        };
        let range = start..start.saturating_add(len);
        if range.is_empty() {
            return;
        }

        let image = Image {
            kind,
            path,
            build_id,
        };
        let image = *self.image_ids.entry(image).or_insert_with_key(|image| {
            self.images.push((image.clone(), OnceCell::new()));
            ImageId(self.images.len() - 1)
        });
        let mappings = match kind {
            ImageKind::Program => {
                Rc::make_mut(&mut self.processes.entry(pid).or_default().mappings)
            }
            _ => &mut self.modules,
        };
        mappings.insert(range, Mapping { image, bias });
    }
}

fn text(bytes: RawData) -> String {
    String::from_utf8_lossy(&bytes.as_slice()).into_owned()
}
