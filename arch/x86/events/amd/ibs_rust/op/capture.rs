// SPDX-License-Identifier: GPL-2.0

//! Turns the registers of an op sample into what the user asked for.
//!
//! A register costs as much to read as dozens of instructions do to run. So each filter comes as
//! early as it can, and each register is read only if the sample will show it.

use super::{
    branch,
    memory,
    selection::Selection, //
};
use crate::{
    chip::Chip,
    cold_path,
    filter::{
        Dropped,
        ModeFilter, //
    },
    hw::{
        Control,
        Data, //
    },
    regs::{
        is_kernel,
        OpData,
        OpData3, //
    },
    unit::Due, //
};
use kernel::perf::{
    Attr,
    BranchFilters,
    BranchStack,
    Delivery,
    Driver,
    RawData,
    Sample,
    SampleField::{
        self,
        *, //
    },
    SampleFields,
    SampleSpace, //
};

/// Seven registers that every processor has, then BRTARGET and OP_DATA4.
type Registers = RawData<9>;

/// Takes one of the first seven registers from the raw data, or if there is none reads it.
#[inline(always)]
fn reuse(raw: Option<&Registers>, register: Data) -> u64 {
    let index = register as usize - Control::Op as usize;

    (raw.and_then(|raw| raw.get(index))).unwrap_or_else(|| register.read())
}

/// What every op sample starts with.
#[derive(Clone, Copy)]
struct Tagged {
    ctl: u64,
    ip: u64,
    data: OpData,
}

/// What a sample holds besides its address. The common ones have code of their own.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    Raw,
    Memory,
    Mixed,
}

#[inline(always)]
fn memory_fields() -> SampleFields {
    DataSrc | Weight | WeightStruct | Addr | PhysAddr
}

#[derive(Clone, Copy)]
pub(crate) struct Capture {
    fields: SampleFields,
    shape: Shape,
    selection: Selection,
    branches: BranchFilters,
    mode: ModeFilter,
    reads_data: bool,
    /// The user excluded the kernel, and would see data addresses.
    hide_kernel: bool,
    privileged: bool,
}

impl Capture {
    pub(super) fn new(chip: &Chip, attr: &Attr, selection: Selection, privileged: bool) -> Self {
        let fields = attr.fields;
        let shape = match (fields.contains(Raw), fields.contains_any(memory_fields())) {
            _ if fields.contains(SampleField::BranchStack) => Shape::Mixed,
            (false, false) => Shape::Plain,
            (true, false) => Shape::Raw,
            (false, true) => Shape::Memory,
            (true, true) => Shape::Mixed,
        };

        Self {
            fields,
            shape,
            selection,
            branches: attr.branches,
            mode: ModeFilter::new(attr.exclude),
            reads_data: chip.caps.address_check()
                || fields.contains_any(Raw | Weight | WeightStruct | SampleField::BranchStack),
            hide_kernel: attr.exclude.kernel && fields.contains_any(Raw | Addr),
            privileged,
        }
    }

    #[inline(always)]
    pub(super) fn run<D: Driver>(
        &self,
        chip: &Chip,
        ctl: u64,
        due: Due<'_, D>,
    ) -> Result<Delivery, Dropped> {
        let evidence = self.selection.check()?;
        let op = Tagged {
            ctl,
            ip: Data::OpAddress.read(),
            data: match evidence.data {
                Some(data) => data,
                None => if self.reads_data { Data::Op.read() } else { 0 }.into(),
            },
        };

        if op.data.address_invalid() && chip.caps.address_check() {
            cold_path();
            self.mode.check(!due.frame.is_user())?;
            return self.deliver(Shape::Mixed, chip, op, false, evidence.access, due);
        }

        self.mode.check(is_kernel(op.ip))?;
        match self.shape {
            Shape::Plain => self.deliver(Shape::Plain, chip, op, true, evidence.access, due),
            Shape::Raw => self.deliver(Shape::Raw, chip, op, true, evidence.access, due),
            Shape::Memory => self.deliver(Shape::Memory, chip, op, true, evidence.access, due),
            Shape::Mixed => self.deliver(Shape::Mixed, chip, op, true, evidence.access, due),
        }
    }

