// SPDX-License-Identifier: GPL-2.0

//! Access to the hardware and to the C driver. The only file of this driver with `unsafe`.

use kernel::{
    bindings,
    error::to_result,
    perf,
    prelude::*, //
};

/// `struct amd_ibs_cpu_id`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct CpuId {
    pub(crate) caps: u32,
    pub(crate) family: u8,
    pub(crate) model: u8,
    pub(crate) zen5: bool,
}

// From `shims.h`. Those marked safe cannot corrupt memory, whatever they are passed.
unsafe extern "C" {
    safe fn amd_ibs_identify(id: &mut CpuId);
    safe fn amd_ibs_read_msr(msr: u32) -> u64;
    fn amd_ibs_write_msr(msr: u32, value: u64);
    safe fn amd_ibs_hand_over() -> c_int;
    safe fn amd_ibs_forward_precise_to(pmu_type: c_int);
    fn amd_ibs_hand_back();
}

pub(crate) fn identify() -> CpuId {
    let mut id = CpuId::default();

    amd_ibs_identify(&mut id);
    id
}

/// A register that holds part of a sample. The kernel survives reading one that does not exist.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Data {
    FetchAddress = bindings::MSR_AMD64_IBSFETCHLINAD,
    FetchPhysical = bindings::MSR_AMD64_IBSFETCHPHYSAD,
    FetchExtended = bindings::MSR_AMD64_ICIBSEXTDCTL,
    OpAddress = bindings::MSR_AMD64_IBSOPRIP,
    Op = bindings::MSR_AMD64_IBSOPDATA,
    Op2 = bindings::MSR_AMD64_IBSOPDATA2,
    Op3 = bindings::MSR_AMD64_IBSOPDATA3,
    Op4 = bindings::MSR_AMD64_IBSOPDATA4,
    AccessAddress = bindings::MSR_AMD64_IBSDCLINAD,
    AccessPhysical = bindings::MSR_AMD64_IBSDCPHYSAD,
    BranchTarget = bindings::MSR_AMD64_IBSBRTARGET,
}

impl Data {
    #[inline(always)]
    pub(crate) fn read(self) -> u64 {
        amd_ibs_read_msr(self as u32)
    }
}

/// A register that steers sampling.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Control {
    Fetch = bindings::MSR_AMD64_IBSFETCHCTL,
    Fetch2 = bindings::MSR_AMD64_IBSFETCHCTL2,
    Op = bindings::MSR_AMD64_IBSOPCTL,
    Op2 = bindings::MSR_AMD64_IBSOPCTL2,
}

impl Control {
    #[inline(always)]
    pub(crate) fn read(self) -> u64 {
        amd_ibs_read_msr(self as u32)
    }

    #[inline(always)]
    pub(crate) fn write(self, value: u64) {
        // SAFETY: These four registers can raise NMIs, but no value in them touches memory.
        unsafe { amd_ibs_write_msr(self as u32, value) }
    }
}

/// While this exists, the C driver has neither PMUs nor an NMI handler.
pub(crate) struct Takeover(());

impl Takeover {
    /// Fails with `EBUSY` if the C driver has open events.
    pub(crate) fn new() -> Result<Self> {
        to_result(amd_ibs_hand_over()).map(|()| Self(()))
    }

    /// Sends the precise events of the core PMU, such as `cycles:p`, to `op`.
    pub(crate) fn forward_precise_events<T: perf::Driver>(&self, op: &perf::Registration<T>) {
        amd_ibs_forward_precise_to(op.type_number());
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        // SAFETY: `self` exists because the C driver handed over, and it is dropped only once.
        unsafe { amd_ibs_hand_back() }
    }
}
