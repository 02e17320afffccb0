// SPDX-License-Identifier: GPL-2.0

//! Follows pointers through the x86-64 code of a function.
//!
//! DWARF gives the types of the registers that hold variables. Those of the others follow from the
//! instructions that set them, on every way that leads there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use iced_x86::{Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use iced_x86::{OpAccess, OpKind, Register};

use super::paths::{Span, Touched};
use super::types::Type;
use super::values::{Base, Value, View};
use super::variables::{InRegister, Locals, Variable};
use crate::dwarf::x86;

/// Keeps the states of one function within 100 MB.
const MOST_CODE_BYTES: u64 = 400_000;

/// What the analysis needs to know of the rest of the program.
pub(super) trait Surroundings {
    /// Those from `address` to the end of its segment.
    fn bytes(&self, address: u64) -> Option<&[u8]>;
    /// Whether code may have addresses as constants.
    fn is_at_fixed_address(&self) -> bool;
    /// A register, and how far above it the canonical frame address lies.
    fn cfa(&self, address: u64) -> Option<(usize, i64)>;
    fn static_at(&self, address: u64) -> Option<(Variable, u64)>;
    /// What the result of the function at `address` points to.
    fn result_of(&self, address: u64) -> Option<&'static Type>;
    /// The value that a load of `touched` gives.
    fn loaded_from(&self, touched: &Touched) -> Option<View>;
}

/// The operand of an instruction that is in memory.
pub(super) struct Operand {
    pub(super) address: u64,
    pub(super) width: u64,
    pub(super) is_written: bool,
    pub(super) is_read: bool,
    pub(super) touched: Option<Touched>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    registers: [Value; x86::IP],
    /// The pointers that were put on the stack, by their offset from the canonical frame address.
    spilled: Rc<BTreeMap<i64, Value>>,
}

impl State {
    fn or(&self, other: &Self) -> Self {
        let common =
            |(slot, value): (&i64, &Value)| Some((*slot, value.or(other.spilled.get(slot)?)));
        Self {
            registers: std::array::from_fn(|n| self.registers[n].or(&other.registers[n])),
            spilled: match self.spilled == other.spilled {
                true => self.spilled.clone(),
                false => Rc::new(self.spilled.iter().filter_map(common).collect()),
            },
        }
    }

    fn get(&self, register: Register) -> Value {
        match number(register).map(|number| &self.registers[number]) {
            Some(value) if register.size() == 8 => value.clone(),
            Some(value) if register.size() == 4 => value.narrowed(),
            _ => Value::default(),
        }
    }

    /// The address of the operand in memory.
    fn address(&self, instruction: &Instruction) -> Value {
        let displacement = instruction.memory_displacement64() as i64;
        if matches!(instruction.memory_segment(), Register::FS | Register::GS) {
            return Value::default();
        } else if instruction.is_ip_rel_memory_operand() {
            return View::at(Base::Program, displacement).into();
        }
        let scale = instruction.memory_index_scale().into();
        let terms = [
            (instruction.memory_base(), 1),
            (instruction.memory_index(), scale),
        ];
        let terms = terms.into_iter().filter(|term| term.0 != Register::None);
        terms.fold(Value::constant(displacement), |sum, (register, factor)| {
            sum.plus(&self.get(register).times(factor))
        })
    }
}

/// DWARF's number for the general register that `register` is part of.
fn number(register: Register) -> Option<usize> {
    const BY_ENCODING: [usize; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let encoding = register
        .is_gpr()
        .then(|| register.full_register().number())?;
    Some(*BY_ENCODING.get(encoding).unwrap_or(&encoding))
}

fn memory_operand(instruction: &Instruction) -> Option<u32> {
    (0..instruction.op_count()).find(|&index| instruction.op_kind(index) == OpKind::Memory)
}

fn writes(access: OpAccess) -> bool {
    !matches!(
        access,
        OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
    )
}

struct Function<'a, S> {
    program: &'a S,
    locals: &'a Locals,
    /// In order of address.
    code: Vec<Instruction>,
    /// The variables in registers at each instruction.
    declared: Vec<Vec<&'a InRegister>>,
    info: InstructionInfoFactory,
}

