// SPDX-License-Identifier: GPL-2.0

//! The trace engine of one CPU. The guests have one thread a core.

use crate::abi::{
    Variable::{
        self,
        *, //
    },
    SLOTS,
    VARIABLES, //
};
use kernel::{
    cpu::CpuId,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        barrier::{
            dma_mb,
            Write, //
        },
    }, //
};

const LDBAR_TRACE: u64 = 1 << 62;
const LDBAR_ADDRESS: u64 = (1 << 50) - (1 << 13);
const SEAL_BITS: u64 = (1 << 42) - 1;

unsafe extern "C" {
    pub(crate) safe fn imc_model_timebase() -> u64;
    safe fn imc_model_memory(address: u64) -> *mut [u64; 8];
    safe fn imc_model_arm(delay: u64);
}

static ENGINES: [Engine; 64] = [const { Engine::new() }; 64];

/// Its own CPU changes it, with interrupts off. A test that writes from another sets no burst.
pub(crate) struct Engine(pub(crate) [Atomic<u64>; VARIABLES]);

impl Engine {
    const fn new() -> Self {
        let mut variables = [const { Atomic::new(0) }; VARIABLES];

        variables[Interval as usize] = Atomic::new(500_000);
        variables[Burst as usize] = Atomic::new(1);
        variables[Rewinds as usize] = Atomic::new(1);
        Self(variables)
    }

    pub(crate) fn of(cpu: u32) -> Option<&'static Self> {
        ENGINES.get(cpu as usize)
    }

    pub(crate) fn current() -> &'static Self {
        &ENGINES[CpuId::current().as_u32() as usize]
    }

    pub(crate) fn get(&self, variable: Variable) -> u64 {
        self.0[variable as usize].load(Relaxed)
    }

    pub(crate) fn set(&self, variable: Variable, value: u64) {
        self.0[variable as usize].store(value, Relaxed);
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.get(Running) != 0 && self.get(Ldbar) == LDBAR_TRACE | self.get(Buffer) & LDBAR_ADDRESS
    }

    /// Begins to sample, if the current CPU's engine has all that it needs.
    fn wake() {
        if Self::current().is_tracing() {
            imc_model_arm(Self::current().get(Interval));
        }
    }

    pub(crate) fn write_ldbar(&self, value: u64) {
        if self.is_tracing() && value == self.get(Ldbar) {
            self.set(LdbarRewrites, self.get(LdbarRewrites) + 1);
        }
        self.set(Ldbar, value);
        self.set(LdbarWrites, self.get(LdbarWrites) + 1);
        if self.get(Rewinds) != 0 {
            self.set(Pointer, 0);
        }
        Self::wake();
    }

    /// Returns whether firmware agrees.
    pub(crate) fn switch(&self, on: bool) -> bool {
        let agrees = self.get(if on { StartFails } else { StopFails }) == 0;

        if agrees {
            self.set(Running, on.into());
            Self::wake();
        }
        agrees
    }

    /// Returns the timebase, once it has moved on from the newest record's.
    pub(crate) fn now(&self) -> u64 {
        loop {
            let now = imc_model_timebase();
            if now > self.get(Newest) {
                return now;
            }
        }
    }

    fn slot(&self, slot: u64) -> *mut u64 {
        let buffer = imc_model_memory(self.get(Buffer));

        buffer.wrapping_add(slot as usize % SLOTS).cast()
    }

    /// Writes a record word by word, which is the least that the hardware could promise.
    fn store(&self, slot: u64, timebase: u64, [ip, val]: [u64; 2], torn: bool) {
        let seal = timebase & SEAL_BITS ^ u64::from(torn);

        for (index, word) in [(0, timebase), (1, ip), (2, val), (7, seal)] {
            // SAFETY: The engine is tracing, so the driver has given it `SLOTS` records of memory.
            unsafe { self.slot(slot).add(index).write_volatile(word.to_be()) };
            dma_mb(Write);
        }
        self.set(Newest, timebase);
    }

    pub(crate) fn append(&self, timebase: u64, body: [u64; 2], torn: bool) {
        if self.is_tracing() {
            self.store(self.get(Pointer), timebase, body, torn);
            self.set(Pointer, (self.get(Pointer) + 1) % SLOTS as u64);
            self.set(Made, self.get(Made) + 1);
        }
    }

    /// Does what a whole lap would do to the newest record.
    pub(crate) fn rewrite_newest(&self) {
        let slot = self.get(Pointer) + SLOTS as u64 - 1;

        if self.get(Made) > 0 {
            // SAFETY: The engine has written there before, and the memory is never freed.
            let body = [1, 2].map(|index| unsafe { self.slot(slot).add(index).read_volatile() });

            self.store(
                slot,
                self.now(),
                body.map(|word| !u64::from_be(word)),
                false,
            );
        }
    }
}
