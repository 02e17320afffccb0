// SPDX-License-Identifier: GPL-2.0

//! A program with three faults for a profile to find: an array that is walked the wrong way, two
//! threads whose counters share a cache line, and a branch that cannot be predicted.
//!
//! It is built apart from the other programs, with line numbers.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

const SIDE: usize = 512;
const STEPS: usize = 8_000_000;

#[repr(align(64))]
struct Line([AtomicU64; 2]);

#[no_mangle]
static MATRIX: [[u64; SIDE]; SIDE] = [[1; SIDE]; SIDE];
#[no_mangle]
static COUNTERS: Line = Line([const { AtomicU64::new(0) }; 2]);

extern "C" {
    fn sched_setaffinity(thread: i32, size: usize, cpus: &u64) -> i32;
}

#[no_mangle]
#[inline(never)]
fn sum_by_column(matrix: &[[u64; SIDE]; SIDE]) -> u64 {
    let mut sum = 0;

    for step in 0..4 * STEPS {
        sum ^= matrix[step % SIDE][step / SIDE % SIDE]; // walks the wrong way
    }
    sum
}

#[no_mangle]
#[inline(never)]
fn toss_coins() {
    let mut state = 1u64;

    for _ in 0..STEPS {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        if state >> 63 != 0 {
            black_box(state);
        }
    }
}

#[no_mangle]
#[inline(never)]
fn count_on(cpu: usize) {
    // SAFETY: The size is that of the set.
    assert_eq!(unsafe { sched_setaffinity(0, 8, &(1 << cpu)) }, 0);
    (0..2 * STEPS).for_each(|_| _ = COUNTERS.0[cpu].fetch_add(1, Relaxed));
}

fn main() {
    black_box(sum_by_column(black_box(&MATRIX)));
    toss_coins();
    thread::scope(|scope| (0..2).for_each(|cpu| _ = scope.spawn(move || count_on(cpu))));
}
