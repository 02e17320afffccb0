// SPDX-License-Identifier: GPL-2.0

//! The kinds of NMI that `make bench` measures.

use super::{
    abi::{reg, Registers},
    model::{cap, has, under_both, Driver, Rig, Unit, KERNEL_IP, USER_IP},
};
use crate::{
    bench,
    ktap::Test,
    perf::{field::*, flag, Attr},
    tests,
};

const NMIS: usize = 16;
const RECORD: u64 = IP | TID | TIME | PERIOD;
const MEM: u64 = RECORD | ADDR | DATA_SRC | WEIGHT_STRUCT;

pub fn tests() -> Vec<Test> {
    tests![measure]
}

struct Kind {
    name: &'static str,
    unit: Unit,
    attr: Attr,
    /// `None` for an NMI that is not the sampler's.
    registers: Option<Registers>,
    delivers: bool,
}

fn op_with(data3: u64) -> Registers {
    let mut registers = Unit::Op.at(USER_IP);

    registers[reg::DATA2] = 3;
    registers[reg::DATA3] = data3;
    registers[reg::LINAD] = 0x7f13_3c31_9ce0;
    registers[reg::PHYSAD] = 0x2_7048_5ce0;
    registers
}

fn kinds() -> Vec<Kind> {
    let (op, fetch) = (Unit::Op, Unit::Fetch);
    let (from_ram, hit) = (op_with(0x64_0016_0081), op_with(0x6_0001));
    let kept = |name, unit: Unit, sample_type, registers| Kind {
        name,
        unit,
        attr: unit.attr(100_000, sample_type),
        registers: Some(registers),
        delivers: true,
    };
    let filtered = |name, unit, sample_type, registers, change: fn(&mut Attr)| {
        let mut kind = kept(name, unit, sample_type, registers);
        change(&mut kind.attr);
        kind.delivers = false;
        kind
    };
    let foreign = |name, change| Kind {
        registers: None,
        ..filtered(name, op, RECORD, hit, change)
    };

    vec![
        kept("op", op, RECORD, from_ram),
        kept("fetch", fetch, RECORD, fetch.at(USER_IP)),
        kept("op_raw", op, RECORD | RAW, from_ram),
        kept("mem_past_l2", op, MEM, from_ram),
        kept("mem_hit", op, MEM, hit),
        kept("mem_no_access", op, MEM, op_with(0)),
        filtered("ldlat_reject", op, RECORD, from_ram, |a| a.config1 = 128),
        filtered("fetchlat_reject", fetch, RECORD, fetch.at(USER_IP), |a| {
            a.config1 = 128
        }),
        filtered("swfilt_reject", op, RECORD | RAW, op.at(KERNEL_IP), |a| {
            (a.config2, a.flags) = (1, flag::EXCLUDE_KERNEL)
        }),
        foreign("foreign_nmi", |_| ()),
        foreign("foreign_nmi_idle", |a| a.flags = flag::DISABLED),
    ]
}

fn measure_kind(rig: &Rig, kind: &Kind) {
    let event = rig.open(&kind.attr);
    let mut log = Vec::new();

    rig.settle();
    bench::window(|| {
        for _ in 0..NMIS {
            match kind.registers {
                Some(registers) => assert!(rig.sample(kind.unit, registers)),
                None => assert!(!rig.foreign_nmi_is_claimed()),
            }
            log.extend(rig.log());
        }
    });
    assert_eq!(event.samples().len(), NMIS * usize::from(kind.delivers));

    let writes = log.iter().filter(|access| access.is_write != 0).count();
    let prefix = if has(cap::DISABLE) { "ibs_next" } else { "ibs" };
    bench::describe(
        &format!("{prefix}_{}", kind.name),
        NMIS,
        log.len() - writes,
        writes,
    );
}

fn measure() {
    under_both(|rig| {
        // As on a real machine, the core keeps track of the time that samples take.
        crate::system::sysctl("kernel.perf_cpu_time_max_percent", 25);
        kinds().iter().for_each(|kind| measure_kind(rig, kind));
        if rig.driver == Driver::Rust {
            bench::save_symbols();
        }
    });
}
