// SPDX-License-Identifier: GPL-2.0

//! The symbols of an ELF file of any architecture, word size and byte order.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Result};
use memmap2::Mmap;
use object::elf::SHF_EXECINSTR;
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol};
use object::{SectionFlags, SymbolKind};

use super::plt;
use super::table::{Symbol, SymbolTable, Symbols, LANDMARKS};

/// A file that is known to be ELF.
pub(super) struct Elf {
    pub(super) path: PathBuf,
    pub(super) bytes: Mmap,
    pub(super) build_id: Option<Vec<u8>>,
}

pub(super) struct Segment {
    in_file: Range<u64>,
    pub(super) in_memory: Range<u64>,
    pub(super) is_code: bool,
}

impl Segment {
    /// Added to an offset in the file, gives the address.
    pub(super) fn bias(&self) -> u64 {
        self.in_memory.start.wrapping_sub(self.in_file.start)
    }

    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        (self.in_file.contains(&offset)).then(|| offset.wrapping_add(self.bias()))
    }
}

impl Elf {
    pub(super) fn open(path: &Path) -> Result<Self> {
        // Recordings also name devices, and opening one can block or have effects.
        ensure!(fs::metadata(path)?.is_file(), "not a regular file");
        // SAFETY: The mapping is read-only. As with every tool that maps binaries, the user must
        // not rewrite the file meanwhile.
        let bytes = unsafe { Mmap::map(&File::open(path)?)? };
        let build_id = object::File::parse(&*bytes)?.build_id();
        Ok(Self {
            path: path.into(),
            build_id: build_id.ok().flatten().map(<[u8]>::to_vec),
            bytes,
        })
    }

    pub(super) fn parsed(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).expect("`open` has parsed these bytes")
    }

    /// Whether this can be the file with the recorded build ID, which perf may have cut or padded.
    pub(super) fn matches(&self, recorded: Option<&[u8]>) -> bool {
        match (recorded, &self.build_id) {
            (Some(recorded), Some(own)) => recorded.starts_with(own) || own.starts_with(recorded),
            (Some(_), None) => false,
            (None, _) => true,
        }
    }

    /// The symbols of this file, of its separate `debug` file, and of its MiniDebugInfo.
    pub(super) fn symbols(&self, debug: Option<&Elf>) -> Symbols {
        let (file, debug) = (self.parsed(), debug.map(Elf::parsed));
        let mini = mini_debug_info(&file).unwrap_or_default();
        let mini = object::File::parse(&*mini).ok();
        let files: Vec<_> = debug.iter().chain([&file]).chain(&mini).collect();

        let (mut functions, variables) = defined(&files);
        functions.extend(plt::stubs(&file, &functions).unwrap_or_default());
        let landmarks = (files.iter().flat_map(|file| file.symbols()))
            .filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())))
            .filter(|(name, _)| LANDMARKS.contains(name));
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                in_file: offset..offset.saturating_add(size),
                in_memory: segment.address()..segment.address().saturating_add(segment.size()),
                is_code: segment.permissions().executable(),
            }
        });
        Symbols {
            functions: SymbolTable::new(functions),
            variables: SymbolTable::new(variables),
            landmarks: landmarks.map(|(name, at)| (name.into(), at)).collect(),
            segments: segments.collect(),
            lines: None,
            is_stripped: files.iter().all(|file| file.symbol_table().is_none()),
        }
    }
}

fn mini_debug_info(file: &object::File) -> Option<Vec<u8>> {
    let mut packed = file.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut unpacked = Vec::new();
    lzma_rs::xz_decompress(&mut packed, &mut unpacked).ok()?;
    Some(unpacked)
}

/// The functions and the variables.
fn defined(files: &[&object::File]) -> (Vec<Symbol>, Vec<Symbol>) {
    let (mut code, mut variables) = (Vec::new(), Vec::new());
    for file in files {
        // In a kernel module each section starts at 0, and the mapping is that of `.text`.
        let is_module = file.kind() == ObjectKind::Relocatable;
        let thumb_bit = u64::from(file.architecture() == Architecture::Arm);

        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            let section = symbol.section_index();
            let Some(section) = section.and_then(|index| file.section_by_index(index).ok()) else {
                continue;
            };
            // A version may follow the name. Arm marks code and data with `$` symbols.
            let name = symbol.name().unwrap_or("").split('@').next().unwrap_or("");
            if name.is_empty() || name.starts_with('$') || name.starts_with(".L") {
                continue;
            }
            let (start, size) = (symbol.address(), symbol.size());
            match symbol.kind() {
                _ if is_module && section.name() != Ok(".text") => {}
                // Assembly functions often have no type.
                SymbolKind::Text | SymbolKind::Unknown if is_code(section.flags()) => {
                    let section_end = section.address().saturating_add(section.size());
                    code.push((start & !thumb_bit, size, section_end, name));
                }
                SymbolKind::Data if size != 0 => {
                    variables.push(Symbol::new(start, start.saturating_add(size), name));
                }
                _ => {}
            }
        }
    }

    let mut sized_until = 0;
    code.sort_by_key(|&(start, size, ..)| (start, size == 0));
    let functions = code
        .into_iter()
        .filter_map(|(start, size, section_end, name)| {
            if size == 0 {
                // Unless it is a label inside a function, it runs up to the next symbol.
                return (start >= sized_until).then(|| Symbol::new(start, section_end, name));
            }
            sized_until = start.saturating_add(size);
            Some(Symbol::new(start, sized_until, name))
        });
    (functions.collect(), variables)
}

/// Only the flag tells: in a separate debug file, the code sections have no contents.
fn is_code(flags: SectionFlags) -> bool {
    matches!(flags, SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_EXECINSTR))
}
