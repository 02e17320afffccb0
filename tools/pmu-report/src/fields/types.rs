// SPDX-License-Identifier: GPL-2.0

//! The types of C, C++ and Rust, as far as they say what lies where.

use std::cell::{OnceCell, RefCell};
use std::ptr;

use addr2line::gimli::{self, Endianity, Reader as _};
use rustc_hash::FxHashMap;

use super::namespaces::Namespaces;
use crate::dwarf::{keep, Entry, EntryId, Units};

/// Damaged data can make a type contain itself.
const DEEPEST: usize = 64;
/// It can also double a type's groups at each level.
const MOST_GROUPS: usize = 1024;
const LIBRARY_SCOPES: [&str; 7] = [
    "std::",
    "__gnu_cxx::",
    "core::",
    "alloc::",
    "hashbrown::",
    "&",
    "(",
];
/// libstdc++ keeps a container's element in these, which are declared as bytes.
const ELEMENT_BUFFERS: [&str; 2] = ["__aligned_membuf<", "__aligned_buffer<"];

pub(crate) struct Type {
    /// Empty for a structure without one.
    pub(crate) name: String,
    pub(crate) size: Option<u64>,
    pub(super) shape: Shape,
    /// Whether its language lets no other type extend it.
    pub(super) is_final: bool,
}

pub(super) enum Shape {
    /// Also a structure that is only declared.
    Scalar,
    Pointer(Option<Entry>, OnceCell<Option<&'static Type>>),
    /// Of any number of dimensions.
    Array(&'static Type),
    /// A structure, a class, a union or an enum of Rust's, with its members in order of offset.
    Record(Vec<Member>),
}

pub(crate) struct Member {
    /// A base class has none.
    pub(crate) name: Option<&'static str>,
    /// As it was declared.
    pub(crate) type_name: String,
    pub(crate) offset: u64,
    /// An array that ends a structure may go on beyond it.
    pub(crate) size: Option<u64>,
    pub(super) ty: &'static Type,
}

impl Member {
    /// A base class, or a structure or a union without a name. Its members count as the outer type's.
    pub(super) fn is_group(&self) -> bool {
        self.name.is_none() && self.ty.is_record()
    }
}

/// Each is read once.
impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Type {
    /// The members and their offsets, in order, with those of groups in place of the groups.
    pub(crate) fn flat_members(&self) -> Vec<(u64, &Member)> {
        let mut waiting = Vec::from_iter(self.members().iter().rev().map(|m| (m.offset, m)));
        let (mut flat, mut groups) = (Vec::new(), 0);
        while let Some((offset, member)) = waiting.pop() {
            if member.is_group() && groups < MOST_GROUPS {
                groups += 1;
                let inner = member.ty.members().iter().rev();
                waiting.extend(inner.map(|m| (offset.saturating_add(m.offset), m)));
            } else {
                flat.push((offset, member));
            }
        }
        flat.sort_by_key(|&(offset, _)| offset);
        flat
    }

    pub(super) fn members(&self) -> &[Member] {
        match &self.shape {
            Shape::Record(members) => members,
            _ => &[],
        }
    }

    pub(super) fn is_record(&self) -> bool {
        matches!(self.shape, Shape::Record(_))
    }

    pub(super) fn is_open_ended(&self) -> bool {
        (self.members().last()).is_some_and(|last| last.size.is_none())
    }
}

/// Whether the type is the standard library's, whose members mean little to its user.
pub(super) fn is_library(name: &str) -> bool {
    LIBRARY_SCOPES.iter().any(|scope| name.starts_with(scope))
}

#[derive(Default)]
pub(super) struct Types {
    pub(super) units: Units,
    namespaces: Namespaces,
    read: RefCell<FxHashMap<EntryId, Option<&'static Type>>>,
}

impl Types {
    /// The type of a variable, or of a function's result.
    pub(super) fn of(&self, entry: &Entry) -> Option<&'static Type> {
        self.get(&self.units.type_of(entry)?, 0)
    }

    /// Gives `None` unless `pointer` points to something of a known size.
    pub(super) fn target(&self, pointer: &Type) -> Option<&'static Type> {
        let Shape::Pointer(entry, target) = &pointer.shape else {
            return None;
        };
        *target.get_or_init(|| self.get(entry.as_ref()?, 0).filter(|ty| ty.size > Some(0)))
    }

