// SPDX-License-Identifier: GPL-2.0

//! perf's names for sampled registers, by their number in `asm/perf_regs.h`.

use crate::output::{Hex, Sink};
use crate::recording::Arch;

pub(crate) const POWER_SIER: u32 = 43;

const X86_FROM_0: [&str; 16] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS",
    "GS",
];
const POWER_FROM_32: [&str; 27] = [
    "nip", "msr", "orig_r3", "ctr", "link", "xer", "ccr", "softe", "trap", "dar", "dsisr", "sier",
    "mmcra", "mmcr0", "mmcr1", "mmcr2", "mmcr3", "sier2", "sier3", "pmc1", "pmc2", "pmc3", "pmc4",
    "pmc5", "pmc6", "sdar", "siar",
];
const ARM_FROM_11: [&str; 5] = ["fp", "ip", "sp", "lr", "pc"];
const ARM64_FROM_30: [&str; 3] = ["lr", "sp", "pc"];

fn name(arch: Option<Arch>, number: u32) -> String {
    let n = number as usize;
    match (arch, n) {
        (Some(Arch::X86), 0..16) => X86_FROM_0[n].into(),
        (Some(Arch::X86), 16..24) => format!("R{}", n - 8),
        // perf gives both halves one name, which a map cannot.
        (Some(Arch::X86), 32..) if n.is_multiple_of(2) => format!("XMM{}", (n - 32) / 2),
        (Some(Arch::X86), 32..) => format!("XMM{}_high", (n - 32) / 2),
        (Some(Arch::Power), 0..32) | (Some(Arch::Arm), 0..11) => format!("r{n}"),
        (Some(Arch::Power), 32..59) => POWER_FROM_32[n - 32].into(),
        (Some(Arch::Arm), 11..16) => ARM_FROM_11[n - 11].into(),
        (Some(Arch::Arm64), 0..30) => format!("x{n}"),
        (Some(Arch::Arm64), 30..33) => ARM64_FROM_30[n - 30].into(),
        (Some(Arch::Arm64), 46) => "vg".into(),
        _ => format!("unknown{n}"),
    }
}

pub(crate) fn describe(
    arch: Option<Arch>,
    registers: impl Iterator<Item = (u32, u64)>,
    sink: &mut impl Sink,
) {
    registers.for_each(|(number, value)| sink.put(&name(arch, number), Hex(value).into()));
}
