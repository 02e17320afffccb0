// SPDX-License-Identifier: GPL-2.0

//! What perf records of POWER machines.

/// The `cpuid` of the header: the two halves of the PVR, in decimal.
pub const POWER9: &str = "78,4610";
/// `PERF_REG_POWERPC_SIER`, as a bit of `sample_regs_intr`.
pub const REG_SIER: u64 = 1 << 43;
