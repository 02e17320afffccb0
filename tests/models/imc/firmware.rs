// SPDX-License-Identifier: GPL-2.0

//! The OPAL calls, after skiboot's `hw/imc.c`, and the log of what drivers do.

use crate::{
    abi::{
        operation,
        Variable::*,
        LOG_SIZE, //
    },
    thread::Thread, //
};
use kernel::{
    cpu::{
        nr_cpu_ids,
        CpuId, //
    },
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

const OPAL_IMC_COUNTERS_TRACE: u32 = 3;
const OPAL_SUCCESS: i64 = 0;
const OPAL_PARAMETER: i64 = -1;
const OPAL_HARDWARE: i64 = -6;

unsafe extern "C" {
    safe fn imc_model_hard_id(cpu: u32) -> u64;
    safe fn imc_model_is_fused() -> bool;
}

static LOG: [[Atomic<u64>; 3]; LOG_SIZE] = [const { [const { Atomic::new(0) }; 3] }; LOG_SIZE];
static LOGGED: Atomic<usize> = Atomic::new(0);

pub(crate) fn log(operation: u64, value: u64) {
    let words = [CpuId::current().as_u32().into(), operation, value];

    if let Some(entry) = LOG.get(LOGGED.fetch_add(1, Relaxed)) {
        (entry.iter().zip(words)).for_each(|(cell, word)| cell.store(word, Relaxed));
    }
}

/// Empties the log. Returns how many operations there were, and the words of the first ones.
pub(crate) fn take_log() -> (usize, impl Iterator<Item = u64>) {
    let logged = LOGGED.xchg(0, Relaxed);
    let cells = LOG.iter().take(logged).flatten();

    (logged, cells.map(|cell| cell.load(Relaxed)))
}

/// A normal core has four consecutive threads. The two of a fused core take turns.
fn engine_of(hard_id: u64) -> u64 {
    match imc_model_is_fused() {
        true => hard_id >> 3 << 1 | hard_id & 1,
        false => hard_id >> 2,
    }
}

fn threads() -> impl Iterator<Item = (u32, &'static Thread)> {
    (0..nr_cpu_ids()).filter_map(|cpu| Some((cpu, Thread::of(cpu)?)))
}

/// Answers a call. Those for the other modes succeed and do nothing.
fn answer(mode: u32, hard_id: u64, call: impl FnOnce(&Thread) -> bool) -> i64 {
    match threads().find(|&(cpu, _)| imc_model_hard_id(cpu) == hard_id) {
        None => OPAL_PARAMETER,
        Some((_, thread)) if mode != OPAL_IMC_COUNTERS_TRACE || call(thread) => OPAL_SUCCESS,
        Some(_) => OPAL_HARDWARE,
    }
}

#[no_mangle]
extern "C" fn imc_model_init_buffer(mode: u32, address: u64, hard_id: u64) -> i64 {
    answer(mode, hard_id, |thread| {
        thread.set(Buffer, address);
        true
    })
}

#[no_mangle]
extern "C" fn imc_model_switch(mode: u32, hard_id: u64, on: bool) -> i64 {
    answer(mode, hard_id, |caller| {
        let (operation, fails) = match on {
            true => (operation::START, StartFails),
            false => (operation::STOP, StopFails),
        };
        let agrees = caller.get(fails) == 0;

        log(operation, hard_id);
        for (cpu, thread) in threads() {
            if agrees && engine_of(imc_model_hard_id(cpu)) == engine_of(hard_id) {
                thread.switch(cpu, on);
            }
        }
        agrees
    })
}
