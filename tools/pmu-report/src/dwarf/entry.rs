// SPDX-License-Identifier: GPL-2.0

//! The entries of DWARF's tree, and the references between them.

use std::cell::{OnceCell, RefCell};
use std::iter::{from_fn, successors};
use std::ops::Range;
use std::ptr;

use addr2line::gimli::{self, AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Dwarf};
use addr2line::gimli::{SectionId, Unit, UnitHeader, UnitOffset, UnitRef, UnitType};
use rustc_hash::FxHashMap;

use super::{keep, Reader};

/// An inlined copy refers to its abstract function, and that to a declaration.
const MOST_ORIGINS: usize = 4;

pub(crate) type EntryId = (*const Dwarf<Reader>, SectionId, usize);

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) unit: UnitRef<'static, Reader>,
    read: DebuggingInformationEntry<Reader>,
}

impl Entry {
    pub(crate) fn at(unit: UnitRef<'static, Reader>, offset: UnitOffset) -> Option<Self> {
        let read = unit.entry(offset).ok()?;
        Some(Self { unit, read })
    }

    pub(crate) fn root(unit: UnitRef<'static, Reader>) -> Option<Self> {
        Self::at(unit, unit.header.root_offset())
    }

    pub(crate) fn offset(&self) -> UnitOffset {
        self.read.offset()
    }

    pub(crate) fn id(&self) -> EntryId {
        let header = &self.unit.header;
        let offset = header.offset().0 + self.offset().0;
        (self.unit.dwarf, header.section(), offset)
    }

    pub(crate) fn tag(&self) -> DwTag {
        self.read.tag()
    }

    pub(crate) fn is_record(&self) -> bool {
        matches!(
            self.tag(),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
        )
    }

    pub(crate) fn value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.read.attr_value(name)
    }

    pub(crate) fn number(&self, name: DwAt) -> Option<u64> {
        self.value(name)?.udata_value()
    }

    pub(crate) fn name(&self) -> Option<&'static str> {
        let name = self.unit.attr_string(self.value(gimli::DW_AT_name)?).ok()?;
        str::from_utf8(name.slice()).ok()
    }

    /// That of its unit.
    pub(crate) fn language(&self) -> Option<gimli::DwLang> {
        match Self::root(self.unit)?.value(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    /// The code of a function or a block.
    pub(crate) fn ranges(&self) -> Vec<Range<u64>> {
        let ranges = self.unit.die_ranges(&self.read).into_iter().flatten();
        // The linker leaves 0 for what it dropped.
        let ranges = ranges
            .map_while(Result::ok)
            .filter(|range| range.begin != 0);
        ranges.map(|range| range.begin..range.end).collect()
    }

    /// All below this entry, each with its depth, which is 1 for a child.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = (usize, Self)> {
        let unit = self.unit;
        let mut cursor = unit.unit.entries_at_offset(self.offset()).ok();
        cursor.iter_mut().for_each(|cursor| _ = cursor.next_dfs());
        from_fn(move || {
            let read = cursor.as_mut()?.next_dfs().ok()??.clone();
            (read.depth() > 0).then(|| (read.depth() as usize, Self { unit, read }))
        })
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = Self> {
        (self.descendants()).filter_map(|(depth, entry)| (depth == 1).then_some(entry))
    }
}

struct LazyUnit {
    header: UnitHeader<Reader>,
    unit: OnceCell<Option<Unit<Reader>>>,
}

/// The units of one file.
struct File {
    dwarf: &'static Dwarf<Reader>,
    units: Vec<LazyUnit>,
    /// How many of them are in `.debug_info`. They come first.
    in_info: usize,
    by_signature: FxHashMap<u64, (usize, UnitOffset)>,
}

impl File {
    fn new(dwarf: &'static Dwarf<Reader>) -> Self {
        let mut headers: Vec<_> = dwarf.units().map_while(Result::ok).collect();
        let in_info = headers.len();
        headers.extend(dwarf.type_units().map_while(Result::ok));
        let signed = |(index, header): (usize, &UnitHeader<Reader>)| match header.type_() {
            UnitType::Type {
                type_signature,
                type_offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset,
            } => Some((type_signature.0, (index, type_offset))),
            _ => None,
        };
        let by_signature = headers.iter().enumerate().filter_map(signed).collect();
        let units = headers.into_iter().map(|header| LazyUnit {
            header,
            unit: OnceCell::new(),
        });
        Self {
            dwarf,
            units: units.collect(),
            in_info,
            by_signature,
        }
    }

    fn unit(&'static self, index: usize) -> Option<UnitRef<'static, Reader>> {
        let LazyUnit { header, unit } = &self.units[index];
        let unit = unit.get_or_init(|| self.dwarf.unit(*header).ok());
        Some(unit.as_ref()?.unit_ref(self.dwarf))
    }

    fn entry(&'static self, offset: gimli::DebugInfoOffset) -> Option<Entry> {
        let is_before = |unit: &LazyUnit| unit.header.offset().0 <= offset.0;
        let after = self.units[..self.in_info].partition_point(is_before);
        let unit = self.unit(after.checked_sub(1)?)?;
        Entry::at(unit, offset.to_unit_offset(&unit.header)?)
    }
}

/// Follows references, which may lead to another unit or to the file of `dwz`.
#[derive(Default)]
pub(crate) struct Units(RefCell<FxHashMap<*const Dwarf<Reader>, &'static File>>);

impl Units {
    fn file(&self, dwarf: &'static Dwarf<Reader>) -> &'static File {
        let mut files = self.0.borrow_mut();
        (files.entry(ptr::from_ref(dwarf))).or_insert_with(|| keep(File::new(dwarf)))
    }

    pub(crate) fn roots(&self, dwarf: &'static Dwarf<Reader>) -> impl Iterator<Item = Entry> {
        let file = self.file(dwarf);
        (0..file.in_info).filter_map(|index| Entry::root(file.unit(index)?))
    }

    pub(crate) fn follow(&self, entry: &Entry, name: DwAt) -> Option<Entry> {
        let dwarf = entry.unit.dwarf;
        match entry.value(name)? {
            AttributeValue::UnitRef(offset) => Entry::at(entry.unit, offset),
            AttributeValue::DebugInfoRef(offset) => self.file(dwarf).entry(offset),
            AttributeValue::DebugInfoRefSup(offset) => self.file(dwarf.sup()?).entry(offset),
            AttributeValue::DebugTypesRef(signature) => {
                let file = self.file(dwarf);
                let &(index, offset) = file.by_signature.get(&signature.0)?;
                Entry::at(file.unit(index)?, offset)
            }
            _ => None,
        }
    }

    /// `entry`, and then those that it takes its other attributes from.
    pub(crate) fn origins(&self, entry: &Entry) -> impl Iterator<Item = Entry> + '_ {
        let origin = |entry: &Entry| {
            (self.follow(entry, gimli::DW_AT_abstract_origin))
                .or_else(|| self.follow(entry, gimli::DW_AT_specification))
        };
        successors(Some(entry.clone()), origin).take(MOST_ORIGINS)
    }

    pub(crate) fn type_of(&self, entry: &Entry) -> Option<Entry> {
        (self.origins(entry)).find_map(|entry| self.follow(&entry, gimli::DW_AT_type))
    }
}
