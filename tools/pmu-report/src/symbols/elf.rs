// SPDX-License-Identifier: GPL-2.0

//! The functions of an ELF file of any architecture, word size and byte order.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{ensure, Result};
use memmap2::Mmap;
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol};
use object::{SectionKind, SymbolKind};

use super::table::SymbolTable;

pub(super) struct Elf {
    pub(super) table: SymbolTable,
    pub(super) segments: Vec<Segment>,
    pub(super) build_id: Option<Vec<u8>>,
    /// The address of the symbol that the caller asked for.
    pub(super) anchor: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    offset: u64,
    size: u64,
    address: u64,
}

impl Segment {
    pub(super) fn address_of(self, file_offset: u64) -> Option<u64> {
        let within = file_offset.checked_sub(self.offset)?;
        (within < self.size).then(|| self.address.wrapping_add(within))
    }
}

impl Elf {
    pub(super) fn load(path: &Path, anchor_name: Option<&str>) -> Result<Self> {
        // Recordings also name devices, and opening one can block or have effects.
        ensure!(fs::metadata(path)?.is_file(), "not a regular file");
        // SAFETY: The mapping is read-only and ends with this function. As with every tool that
        // maps binaries, the user must not rewrite the file meanwhile.
        let bytes = unsafe { Mmap::map(&File::open(path)?)? };
        let file = object::File::parse(&*bytes)?;

        let anchor = anchor_name.and_then(|name| file.symbol_by_name(name));
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                offset,
                size,
                address: segment.address(),
            }
        });
        Ok(Self {
            table: functions(&file),
            segments: segments.collect(),
            build_id: file.build_id().ok().flatten().map(<[u8]>::to_vec),
            anchor: anchor.map(|symbol| symbol.address()),
        })
    }

    /// Whether this can be the file with the recorded build ID, which perf may have cut or padded.
    pub(super) fn matches(&self, recorded: Option<&[u8]>) -> bool {
        match (recorded, &self.build_id) {
            (Some(recorded), Some(own)) => recorded.starts_with(own) || own.starts_with(recorded),
            (Some(_), None) => false,
            (None, _) => true,
        }
    }
}

fn functions(file: &object::File) -> SymbolTable {
    // In a kernel module each section starts at 0, and the mapping is that of `.text`.
    let is_module = file.kind() == ObjectKind::Relocatable;
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let mut sized_until = 0;
    let mut found = Vec::new();

    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let section = symbol.section_index();
        let Some(section) = section.and_then(|index| file.section_by_index(index).ok()) else {
            continue;
        };
        let name = symbol.name().unwrap_or("");
        // Assembly functions often have no type. Arm marks code and data with `$` symbols.
        if section.kind() == SectionKind::Text
            && matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown)
            && !(name.is_empty() || name.starts_with('$') || name.starts_with(".L"))
            && (!is_module || section.name() == Ok(".text"))
        {
            let section_end = section.address().saturating_add(section.size());
            found.push((
                symbol.address() & !thumb_bit,
                symbol.size(),
                section_end,
                name,
            ));
        }
    }

    let mut table = SymbolTable::default();
    found.sort_by_key(|&(start, size, ..)| (start, size == 0));
    for (start, size, section_end, name) in found {
        if size != 0 {
            sized_until = start.saturating_add(size);
            table.push(start, sized_until, name);
        } else if start >= sized_until {
            // Not a label inside a function, so it runs up to the next symbol.
            table.push(start, section_end, name);
        }
    }
    table.sorted()
}
