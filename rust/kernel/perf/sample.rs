// SPDX-License-Identifier: GPL-2.0

//! Building a sample and handing it to the core.

use super::{
    mem::DataSource,
    Driver,
    Event,
    Frame,
    RawData,
    SampleField,
    SampleFields, //
};
use crate::{
    bindings,
    prelude::*, //
};
use core::mem::{
    offset_of,
    MaybeUninit, //
};

/// A 64-bit field of `struct perf_sample_data` that drivers set.
#[derive(Clone, Copy)]
enum Slot {
    Addr,
    PhysAddr,
    DataSource,
    Weight,
}

impl Slot {
    /// Returns the field's offset, and the flags that name it.
    #[inline(always)]
    fn place(self) -> (usize, SampleFields) {
        use bindings::perf_sample_data as Data;
        use SampleField::*;

        match self {
            Self::Addr => (offset_of!(Data, addr), Addr.into()),
            Self::PhysAddr => (offset_of!(Data, phys_addr), PhysAddr.into()),
            Self::DataSource => (offset_of!(Data, data_src), DataSrc.into()),
            Self::Weight => (offset_of!(Data, weight), Weight | WeightStruct),
        }
    }
}

/// Room on the stack for a [`Sample`]. It is large, so it is neither cleared nor moved.
pub struct SampleSpace(MaybeUninit<[u64; Self::WORDS]>);

impl SampleSpace {
    // With slack to find a cache-line boundary in. Aligning the stack frame wastes twice as much.
    const ALIGN: usize = align_of::<bindings::perf_sample_data>();
    const WORDS: usize = (size_of::<bindings::perf_sample_data>() + Self::ALIGN) / 8 - 1;

    #[inline(always)]
    fn aligned(&mut self) -> &mut MaybeUninit<bindings::perf_sample_data> {
        let start = self.0.as_mut_ptr();
        let aligned = start.map_addr(|at| at.wrapping_add(Self::ALIGN - 1) & !(Self::ALIGN - 1));

        // SAFETY: `start` is a multiple of 8, so this skips at most `ALIGN - 8` bytes, which leaves
        // enough. `MaybeUninit` asks nothing of the contents.
        unsafe { &mut *aligned.cast() }
    }
}

impl Default for SampleSpace {
    #[inline(always)]
    fn default() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// A sample under construction. Wraps `struct perf_sample_data`.
///
/// The core fills in whatever the user asked for and the driver did not set.
///
/// # Invariants
///
/// `data` has its period, flags and size initialised, and each field that the flags name. A raw
/// record that it points to is valid for `'a`.
pub struct Sample<'a, T: Driver> {
    data: &'a mut MaybeUninit<bindings::perf_sample_data>,
    event: &'a Event<T>,
    frame: &'a Frame,
}

impl<'a, T: Driver> Sample<'a, T> {
    /// Begins a sample of `event` that stands for `period` counts and that interrupted `frame`.
    #[inline(always)]
    pub fn new(
        space: &'a mut SampleSpace,
        event: &'a Event<T>,
        period: u64,
        frame: &'a Frame,
    ) -> Self {
        let data = space.aligned();
        let fields = data.as_mut_ptr();

        // SAFETY: These are writes to integer fields of `data`, which we have to ourselves.
        unsafe {
            (*fields).sample_flags = SampleField::Period as u64;
            (*fields).period = period;
            (*fields).dyn_size = 0;
        }

        // INVARIANT: The flags name only the period.
        Self { data, event, frame }
    }

