// SPDX-License-Identifier: GPL-2.0

//! Turns the registers of an op sample into what the user asked for.
//!
//! A register costs as much to read as dozens of instructions do to run. So each filter comes as
//! early as it can, and each register is read only if the sample will show it.

use super::memory;
use crate::{
    chip::Chip,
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
    }, //
};
use kernel::perf::{
    Attr,
    Delivery,
    Driver,
    RawData,
    Sample,
    SampleField::*,
    SampleFields, //
};

/// Seven registers that every processor has, then BRTARGET and OP_DATA4.
type Registers = RawData<9>;

/// Takes one of the first seven registers from the raw data, or if there is none reads it.
#[inline(always)]
fn reuse(raw: &Registers, register: Data) -> u64 {
    let index = register as usize - Control::Op as usize;

    raw.get(index).unwrap_or_else(|| register.read())
}

/// What every op sample starts with.
#[derive(Clone, Copy)]
struct Tagged {
    ctl: u64,
    ip: u64,
    data: OpData,
}

#[derive(Clone, Copy)]
pub(crate) struct Capture {
    fields: SampleFields,
    /// Only loads that are slower are kept, unless this is 0. The hardware filters in steps of 128
    /// cycles, and the driver does the rest.
    latency: u16,
    mode: ModeFilter,
    reads_data: bool,
    /// The user excluded the kernel, and would see data addresses.
    hide_kernel: bool,
    privileged: bool,
}

impl Capture {
    pub(super) fn new(chip: &Chip, attr: &Attr, latency: u16, privileged: bool) -> Self {
        let fields = attr.fields;

        Self {
            fields,
            latency,
            mode: ModeFilter::new(attr.exclude),
            reads_data: chip.caps.address_check()
                || fields.contains_any(Raw | Weight | WeightStruct),
            hide_kernel: attr.exclude.kernel && fields.contains_any(Raw | Addr),
            privileged,
        }
    }

    #[inline(always)]
    pub(super) fn run<D: Driver>(
        &self,
        chip: &Chip,
        ctl: u64,
        sample: Sample<'_, D>,
    ) -> Result<Delivery, Dropped> {
        let slow_load = self.filter_latency()?;
        let op = Tagged {
            ctl,
            ip: Data::OpAddress.read(),
            data: if self.reads_data { Data::Op.read() } else { 0 }.into(),
        };
        let ip_lost = op.data.address_invalid() && chip.caps.address_check();

        self.mode.check(match ip_lost {
            false => is_kernel(op.ip),
            true => !sample.frame().is_user(),
        })?;

        let mut raw;
        let mut sample = sample;
        if self
            .fields
            .contains_any(Raw | DataSrc | Weight | WeightStruct | Addr | PhysAddr)
        {
            let access = slow_load.unwrap_or_else(|| Data::Op3.read().into());

            raw = Registers::new(chip.caps.into());
            if self.fields.contains(Raw) {
                self.read_raw(chip, op, access, &mut raw)?;
                sample.set_raw(&raw);
            }
            if self
                .fields
                .contains_any(DataSrc | Weight | WeightStruct | Addr | PhysAddr)
            {
                self.describe_access(chip, op, access, &raw, &mut sample)?;
            }
        }

        Ok(match ip_lost {
            false => sample.deliver_exact(op.ip),
            true => sample.deliver(),
        })
    }

    /// Returns OP_DATA3 if the filter had to read it.
    #[inline(always)]
    fn filter_latency(&self) -> Result<Option<OpData3>, Dropped> {
        if self.latency == 0 {
            return Ok(None);
        }

        let access = OpData3::from(Data::Op3.read());
        let slow = access.miss_latency().get() > self.latency.into();

        Dropped::when(!(access.load() && access.l1_miss() && slow))?;
        Ok(Some(access))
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
        raw.push(op.ctl);
        raw.push(self.censor(op.ip, false)?);
        raw.push(op.data.into());
        raw.push(Data::Op2.read());
        raw.push(access.into());
        raw.push(self.censor(Data::AccessAddress.read(), access.address_valid())?);
        raw.push(match self.privileged {
            true => Data::AccessPhysical.read(),
            false => 0,
        });
        if chip.caps.branch_target() {
            raw.push(self.censor(Data::BranchTarget.read(), op.data.branch())?);
        }
        if chip.caps.op_data4() {
            raw.push(Data::Op4.read());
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
        raw: &Registers,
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
