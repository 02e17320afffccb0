// SPDX-License-Identifier: GPL-2.0

//! What a user must not get to see.

use super::{
    abi::{reg, Registers},
    model::{cap, has, tests_where, under_both, Rig, Unit, KERNEL_IP, USER_IP},
};
use crate::{
    ktap::Test,
    perf::{field, flag, Attr, Event},
    system::{stock_or_fixed, unprivileged},
};
use std::thread;

const KERNEL_DATA: u64 = 0xffff_8880_1234_5678;
const PHYSICAL: u64 = 0x2_7048_5ce0;
const LOAD: u64 = 1;
const ADDRESS_VALID: u64 = 1 << 17;
const PHYSICAL_VALID: u64 = 1 << 18;

pub fn tests() -> Vec<Test> {
    tests_where![
        the_openers_privilege_is_inherited,
        stale_kernel_addresses_stay_hidden,
        kernel_addresses_drop_a_user_sample,
        physical_addresses_need_privilege,
    ]
}

fn user_only(unit: Unit, sample_type: u64) -> Attr {
    let mut attr = unit.attr(0x1000, sample_type);

    attr.config2 = 1;
    attr.with_flags(flag::EXCLUDE_KERNEL)
}

fn with_physical_address(unit: Unit) -> Registers {
    let mut registers = unit.at(USER_IP);

    registers[reg::PHYSAD] = PHYSICAL;
    match unit {
        Unit::Fetch => registers[reg::CTL] = 1 << 52,
        Unit::Op => registers[reg::DATA3] = LOAD | PHYSICAL_VALID,
    }
    registers
}

fn as_user<R>(privileged: bool, f: impl FnOnce() -> R) -> R {
    match privileged {
        true => f(),
        false => unprivileged(f),
    }
}

/// Returns the physical address in a sample of a new thread.
fn inherited_physical_address(rig: &Rig, opener_is_root: bool) -> u64 {
    let attr = user_only(Unit::Op, field::RAW).with_flags(flag::INHERIT);
    let event = as_user(opener_is_root, || Event::on_thread(&attr, 0));
    // An event that is not inherited keeps the core from swapping the two threads' events.
    let _unshared = Event::open(&Attr::cpu_clock(), 0, -1, None).unwrap();
    let child = || assert!(rig.sample(Unit::Op, with_physical_address(Unit::Op)));

    thread::scope(|scope| as_user(!opener_is_root, || _ = scope.spawn(child)));
    event.samples()[0].raw_words()[6]
}

fn the_openers_privilege_is_inherited() {
    let [c, rust] =
        under_both(|rig| [false, true].map(|root| inherited_physical_address(rig, root)));

    assert_eq!(rust, [0, PHYSICAL]);
    assert_eq!(c, [PHYSICAL, 0]);
}

fn stale_kernel_addresses_stay_hidden() {
    let [c, rust] = under_both(|rig| {
        let event = unprivileged(|| Event::on_thread(&user_only(Unit::Op, field::RAW), 0));
        let mut registers = Unit::Op.at(USER_IP);

        registers[reg::LINAD] = KERNEL_DATA;
        registers[reg::BR_TARGET] = KERNEL_IP;
        rig.sample(Unit::Op, registers);

        let words = event.samples()[0].raw_words();
        words.iter().filter(|&&word| word >> 63 != 0).count()
    });

    assert_eq!(rust, 0);
    assert_eq!(
        c,
        stock_or_fixed(1 + usize::from(has(cap::BRANCH_TARGET)), rust)
    );
}

fn kernel_addresses_drop_a_user_sample() {
    let (mut access, mut branch) = (Unit::Op.at(USER_IP), Unit::Op.at(USER_IP));
    (access[reg::DATA3], access[reg::LINAD]) = (LOAD | ADDRESS_VALID, KERNEL_DATA);
    (branch[reg::DATA], branch[reg::BR_TARGET]) = (1 << 37, KERNEL_IP);

    under_both(|rig| {
        let mut dropped = vec![access, Unit::Op.at(KERNEL_IP)];
        dropped.extend(has(cap::BRANCH_TARGET).then_some(branch));

        for registers in dropped {
            let attr = user_only(Unit::Op, field::RAW);
            super::states::assert_dropped_and_accounted(rig, Unit::Op, attr, registers);
        }
    });
}

fn physical_addresses_need_privilege() {
    under_both(|rig| {
        for (unit, valid_word, valid_bit, address_word) in
            [(Unit::Fetch, 0, 52, 2), (Unit::Op, 4, 18, 6)]
        {
            for (root, expected) in [(false, 0), (true, PHYSICAL)] {
                let event = as_user(root, || Event::on_thread(&user_only(unit, field::RAW), 0));

                rig.sample(unit, with_physical_address(unit));
                let words = event.samples()[0].raw_words();
                assert_eq!(words[address_word], expected);
                assert_eq!(words[valid_word] >> valid_bit & 1, 1);
            }
        }
    });
}