    /// Returns the interrupted registers.
    #[inline(always)]
    pub fn frame(&self) -> &'a Frame {
        self.frame
    }

    #[inline(always)]
    fn set(&mut self, slot: Slot, value: u64) {
        let (offset, flags) = slot.place();
        let data = self.data.as_mut_ptr();

        // SAFETY: A slot is a 64-bit field, and by the type invariants the flags are initialised.
        unsafe {
            data.byte_add(offset).cast::<u64>().write(value);
            (*data).sample_flags |= u64::from(flags);
        }
    }

    /// Sets the virtual address of the data that was accessed.
    #[inline(always)]
    pub fn set_addr(&mut self, addr: u64) {
        self.set(Slot::Addr, addr);
    }

    /// Sets the physical address of the data that was accessed.
    #[inline(always)]
    pub fn set_phys_addr(&mut self, addr: u64) {
        self.set(Slot::PhysAddr, addr);
    }

    /// Sets where the data came from.
    #[inline(always)]
    pub fn set_data_source(&mut self, source: DataSource) {
        self.set(Slot::DataSource, source.into_raw());
    }

    /// Sets the cost. A user who asked for one number gets `first`.
    #[inline(always)]
    pub fn set_weight(&mut self, first: u32, second: u16, third: u16) {
        let mut weight = u64::from(first);

        if self.event.fields().contains(SampleField::WeightStruct) {
            weight |= u64::from(second) << 32 | u64::from(third) << 48;
        }
        self.set(Slot::Weight, weight);
    }

    /// Attaches raw data, if the user asked for it and none is attached yet.
    #[inline(always)]
    pub fn set_raw<const N: usize>(&mut self, raw: &'a RawData<N>) {
        let data = self.data.as_mut_ptr();

        // SAFETY: By the type invariants the flags and the size are initialised.
        unsafe {
            let missing = u64::from(self.event.fields()) & !(*data).sample_flags;

            if missing & SampleField::Raw as u64 != 0 {
                (*data).dyn_size += (size_of::<u32>() + raw.as_bytes().len()) as u64;
                // INVARIANT: The record and its bytes are in `raw`, which is borrowed for `'a`.
                (*data).raw = raw.record();
                (*data).sample_flags |= SampleField::Raw as u64;
            }
        }
    }

    /// Delivers the sample, attributed to the interrupted instruction.
    ///
    /// Before this returns the core may stop the event, to throttle it, or stop and start it, to
    /// change its period. A handler must not re-arm the hardware if it did.
    #[inline(always)]
    pub fn submit(self) {
        let (event, data) = (self.event.as_raw(), self.data.as_mut_ptr());

        // SAFETY: By the invariants of `Event`, `Sample` and `Frame`.
        unsafe { overflow(event, data, self.frame.as_raw()) }
    }

    /// Like [`submit`](Self::submit), for hardware that knows the sampled instruction to be at
    /// `ip`.
    ///
    /// The call chain, the registers and the stack stay those of the frame: the hardware's address
    /// does not go with the frame's stack pointer.
    #[cfg(CONFIG_X86_64)]
    #[inline(always)]
    pub fn submit_exact(self, ip: u64) {
        let (event, data) = (self.event.as_raw(), self.data.as_mut_ptr());
        let from_frame = SampleField::Callchain
            | SampleField::RegsUser
            | SampleField::StackUser
            | SampleField::RegsIntr;

        // SAFETY: By the invariants of `Event`, `Sample` and `Frame`. The core takes no stack from
        // the altered registers. A BPF program can, and the unwinder checks all that it reads.
        unsafe {
            if self.event.fields().contains_any(from_frame) {
                save_frame(event, data, self.frame.as_raw());
            }
            overflow(
                event,
                data,
                self.frame.exactly_at(ip, &mut MaybeUninit::uninit()),
            );
        }
    }
}

/// # Safety
///
/// `event` is added on this CPU, interrupts are off, `data` meets the invariants of [`Sample`] and
/// `regs` is initialised.
#[inline(never)] // Modules cannot link to the C function.
unsafe fn overflow(
    event: *mut bindings::perf_event,
    data: *mut bindings::perf_sample_data,
    regs: *mut bindings::pt_regs,
) {
    // SAFETY: By the safety requirements.
    unsafe { bindings::perf_event_overflow(event, data, regs) };
}

/// Fills in the fields that describe the interrupted context.
///
/// # Safety
///
/// As for [`overflow`]. `data` has none of those fields yet, and `regs` outlives its use.
#[cfg(CONFIG_X86_64)]
#[inline(never)] // Modules cannot link to the C functions.
unsafe fn save_frame(
    event: *mut bindings::perf_event,
    data: *mut bindings::perf_sample_data,
    regs: *mut bindings::pt_regs,
) {
    // A register dump is one word that names the ABI, then the registers if there are any.
    let dump_size = |dump: bindings::perf_regs, mask: u64| {
        let registers = if dump.regs.is_null() { 0 } else { mask };

        u64::from(1 + registers.count_ones()) * size_of::<u64>() as u64
    };

    // SAFETY: By the safety requirements. The attributes that are read here never change, and each
    // flag is set together with its field.
    unsafe {
        let attr = &raw const (*event).attr;
        let fields = SampleFields::from_raw((*attr).sample_type);

        if fields.contains_any(SampleField::RegsUser | SampleField::StackUser) {
            bindings::perf_sample_regs_user(&raw mut (*data).regs_user, regs);
            (*data).sample_flags |= SampleField::RegsUser as u64;
        }
        if fields.contains(SampleField::RegsUser) {
            (*data).dyn_size += dump_size((*data).regs_user, (*attr).sample_regs_user);
        }
        if fields.contains(SampleField::RegsIntr) {
            let exclude_kernel = bindings::perf_event_attr::exclude_kernel_raw(attr) != 0;

            bindings::perf_sample_regs_intr(&raw mut (*data).regs_intr, regs, exclude_kernel);
            (*data).sample_flags |= SampleField::RegsIntr as u64;
            (*data).dyn_size += dump_size((*data).regs_intr, (*attr).sample_regs_intr);
        }
        bindings::perf_sample_save_callchain(data, event, regs);
    }
}
