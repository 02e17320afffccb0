// SPDX-License-Identifier: GPL-2.0

//! The registers, firmware calls and memory of trace-IMC, through the hooks of `handover.h`.

use crate::record::{
    Buffer,
    Isa,
    Word,
    WORDS, //
};
use core::{
    arch::asm,
    marker::PhantomData,
    ptr, //
};
use kernel::{
    bindings,
    bitfield,
    error::to_result,
    io::{
        io_project,
        SysMem, //
    },
    perf::{
        Driver,
        Event,
        Sysfs, //
    },
    prelude::*, //
};

/// `struct trace_imc_loan`.
#[repr(C)]
struct RawLoan {
    groups: *mut *const bindings::attribute_group,
    buffer_size: usize,
    arch_31: bool,
}

unsafe extern "C" {
    safe fn tb_to_ns(ticks: u64) -> u64;
    safe fn trace_imc_withdraw(loan: &mut RawLoan) -> c_int;
    fn trace_imc_restore();
    safe fn trace_imc_claim() -> c_int;
    fn trace_imc_unclaim();
    fn trace_imc_buffer() -> *mut [u64; WORDS];
    fn trace_imc_set_ldbar(value: u64);
    fn trace_imc_lock_core() -> *mut c_uint;
    fn trace_imc_unlock_core();
    fn trace_imc_switch_core(on: bool) -> c_int;
}

bitfield! {
    /// The register that tells a thread where to write.
    struct Ldbar(u64) {
        /// Write trace records rather than counts.
        62:62 trace;
        /// The physical address of the buffer, in units of 8 KiB.
        49:13 address;
    }
}

/// The `trace_imc` name, buffers and sysfs files, on loan from the C driver until this is dropped.
pub(crate) struct Loan(RawLoan);

// SAFETY: The groups never change, and any task may give the PMU back.
unsafe impl Send for Loan {}
// SAFETY: As for `Send`.
unsafe impl Sync for Loan {}

impl Loan {
    /// Fails with `ENODEV` without the hardware, and with `EBUSY` if the C driver has events.
    pub(crate) fn take() -> Result<Self> {
        let mut loan = RawLoan {
            groups: ptr::null_mut(),
            buffer_size: 0,
            arch_31: false,
        };

        to_result(trace_imc_withdraw(&mut loan))?;
        Ok(Self(loan))
    }

    pub(crate) fn sysfs(&self) -> Sysfs {
        // SAFETY: The C driver never frees these groups, and their files show fixed strings.
        unsafe { Sysfs::borrowed(self.0.groups) }
    }

    pub(crate) fn machine(&self) -> Machine {
        Machine {
            isa: if self.0.arch_31 { Isa::V31 } else { Isa::V30 },
            slots: self.0.buffer_size / size_of::<[u64; WORDS]>(),
            scaled_tick: tb_to_ns(1 << Machine::TICK_SHIFT),
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: `take` withdrew the PMU.
        unsafe { trace_imc_restore() }
    }
}

/// Keeps core and thread IMC off while it exists. Mixing the modes has check-stopped machines.
pub(crate) struct Claim(());

impl Claim {
    pub(crate) fn new() -> Result<Self> {
        to_result(trace_imc_claim()).map(|()| Self(()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: `new` made the claim.
        unsafe { trace_imc_unclaim() }
    }
}

/// What does not change about a machine that has trace-IMC.
///
/// # Invariants
///
/// Each of the C driver's buffers has room for `slots` records.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub(crate) isa: Isa,
    slots: usize,
    scaled_tick: u64,
}

impl Machine {
    /// Fraction bits of `scaled_tick`. They leave room for spans of 18 minutes.
    const TICK_SHIFT: u32 = 24;

    #[inline]
    pub(crate) fn nanoseconds(&self, ticks: u64) -> u64 {
        ticks.wrapping_mul(self.scaled_tick) >> Self::TICK_SHIFT
    }

    /// Returns the thread that `event` is on, unless it is coming online and has no buffer yet.
    pub(crate) fn thread<'a>(
        &self,
        _event: &'a Event<impl Driver<EventData = Claim>>,
    ) -> Option<Thread<'a>> {
        // SAFETY: Interrupts are off while an event is borrowed. The C driver never frees a buffer
        // of a PMU that it registered, and by the type invariants it is large enough.
        let buffer = unsafe {
            let base = ptr::NonNull::new(trace_imc_buffer())?;

            SysMem::new(ptr::slice_from_raw_parts_mut(base.as_ptr(), self.slots))
        };

        // INVARIANT: The event keeps interrupts off, and holds a claim.
        Some(Thread(buffer, PhantomData))
    }
}

/// The current hardware thread, with its buffer.
///
/// # Invariants
///
/// Interrupts are off, and a [`Claim`] exists.
#[derive(Clone, Copy)]
pub(crate) struct Thread<'a>(SysMem<'a, [[u64; WORDS]]>, PhantomData<*mut ()>);

impl Thread<'_> {
    /// Lets the thread write records whenever its core's engine runs, or forbids it.
    pub(crate) fn set_tracing(self, on: bool) {
        // The bits of the linear mapping's offset lie outside the field.
        let address = self.0.as_ptr().addr() as u64 & Ldbar::ADDRESS_MASK;
        let ldbar = match on {
            true => Ldbar::from_raw(address).with_trace(true),
            false => Ldbar::zeroed(),
        };

        // SAFETY: By the type invariants. The address is that of this thread's own buffer.
        unsafe { trace_imc_set_ldbar(ldbar.into_raw()) }
    }

    /// Calls `f`, under the core's lock, with its count of users and the switch of its engine.
    pub(crate) fn with_core<R>(self, f: impl FnOnce(&mut u32, &dyn Fn(bool) -> Result) -> R) -> R {
        // SAFETY: By the type invariants. The lock makes the count ours until it is released.
        unsafe {
            let users = &mut *trace_imc_lock_core();
            let result = f(users, &|on| to_result(trace_imc_switch_core(on)));

            trace_imc_unlock_core();
            result
        }
    }
}

impl Buffer for Thread<'_> {
    #[inline]
    fn slots(self) -> usize {
        self.0.as_ptr().len()
    }

    /// A volatile load and a byte swap in one instruction. The compiler would part the two, and
    /// take twelve.
    #[inline]
    fn load(self, slot: usize, word: Word) -> Result<u64> {
        let record = io_project!(self.0, [try: slot]).as_ptr();
        let value;

        // SAFETY: By the invariants of `SysMem` the record is readable, and each word is within it.
        unsafe {
            asm!(
                "ldbrx {value}, {record}, {offset}",
                value = lateout(reg) value,
                record = in(reg_nonzero) record,
                offset = in(reg) word as usize * size_of::<u64>(),
                options(nostack, preserves_flags),
            )
        };
        Ok(value)
    }

    /// `dma_rmb()`, without the call that it costs in Rust.
    #[inline]
    fn order_loads(self) {
        // SAFETY: A barrier has no other effect.
        unsafe { asm!("lwsync", options(nostack, preserves_flags)) }
    }
}

/// Reads the clock that records are stamped with.
#[inline]
pub(crate) fn timebase() -> u64 {
    let ticks;

    // SAFETY: Reading the timebase has no other effect.
    unsafe { asm!("mftb {}", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}
