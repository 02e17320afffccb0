// SPDX-License-Identifier: GPL-2.0

//! Where DWARF says that variables are.

use std::collections::BTreeMap;
use std::ops::Range;

use addr2line::gimli::{self, Expression, Operation};

use super::paths::pointer_in;
use super::types::{Type, Types};
use crate::dwarf::{x86, Entry, Reader};

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub(super) name: Option<&'static str>,
    pub(super) ty: &'static Type,
}

impl Variable {
    fn new(entry: &Entry, types: &Types) -> Option<Self> {
        Some(Self {
            name: types.units.origins(entry).find_map(|origin| origin.name()),
            ty: types.of(entry)?,
        })
    }
}

/// Variables at fixed addresses.
#[derive(Default)]
pub(super) struct Statics(BTreeMap<u64, Entry>);

impl Statics {
    pub(super) fn add_unit(&mut self, root: &Entry) {
        let address = |entry: &Entry| {
            let location = entry.value(gimli::DW_AT_location)?.exprloc_value()?;
            match operations(entry, location)?[..] {
                [Operation::Address { address }] => Some(address),
                [Operation::AddressIndex { index }] => entry.unit.address(index).ok(),
                _ => None,
            }
        };
        for (_, entry) in root.descendants() {
            // The linker leaves 0 for what it dropped.
            if let (gimli::DW_TAG_variable, Some(address @ 1..)) = (entry.tag(), address(&entry)) {
                self.0.insert(address, entry);
            }
        }
    }

    /// The variable at `address`, and the offset in it.
    pub(super) fn at(&self, address: u64, types: &Types) -> Option<(Variable, u64)> {
        let (start, entry) = self.0.range(..=address).next_back()?;
        let variable = Variable::new(entry, types)?;
        (address - start < variable.ty.size?).then_some((variable, address - start))
    }
}

/// What a register holds while some `code` runs.
pub(super) struct InRegister {
    pub(super) code: Range<u64>,
    pub(super) register: usize,
    /// It points so far into such an object. Otherwise it is an integer.
    pub(super) target: Option<(&'static Type, i64)>,
}

pub(super) struct OnStack {
    pub(super) code: Range<u64>,
    /// The register that `offset` counts from, or else the canonical frame address.
    pub(super) base: Option<usize>,
    pub(super) offset: i64,
    pub(super) variable: Variable,
    /// The part of the variable that is there.
    pub(super) bytes: Range<u64>,
}

/// Those of a function, and of all that is inlined in it.
#[derive(Default)]
pub(super) struct Locals {
    pub(super) in_registers: Vec<InRegister>,
    pub(super) on_stack: Vec<OnStack>,
}

impl Locals {
    pub(super) fn of(function: &Entry, types: &Types) -> Self {
        let frame_base = || {
            let base = function.value(gimli::DW_AT_frame_base)?.exprloc_value()?;
            match operations(function, base)?[..] {
                [Operation::CallFrameCFA] => Some(None),
                [Operation::Register { register }] => Some(Some(register.0.into())),
                _ => None,
            }
        };
        let (mut locals, frame_base) = (Self::default(), frame_base());
        let mut scopes = vec![function.ranges()];
        for (depth, entry) in function.descendants() {
            scopes.truncate(depth);
            let scope = &scopes[depth - 1];
            let is_variable = matches!(
                entry.tag(),
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
            );
            let places = if is_variable {
                places(&entry, scope)
            } else {
                Vec::new()
            };
            if let Some(variable) = places.first().and_then(|_| Variable::new(&entry, types)) {
                for (code, place) in places {
                    let place = operations(&entry, place).unwrap_or_default();
                    locals.add(variable, code, &place, frame_base, types);
                }
            }
            scopes.push(match entry.tag() {
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => entry.ranges(),
                _ => Vec::new(),
            });
        }
        locals
    }

    fn add(
        &mut self,
        variable: Variable,
        code: Range<u64>,
        place: &[Operation<Reader>],
        frame_base: Option<Option<usize>>,
        types: &Types,
    ) {
        let mut hold = |register: gimli::Register, target| {
            let (code, register) = (code.clone(), register.0.into());
            if register < x86::IP && register != x86::SP {
                self.in_registers.push(InRegister {
                    code,
                    register,
                    target,
                });
            }
        };
        let (ty, mut start) = (variable.ty, 0u64);
        for piece in place.split_inclusive(|op| matches!(op, Operation::Piece { .. })) {
            let (piece, bits) = match piece {
                [piece @ .., Operation::Piece { size_in_bits, .. }] => (piece, *size_in_bits),
                whole => (whole, ty.size.unwrap_or(0).saturating_mul(8)),
            };
            let in_memory = match *piece {
                [Operation::FrameOffset { offset }] => frame_base.map(|base| (base, offset)),
                [Operation::RegisterOffset {
                    register, offset, ..
                }] => Some((Some(register.0.into()), offset)),
                _ => None,
            };
            self.on_stack
                .extend(in_memory.map(|(base, offset)| OnStack {
                    code: code.clone(),
                    base,
                    offset: offset.wrapping_sub_unsigned(start / 8),
                    variable,
                    bytes: start / 8..start.saturating_add(bits) / 8,
                }));

            let target = || pointer_in(ty, start / 8, types).filter(|_| bits == 64);
            match *piece {
                [Operation::Register { register }] => hold(register, target().map(|ty| (ty, 0))),
                [Operation::RegisterOffset {
                    register, offset, ..
                }, Operation::StackValue] => {
                    if let Some(target) = target() {
                        hold(register, Some((target, offset.wrapping_neg())));
                    }
                }
                [Operation::RegisterOffset {
                    register, offset, ..
                }] if place.len() == 1 && ty.is_record() => {
                    hold(register, Some((ty, offset.wrapping_neg())));
                }
                _ => {}
            }
            start = start.saturating_add(bits);
        }
    }
}

/// Each place of a variable, with the code during which it is there.
fn places(variable: &Entry, scope: &[Range<u64>]) -> Vec<(Range<u64>, Expression<Reader>)> {
    let Some(location) = variable.value(gimli::DW_AT_location) else {
        return Vec::new();
    };
    if let Some(place) = location.exprloc_value() {
        return scope.iter().map(|code| (code.clone(), place)).collect();
    }
    let list = variable.unit.attr_locations(location).ok().flatten();
    let list = list.into_iter().flatten().map_while(Result::ok);
    list.map(|entry| (entry.range.begin..entry.range.end, entry.data))
        .collect()
}

fn operations(entry: &Entry, expression: Expression<Reader>) -> Option<Vec<Operation<Reader>>> {
    let operations = expression.operations(entry.unit.encoding());
    operations.collect::<Result<_, _>>().ok()
}
