// SPDX-License-Identifier: GPL-2.0

//! The functions and variables that ELF files define.

use std::ops::Range;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::elf::SHF_EXECINSTR;
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol};
use object::{SectionFlags, SymbolKind};

use super::table::Symbol;
use crate::dwarf::byte_order;

/// Code as a symbol table lists it.
struct Listed<'a> {
    start: u64,
    size: u64,
    section_end: u64,
    name: &'a str,
}

/// The functions and the variables of `program`, from the symbol tables of all `files`.
pub(super) fn symbols(
    program: &object::File,
    files: &[&object::File],
) -> (Vec<Symbol>, Vec<Symbol>) {
    let (mut code, mut variables, mut lists_all) = (Vec::new(), Vec::new(), false);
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
                    lists_all |= symbol.is_local();
                    code.push(Listed {
                        start: start & !thumb_bit,
                        size,
                        section_end: section.address().saturating_add(section.size()),
                        name,
                    });
                }
                SymbolKind::Data if size != 0 => {
                    variables.push(Symbol::new(start..start.saturating_add(size), name));
                }
                _ => {}
            }
        }
    }
    (functions(code, program, lists_all), variables)
}

/// Only the flag tells: in a separate debug file, the code sections have no contents.
fn is_code(flags: SectionFlags) -> bool {
    matches!(flags, SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_EXECINSTR))
}

/// A symbol without a size runs up to the next function. Unless the table `lists_all` of those,
/// only unwind information can say where that is.
fn functions(mut code: Vec<Listed>, program: &object::File, lists_all: bool) -> Vec<Symbol> {
    code.sort_by_key(|listed| (listed.start, listed.size == 0));
    let has_sizeless = code.iter().any(|listed| listed.size == 0);
    let frames = has_sizeless
        .then(|| unwound_functions(program))
        .flatten()
        .unwrap_or_default();

    let mut sized_until = 0;
    let functions = code.iter().filter_map(
        |&Listed {
             start,
             size,
             section_end,
             name,
         }| {
            if size != 0 {
                let end = start.saturating_add(size);
                sized_until = sized_until.max(end);
                return Some(Symbol::new(start..end, name));
            }
            let is_label_in_function = start < sized_until;
            let next_symbol = code.get(code.partition_point(|other| other.start <= start));
            let (begun, later) = frames.split_at(frames.partition_point(|f| f.start <= start));
            let end = match begun.last().filter(|frame| frame.contains(&start)) {
                Some(frame) => frame.end,
                None if lists_all => later.first().map_or(u64::MAX, |frame| frame.start),
                None => start.saturating_add(1),
            };
            let end = end
                .min(section_end)
                .min(next_symbol.map_or(u64::MAX, |next| next.start));
            (!is_label_in_function).then(|| Symbol::new(start..end, name))
        },
    );
    functions.collect()
}

/// The code of each entry of `.eh_frame`, in order.
fn unwound_functions(file: &object::File) -> Option<Vec<Range<u64>>> {
    let section = file
        .section_by_name(".eh_frame")
        .filter(|_| file.kind() != ObjectKind::Relocatable)?;
    let mut table = EhFrame::new(section.data().ok()?, byte_order(file));
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = BaseAddresses::default().set_eh_frame(section.address());

    let (mut entries, mut ranges) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            let function = partial.parse(EhFrame::cie_from_offset);
            ranges.extend(function.map(|f| f.initial_address()..f.end_address()));
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    Some(ranges)
}