/// The operands in memory of the function with this code. It is entered at the first range.
pub(super) fn operands(
    ranges: &[Range<u64>],
    locals: &Locals,
    program: &impl Surroundings,
) -> Vec<Operand> {
    let (mut code, mut room) = (Vec::new(), MOST_CODE_BYTES);
    for range in ranges {
        let size = range.end.saturating_sub(range.start);
        let bytes = program.bytes(range.start).filter(|_| size <= room);
        let Some(bytes) = bytes.and_then(|bytes| bytes.get(..size as usize)) else {
            return Vec::new();
        };
        code.extend(Decoder::with_ip(64, bytes, range.start, 0));
        room -= size;
    }
    let entry = code.first().map(Instruction::ip);
    code.sort_by_key(Instruction::ip);

    let mut declared = vec![Vec::new(); code.len()];
    for variable in &locals.in_registers {
        let index = |address| code.partition_point(|i| i.ip() < address);
        let during = declared.get_mut(index(variable.code.start)..index(variable.code.end));
        during
            .into_iter()
            .flatten()
            .for_each(|at| at.push(variable));
    }
    let mut function = Function {
        program,
        locals,
        code,
        declared,
        info: InstructionInfoFactory::new(),
    };
    let states = function.settle(entry).into_iter().enumerate();
    states
        .filter_map(|(at, state)| function.operand(at, state?))
        .collect()
}