    fn get(&self, entry: &Entry, depth: usize) -> Option<&'static Type> {
        if let Some(&known) = self.read.borrow().get(&entry.id()) {
            return known;
        }
        self.read.borrow_mut().insert(entry.id(), None);
        let ty = (depth < DEEPEST).then(|| self.parse(entry, depth + 1))?;
        self.read.borrow_mut().insert(entry.id(), ty);
        ty
    }

    fn parse(&self, entry: &Entry, depth: usize) -> Option<&'static Type> {
        if let Some(definition) = self.units.follow(entry, gimli::DW_AT_signature) {
            return self.get(&definition, depth);
        }
        let inner = self.units.follow(entry, gimli::DW_AT_type);
        let size = entry.number(gimli::DW_AT_byte_size);
        let (size, shape) = match entry.tag() {
            gimli::DW_TAG_typedef => match inner? {
                inner if inner.is_record() && inner.name().is_none() => (
                    inner.number(gimli::DW_AT_byte_size),
                    self.record(&inner, depth),
                ),
                inner => return self.get(&inner, depth),
            },
            _ if is_qualifier(entry) => return self.get(&inner?, depth),
            _ if is_pointer(entry) => (
                size.or(Some(entry.unit.encoding().address_size.into())),
                Shape::Pointer(inner, OnceCell::new()),
            ),
            gimli::DW_TAG_array_type => {
                let element = self.get(&inner?, depth)?;
                let size = lengths(entry).try_fold(element.size?, |size, n| size.checked_mul(n?));
                (size, Shape::Array(element))
            }
            _ if entry.is_record() && size.is_some() => (size, self.record(entry, depth)),
            _ => (size, Shape::Scalar),
        };
        Some(keep(Type {
            name: self.name(entry, 0),
            size,
            shape,
            is_final: entry.language() == Some(gimli::DW_LANG_Rust),
        }))
    }

    fn record(&self, entry: &Entry, depth: usize) -> Shape {
        let holds_element =
            (entry.name()).is_some_and(|name| ELEMENT_BUFFERS.iter().any(|b| name.starts_with(b)));
        // The members of a Rust enum lie below its variants.
        let mut reach = 1;
        let members = entry.descendants().filter_map(|(level, child)| {
            if level > reach {
                return None;
            }
            let is_variant = matches!(
                child.tag(),
                gimli::DW_TAG_variant_part | gimli::DW_TAG_variant
            );
            reach = level + usize::from(is_variant);
            match child.tag() {
                gimli::DW_TAG_template_type_parameter if holds_element => Some(Member {
                    name: None,
                    ..self.member(&child, depth)?
                }),
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance if !holds_element => {
                    self.member(&child, depth)
                }
                _ => None,
            }
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|member| member.offset);

        let mut end = entry.number(gimli::DW_AT_byte_size);
        for (from_end, member) in members.iter_mut().rev().enumerate() {
            member.size = match member.ty.shape {
                Shape::Array(element) if member.size <= element.size && from_end == 0 => {
                    // Old C declares such an array with one element.
                    member.size.filter(|&size| size != 0 && member.offset == 0)
                }
                _ if member.ty.is_open_ended() && from_end == 0 => None,
                _ => member
                    .size
                    .or(end.map(|end| end.saturating_sub(member.offset))),
            };
            end = Some(member.offset);
        }
        Shape::Record(members)
    }

    /// Gives `None` for a static member, and for a virtual base, whose place varies.
    fn member(&self, entry: &Entry, depth: usize) -> Option<Member> {
        let declared = self.units.follow(entry, gimli::DW_AT_type)?;
        if entry.value(gimli::DW_AT_declaration).is_some() {
            return None;
        }
        let ty = self.get(&declared, depth)?;
        let offset = entry.value(gimli::DW_AT_data_member_location);
        let (mut offset, mut size) = (offset.map_or(Some(0), |at| at.udata_value())?, ty.size);

        if let Some(bits) = entry.number(gimli::DW_AT_bit_size) {
            let is_big_endian = gimli::Section::reader(&entry.unit.dwarf.debug_info)
                .endian()
                .is_big_endian();
            // Before DWARF 5, bits count from the most significant one of a word.
            let first = match entry.number(gimli::DW_AT_bit_offset) {
                Some(from_top) if is_big_endian => from_top,
                Some(from_top) => {
                    (size?.checked_mul(8)?).checked_sub(from_top.checked_add(bits)?)?
                }
                None => entry.number(gimli::DW_AT_data_bit_offset)?,
            };
            offset = offset.checked_add(first / 8)?;
            size = Some(bits.checked_add(first % 8)?.div_ceil(8));
        }
        Some(Member {
            name: entry.name(),
            type_name: self.name(&declared, 0),
            offset,
            size,
            ty,
        })
    }

    fn name(&self, entry: &Entry, depth: usize) -> String {
        let inner = |name| match self.units.follow(entry, name).filter(|_| depth < DEEPEST) {
            Some(inner) => self.name(&inner, depth + 1),
            None => "void".into(),
        };
        let target = || inner(gimli::DW_AT_type);
        match entry.tag() {
            _ if entry.value(gimli::DW_AT_signature).is_some() => inner(gimli::DW_AT_signature),
            _ if entry.name().is_some() => self.namespaces.full_name(&self.units, entry),
            _ if is_qualifier(entry) => target(),
            gimli::DW_TAG_pointer_type => (target() + " *")
                .replace("* *", "**")
                .replace("() *", "(*)()"),
            _ if is_pointer(entry) => target() + " &",
            gimli::DW_TAG_subroutine_type => target() + " ()",
            gimli::DW_TAG_array_type => lengths(entry).fold(target(), |name, length| {
                format!(
                    "{name}[{}]",
                    length.map_or(String::new(), |n| n.to_string())
                )
            }),
            _ => String::new(),
        }
    }
}

fn is_pointer(entry: &Entry) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
    )
}

fn is_qualifier(entry: &Entry) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type
    )
}

/// The length of each dimension of an array, if it is a constant.
fn lengths(array: &Entry) -> impl Iterator<Item = Option<u64>> {
    let dimensions = (array.children()).filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
    dimensions.map(|dimension| {
        let by_bound = || Some(dimension.number(gimli::DW_AT_upper_bound)?.wrapping_add(1));
        dimension.number(gimli::DW_AT_count).or_else(by_bound)
    })
}
