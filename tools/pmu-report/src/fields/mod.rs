// SPDX-License-Identifier: GPL-2.0

//! Finds the field that a load or a store touches, from a program's code and its debug data.

mod field;
mod flow;
mod namespaces;
mod paths;
mod types;
mod values;
mod variables;

use std::cell::{OnceCell, RefCell};

use addr2line::gimli::Dwarf;
use object::{Object, ObjectKind, ObjectSegment};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dwarf::{keep, CallFrames, Entry, EntryId, Reader};
use crate::memory::Access;
pub(crate) use field::Field;
use paths::{Span, Touched};
use types::Types;
pub(crate) use types::{Member, Type};
use values::{Base, View};
use variables::{Locals, Statics, Variable};

/// A large array has many addresses to remember.
const MOST_REMEMBERED: usize = 1 << 16;

/// One account of what an access touched.
#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub(crate) field: &'static Field,
    /// Whether it names a member, and not just an element or some bytes.
    pub(crate) is_telling: bool,
}

/// What an instruction does with its operand in memory.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub(crate) width: u64,
    is_read: bool,
    pub(crate) is_written: bool,
    pub(crate) account: Option<Account>,
}

impl Operand {
    /// A call or a push also touches the stack.
    pub(crate) fn explains(&self, access: &Access) -> bool {
        access.load && self.is_read || access.store && self.is_written
    }
}

/// Finds the function whose code is at an address.
pub(crate) type FunctionAt<'a> = &'a dyn Fn(u64) -> Option<Entry>;

/// The fields of one program. Each function is analysed at its first sample.
pub(crate) struct Fields {
    file: object::File<'static>,
    dwarf: &'static Dwarf<Reader>,
    types: Types,
    /// Those of the units whose code was analysed, which may be split off.
    near_statics: RefCell<Statics>,
    all_statics: OnceCell<Statics>,
    /// The functions and the units that have been read.
    visited: RefCell<FxHashSet<EntryId>>,
    operands: RefCell<FxHashMap<u64, Option<Operand>>>,
    by_address: RefCell<FxHashMap<(u64, u64), Option<Account>>>,
    results: RefCell<FxHashMap<u64, Option<&'static Type>>>,
    kept: RefCell<FxHashSet<&'static Field>>,
}

impl Fields {
    pub(crate) fn new(file: object::File<'static>, dwarf: &'static Dwarf<Reader>) -> Self {
        Self {
            file,
            dwarf,
            types: Types::default(),
            near_statics: RefCell::default(),
            all_statics: OnceCell::new(),
            visited: RefCell::default(),
            operands: RefCell::default(),
            by_address: RefCell::default(),
            results: RefCell::default(),
            kept: RefCell::default(),
        }
    }

    /// The operand of the x86-64 instruction at `address`.
    pub(crate) fn operand(
        &self,
        address: u64,
        frames: &CallFrames,
        function_at: FunctionAt,
    ) -> Option<Operand> {
        if let Some(&known) = self.operands.borrow().get(&address) {
            return known;
        }
        let is_new = |entry: &Entry| self.visited.borrow_mut().insert(entry.id());
        if let Some(function) = function_at(address).filter(is_new) {
            if let Some(root) = Entry::root(function.unit).filter(is_new) {
                self.near_statics.borrow_mut().add_unit(&root);
            }
            let program = Program {
                fields: self,
                frames,
                function_at,
            };
            let locals = Locals::of(&function, &self.types);
            for found in flow::operands(&function.ranges(), &locals, &program) {
                let operand = Operand {
                    width: found.width,
                    is_read: found.is_read,
                    is_written: found.is_written,
                    account: found.touched.map(|touched| self.account(&touched)),
                };
                self.operands
                    .borrow_mut()
                    .insert(found.address, Some(operand));
            }
        }
        *self.operands.borrow_mut().entry(address).or_default()
    }

    /// What lies in `width` bytes of a global or static variable.
    pub(crate) fn at_address(&self, address: u64, width: u64) -> Option<Account> {
        let mut known = self.by_address.borrow_mut();
        if known.len() == MOST_REMEMBERED {
            known.clear();
        }
        *known.entry((address, width)).or_insert_with(|| {
            let (variable, offset) = self.static_at(address)?;
            let span = Span {
                offset: offset.try_into().ok()?,
                stride: 0,
                width,
            };
            Some(self.account(&Touched::in_variable(variable, span)?))
        })
    }

    fn static_at(&self, address: u64) -> Option<(Variable, u64)> {
        let all = || {
            let mut all = Statics::default();
            (self.types.units.roots(self.dwarf)).for_each(|root| all.add_unit(&root));
            all
        };
        let near = self.near_statics.borrow().at(address, &self.types);
        near.or_else(|| self.all_statics.get_or_init(all).at(address, &self.types))
    }

    fn account(&self, touched: &Touched) -> Account {
        let (field, mut kept) = (Field::new(touched), self.kept.borrow_mut());
        let field = kept.get(&field).copied().unwrap_or_else(|| keep(field));
        kept.insert(field);
        Account {
            field,
            is_telling: touched.is_telling(),
        }
    }
}

struct Program<'a> {
    fields: &'a Fields,
    frames: &'a CallFrames,
    function_at: FunctionAt<'a>,
}

impl flow::Surroundings for Program<'_> {
    fn bytes(&self, address: u64) -> Option<&[u8]> {
        self.fields.file.segments().find_map(|segment| {
            let start = usize::try_from(address.checked_sub(segment.address())?).ok()?;
            segment
                .data()
                .ok()?
                .get(start..)
                .filter(|rest| !rest.is_empty())
        })
    }

    fn is_at_fixed_address(&self) -> bool {
        self.fields.file.kind() == ObjectKind::Executable
    }

    fn cfa(&self, address: u64) -> Option<(usize, i64)> {
        self.frames.cfa(address)
    }

    fn static_at(&self, address: u64) -> Option<(Variable, u64)> {
        let mut segments = self.fields.file.segments();
        segments.find(|segment| address.wrapping_sub(segment.address()) < segment.size())?;
        self.fields.static_at(address)
    }

    fn result_of(&self, address: u64) -> Option<&'static Type> {
        let types = &self.fields.types;
        let find = || types.target(types.of(&(self.function_at)(address)?)?);
        *self
            .fields
            .results
            .borrow_mut()
            .entry(address)
            .or_insert_with(find)
    }

    fn loaded_from(&self, touched: &Touched) -> Option<View> {
        let target = touched.target(&self.fields.types)?;
        // An array of scalars has no better name than that of the pointer to it.
        let is_named = !target.is_record() && (touched.is_telling() || touched.label.is_some());
        let label = is_named.then(|| &*self.fields.account(touched).field.name);
        Some(View::at(Base::Object(target), 0).labelled(label))
    }
}
