// SPDX-License-Identifier: GPL-2.0

//! Turns the registers of an op sample into what the user asked for.

use super::{
    memory,
    snapshot::Snapshot, //
};
use crate::{
    chip::Chip,
    filter::{
        Dropped,
        ModeFilter, //
    },
    hw::Data,
    regs::is_kernel, //
};
use kernel::perf::{
    mem::Operation,
    Attr,
    Driver,
    RawData,
    Sample,
    SampleField,
    SampleFields, //
};

/// Seven registers that every processor has, then BRTARGET and OP_DATA4.
type Raw = RawData<9>;

#[derive(Clone, Copy)]
pub(crate) struct Capture {
    fields: SampleFields,
    /// Only loads that are slower are kept, unless this is 0. The hardware filters in steps of 128
    /// cycles, and the driver does the rest.
    latency: u16,
    mode: ModeFilter,
    /// The user excluded the kernel, and would see data addresses.
    hide_kernel: bool,
    privileged: bool,
}

impl Capture {
    pub(super) fn new(attr: &Attr, latency: u16, privileged: bool) -> Self {
        let sees_addresses = (attr.fields).contains_any(SampleField::Addr | SampleField::Raw);

        Self {
            fields: attr.fields,
            latency,
            mode: ModeFilter::new(attr.exclude),
            hide_kernel: attr.exclude.kernel && sees_addresses,
            privileged,
        }
    }

    /// Filters first, so that a dropped sample costs the fewest reads.
    #[inline(always)]
    pub(super) fn run<D: Driver>(
        &self,
        chip: &Chip,
        ctl: u64,
        sample: Sample<'_, D>,
    ) -> Result<(), Dropped> {
        let regs = &mut Snapshot::default();

        if self.latency != 0 {
            let access = regs.data3();
            let slow = access.miss_latency().get() > self.latency.into();

            Dropped::when(!(access.load() && access.l1_miss() && slow))?;
        }

        let ip_known = !(chip.caps.address_check() && regs.data().address_invalid());
        self.mode.check(match ip_known {
            true => is_kernel(regs.ip()),
            false => !sample.frame().is_user(),
        })?;
        if self.hide_kernel {
            Dropped::when(regs.data3().address_valid() && is_kernel(regs.address()))?;
        }

        let mut raw = Raw::new(chip.caps.into());
        let mut sample = sample;
        if self.fields.contains(SampleField::Raw) {
            self.read_raw(chip, ctl, regs, &mut raw)?;
            sample.set_raw(&raw);
        }
        self.describe_access(chip, regs, &mut sample);

        match ip_known {
            true => sample.submit_exact(regs.ip()),
            false => sample.submit(),
        }
        Ok(())
    }

    #[inline(always)]
    fn read_raw(
        &self,
        chip: &Chip,
        ctl: u64,
        regs: &mut Snapshot,
        raw: &mut Raw,
    ) -> Result<(), Dropped> {
        let target = chip.caps.branch_target().then(|| Data::BranchTarget.read());
        let hidden = |address| self.hide_kernel && is_kernel(address);

        // A kernel address that is valid drops the sample. Any other is left over from an earlier
        // op, since the hardware does not clear the registers that it marks invalid.
        Dropped::when(target.is_some_and(hidden) && regs.data().branch())?;
        let scrub = |address| if hidden(address) { 0 } else { address };

        raw.push(ctl);
        raw.push(scrub(regs.ip()));
        raw.push(regs.data().into());
        raw.push(regs.data2().into());
        raw.push(regs.data3().into());
        raw.push(scrub(regs.address()));
        raw.push(if self.privileged { regs.physical() } else { 0 });
        if let Some(target) = target {
            raw.push(scrub(target));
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
        regs: &mut Snapshot,
        sample: &mut Sample<'_, D>,
    ) {
        use SampleField::*;

        let fields = self.fields;
        if !fields.contains_any(DataSrc | Weight | WeightStruct | Addr | PhysAddr) {
            return;
        }
        let access = regs.data3();
        let Some(operation) = memory::operation(access) else {
            return;
        };

        if fields.contains(DataSrc) {
            sample.set_data_source(memory::source(chip, operation, access, || regs.data2()));
        }
        if fields.contains_any(Weight | WeightStruct)
            && operation == Operation::Load
            && access.l1_miss()
        {
            let miss = access.miss_latency().cast::<u32>().get();

            sample.set_weight(miss, regs.data().tag_to_retire().cast::<u16>().get(), 0);
        }
        if fields.contains(Addr) && access.address_valid() {
            sample.set_addr(regs.address());
        }
        if fields.contains(PhysAddr) && access.physical_valid() {
            sample.set_phys_addr(regs.physical());
        }
    }
}