impl<S: Surroundings> Function<'_, S> {
    fn index(&self, address: u64) -> Option<usize> {
        self.code
            .binary_search_by_key(&address, Instruction::ip)
            .ok()
    }

    /// What holds before each instruction. A state only ever loses knowledge, so this ends.
    fn settle(&mut self, entry: Option<u64>) -> Vec<Option<State>> {
        let mut states: Vec<Option<State>> = vec![None; self.code.len()];
        // Nothing is known where no visible way leads, as at the handler of an exception.
        let entry = entry.and_then(|entry| self.index(entry));
        for start in entry.into_iter().chain(0..self.code.len()) {
            let is_padding = matches!(self.code[start].mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
            if states[start].is_some() || is_padding && Some(start) != entry {
                continue;
            }
            states[start] = Some(State::default());
            let mut waiting = BTreeSet::from([start]);
            while let Some(at) = waiting.pop_first() {
                let mut state = states[at].clone().unwrap_or_default();
                self.declare(at, &mut state);
                let successors = self.successors(at, &state);
                self.run(at, &mut state);
                for next in successors {
                    let joined = states[next]
                        .as_ref()
                        .map_or_else(|| state.clone(), |old| old.or(&state));
                    if states[next].as_ref() != Some(&joined) {
                        states[next] = Some(joined);
                        waiting.insert(next);
                    }
                }
            }
        }
        states
    }

    fn declare(&self, at: usize, state: &mut State) {
        for variable in &self.declared[at] {
            let beside = self.declared[at]
                .iter()
                .filter(|other| other.register == variable.register);
            let targets = beside.filter_map(|other| other.target);
            let value = &mut state.registers[variable.register];
            match variable.target {
                Some(_) => {
                    value.declare(targets.map(|(ty, offset)| View::at(Base::Object(ty), offset)))
                }
                None => value.declare_integer(),
            }
        }
        if let Some((register @ ..x86::IP, offset)) = self.program.cfa(self.code[at].ip()) {
            state.registers[register] = View::at(Base::Frame, offset.wrapping_neg()).into();
        }
    }

    fn successors(&self, at: usize, state: &State) -> Vec<usize> {
        let instruction = &self.code[at];
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        let addresses: &[u64] = match instruction.flow_control() {
            FlowControl::IndirectBranch => return self.cases(instruction, state),
            FlowControl::Return | FlowControl::Exception => &[],
            FlowControl::UnconditionalBranch => &[target],
            FlowControl::ConditionalBranch => &[next, target],
            _ => &[next],
        };
        addresses
            .iter()
            .filter_map(|&address| self.index(address))
            .collect()
    }

    /// Reads the table of a `switch`, which has addresses, or else distances from its own start.
    fn cases(&self, jump: &Instruction, state: &State) -> Vec<usize> {
        let (table, size) = match jump.op0_kind() {
            OpKind::Memory => (state.address(jump), 8),
            _ => (state.get(jump.op0_register()), 4),
        };
        let Some(table) = table.views().iter().find_map(|&view| self.in_program(view)) else {
            return Vec::new();
        };
        let entries = self
            .program
            .bytes(table)
            .unwrap_or_default()
            .chunks_exact(size);
        let cases = entries.map_while(|entry| match entry.try_into() {
            Ok(distance) => {
                self.index(table.wrapping_add_signed(i32::from_le_bytes(distance).into()))
            }
            Err(_) => self.index(u64::from_le_bytes(entry.try_into().ok()?)),
        });
        Vec::from_iter(BTreeSet::from_iter(cases))
    }

    fn in_program(&self, view: View) -> Option<u64> {
        let is_absolute = view.base == Base::Zero && self.program.is_at_fixed_address();
        (view.base == Base::Program || is_absolute).then_some(view.offset as u64)
    }

    fn touched(&self, instruction: &Instruction, state: &State) -> Option<Touched> {
        let width = instruction.memory_size().size() as u64;
        let mut accounts = Vec::new();
        for &view in state.address(instruction).views() {
            let span = |offset| Span {
                offset,
                stride: view.stride.unsigned_abs(),
                width,
            };
            match view.base {
                Base::Object(ty) => {
                    accounts.extend(Touched::behind_pointer(ty, view.label, span(view.offset)))
                }
                Base::Frame => {
                    let locals = self.locals.on_stack.iter();
                    let live = locals.filter(|local| local.code.contains(&instruction.ip()));
                    accounts.extend(live.filter_map(|local| {
                        let base = local
                            .base
                            .map_or(Some(0), |n| state.registers.get(n)?.above(Base::Frame))?;
                        let offset = view.offset.wrapping_sub(base).wrapping_sub(local.offset);
                        let is_inside = local.bytes.contains(&(offset as u64));
                        is_inside.then(|| Touched::in_variable(local.variable, span(offset)))?
                    }));
                }
                _ => {
                    let found = self
                        .in_program(view)
                        .and_then(|at| self.program.static_at(at));
                    accounts
                        .extend(found.and_then(|(v, at)| Touched::in_variable(v, span(at as i64))));
                }
            }
        }
        Touched::agreed(accounts)
    }

    fn value(&self, instruction: &Instruction, operand: u32, state: &State) -> Value {
        match instruction.op_kind(operand) {
            OpKind::Register => state.get(instruction.op_register(operand)),
            OpKind::Memory if instruction.memory_size().size() == 8 => {
                let touched = self.touched(instruction, state);
                let declared = touched.and_then(|touched| self.program.loaded_from(&touched));
                let spilled = || {
                    state
                        .spilled
                        .get(&state.address(instruction).above(Base::Frame)?)
                };
                (declared.map(Value::from).or_else(|| spilled().cloned())).unwrap_or_default()
            }
            _ => (instruction.try_immediate(operand))
                .map_or(Value::default(), |n| Value::constant(n as i64)),
        }
    }

    /// What the instruction leaves in its first operand, if that can be told.
    fn result(&self, instruction: &Instruction, state: &State) -> Option<Value> {
        use Mnemonic::*;
        let value = |operand| self.value(instruction, operand, state);
        let constant = |operand| value(operand).above(Base::Zero);
        let is_with_itself = instruction.op0_register() == instruction.op1_register();
        Some(match instruction.mnemonic() {
            Mov | Movsxd => value(1),
            Lea => state.address(instruction),
            Xor | Sub if is_with_itself => Value::constant(0),
            Add => value(0).plus(&value(1)),
            Sub => value(0).minus(&value(1)),
            Inc => value(0).plus(&Value::constant(1)),
            Dec => value(0).plus(&Value::constant(-1)),
            Neg => value(0).times(-1),
            Shl => value(0).times(1 << (constant(1)? & 63)),
            Imul if instruction.op_count() == 3 => value(1).times(constant(2)?),
            And => Value::multiple_of(constant(1).map(|mask| mask & mask.wrapping_neg())?),
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne | Cmovg | Cmovge | Cmovl | Cmovle
            | Cmovs | Cmovns => value(0).or(&value(1)),
            _ => return None,
        })
    }

    fn run(&mut self, at: usize, state: &mut State) {
        let instruction = &self.code[at];
        let destination = instruction.op0_register();
        if matches!(
            instruction.mnemonic(),
            Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Lea | Mnemonic::Add
        ) {
            let sources = [
                instruction.op1_register(),
                instruction.memory_base(),
                instruction.memory_index(),
            ];
            for source in sources.into_iter().filter_map(number) {
                state.registers[source].identify((at * x86::IP + source) as u64);
            }
        }
        let result = match (number(destination), destination.size()) {
            (Some(n), 8) => self.result(instruction, state).map(|value| (n, value)),
            (Some(n), 4) => self
                .result(instruction, state)
                .map(|value| (n, value.narrowed())),
            _ if instruction.mnemonic() == Mnemonic::Cdqe => {
                Some((x86::AX, state.get(Register::EAX)))
            }
            _ => None,
        };

        let info = self.info.info(instruction);
        let changes = |&operand: &u32| {
            writes(info.op_access(operand)) || instruction.mnemonic() == Mnemonic::Lea
        };
        let changed = memory_operand(instruction).filter(changes);
        if let Some(slot) = changed.and_then(|_| state.address(instruction).above(Base::Frame)) {
            let stored = state.get(instruction.op1_register());
            let end = slot.saturating_add(instruction.memory_size().size().max(1) as i64);
            let spilled = Rc::make_mut(&mut state.spilled);
            spilled.retain(|&other, _| other >= end || other.saturating_add(8) <= slot);
            if instruction.mnemonic() == Mnemonic::Mov && stored.is_pointer() {
                spilled.insert(slot, stored);
            }
        }

        if matches!(
            instruction.flow_control(),
            FlowControl::Call | FlowControl::IndirectCall
        ) {
            x86::SCRATCH
                .iter()
                .for_each(|&n| state.registers[n] = Value::default());
            let callee = instruction
                .is_call_near()
                .then(|| instruction.near_branch_target());
            if let Some(ty) = callee.and_then(|callee| self.program.result_of(callee)) {
                state.registers[x86::AX] = View::at(Base::Object(ty), 0).into();
            }
            return;
        }
        let moved_by = Value::constant(instruction.stack_pointer_increment().into());
        let stack_pointer = state.registers[x86::SP].plus(&moved_by);
        let written = info
            .used_registers()
            .iter()
            .filter(|used| writes(used.access()));
        for n in written.filter_map(|used| number(used.register())) {
            state.registers[n] = Value::default();
        }
        if instruction.stack_pointer_increment() != 0 {
            state.registers[x86::SP] = stack_pointer;
        }
        if let Some((n, value)) = result {
            state.registers[n] = value;
        }
    }

    fn operand(&mut self, at: usize, mut state: State) -> Option<Operand> {
        let instruction = &self.code[at];
        let operand = memory_operand(instruction)?;
        let access = self.info.info(instruction).op_access(operand);
        if matches!(access, OpAccess::None | OpAccess::NoMemAccess) {
            return None;
        }
        self.declare(at, &mut state);
        Some(Operand {
            address: instruction.ip(),
            width: instruction.memory_size().size() as u64,
            is_written: writes(access),
            is_read: !matches!(access, OpAccess::Write | OpAccess::CondWrite),
            touched: self.touched(instruction, &state),
        })
    }
}
