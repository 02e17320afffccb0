// SPDX-License-Identifier: GPL-2.0

//! Iterators and closures, which are inlined many levels deep.

#[inline(never)]
fn is_prime(number: u64) -> bool {
    (2..number).all(|divisor| !number.is_multiple_of(divisor))
}

#[inline(never)]
fn sum_of_primes(below: u64) -> u64 {
    (2..below).filter(|&number| is_prime(number)).sum()
}

fn main() {
    println!("{}", sum_of_primes(std::hint::black_box(30_000)));
}