    /// `exact` is whether the hardware has captured the op's address.
    #[inline(always)]
    fn deliver<D: Driver>(
        &self,
        shape: Shape,
        chip: &Chip,
        op: Tagged,
        exact: bool,
        access: Option<OpData3>,
        due: Due<'_, D>,
    ) -> Result<Delivery, Dropped> {
        let mixes = |fields| shape == Shape::Mixed && self.fields.contains_any(fields);
        let has_raw = shape == Shape::Raw || mixes(Raw.into());
        let has_memory = shape == Shape::Memory || mixes(memory_fields());
        let access = match has_raw || has_memory {
            true => access.unwrap_or_else(|| Data::Op3.read().into()),
            false => 0.into(),
        };

        let (mut registers, mut stack);
        let (mut raw, mut space) = (None, SampleSpace::default());

        if has_raw {
            registers = Registers::new(chip.caps.into());
            self.read_raw(chip, op, access, &mut registers)?;
            raw = Some(&registers);
        }

        let mut sample = due.begin(&mut space);
        if let Some(raw) = raw {
            sample.set_raw(raw);
        }
        if has_memory {
            self.describe_access(chip, op, access, raw, &mut sample)?;
        }
        if mixes(SampleField::BranchStack.into()) {
            let read_target = || Data::BranchTarget.read();
            let taken = match exact {
                true => branch::taken(self.branches, op.ip, op.data, read_target),
                false => None,
            };

            stack = BranchStack::<1>::new(taken);
            sample.set_branches(&mut stack);
        }

        Ok(match exact {
            true => sample.deliver_exact(op.ip),
            false => sample.deliver(),
        })
    }

    /// Returns what a user may see of an address. One in the kernel drops the sample if it is
    /// `valid`. Otherwise an earlier op left it there, since the hardware clears nothing.
    #[inline(always)]
    fn censor(&self, address: u64, valid: bool) -> Result<u64, Dropped> {
        match is_kernel(address) && self.hide_kernel {
            true => Dropped::when(valid).map(|()| 0),
            false => Ok(address),
        }
    }

    #[inline(always)]
    fn read_raw(
        &self,
        chip: &Chip,
        op: Tagged,
        access: OpData3,
        raw: &mut Registers,
    ) -> Result<(), Dropped> {
        let read_if = |exists, register: Data| if exists { register.read() } else { 0 };
        let mut address = Data::AccessAddress.read();
        let mut target = read_if(chip.caps.branch_target(), Data::BranchTarget);
        let mut ip = op.ip;

        if self.hide_kernel {
            ip = self.censor(ip, false)?;
            address = self.censor(address, access.address_valid())?;
            target = self.censor(target, op.data.branch())?;
        }

        let data2 = Data::Op2.read();
        let physical = read_if(self.privileged, Data::AccessPhysical);
        let data4 = read_if(chip.caps.op_data4(), Data::Op4);

        for word in [
            op.ctl,
            ip,
            op.data.into(),
            data2,
            access.into(),
            address,
            physical,
        ] {
            raw.push(word);
        }
        if chip.caps.branch_target() {
            raw.push(target);
        }
        if chip.caps.op_data4() {
            raw.push(data4);
        }
        Ok(())
    }

    /// Fills in what `perf mem` and `perf c2c` use.
    #[inline(always)]
    fn describe_access<D: Driver>(
        &self,
        chip: &Chip,
        op: Tagged,
        access: OpData3,
        raw: Option<&Registers>,
        sample: &mut Sample<'_, D>,
    ) -> Result<(), Dropped> {
        let is_access = access.load() || access.store();

        if self.fields.contains(Addr) && access.address_valid() {
            let address = self.censor(reuse(raw, Data::AccessAddress), true)?;

            if is_access {
                sample.set_addr(address);
            }
        }
        if !is_access {
            return Ok(());
        }

        if self.fields.contains_any(Weight | WeightStruct) && access.load() && access.l1_miss() {
            let miss = access.miss_latency().cast::<u32>().get();

            sample.set_weight(miss, op.data.tag_to_retire().cast::<u16>().get(), 0);
        }
        if self.fields.contains(PhysAddr) && access.physical_valid() {
            sample.set_phys_addr(reuse(raw, Data::AccessPhysical));
        }
        if self.fields.contains(DataSrc) {
            sample.set_data_source(memory::source(chip, access, || {
                reuse(raw, Data::Op2).into()
            }));
        }
        Ok(())
    }
}
