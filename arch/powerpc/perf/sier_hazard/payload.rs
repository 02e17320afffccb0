// SPDX-License-Identifier: GPL-2.0

//! The bytes that users get. `arch/powerpc/include/uapi/asm/perf_hazard.h` defines them.

use crate::hazard::{
    self,
    Generation,
    Hazard, //
};
use kernel::prelude::*;

const VERSION: u16 = 1;

/// `struct perf_hazard_payload`. Being packed, it has no byte outside its fields.
#[repr(C, packed)]
pub(crate) struct Payload {
    version: u16,
    cpu: Generation,
    reserved: u8,
    hazard: Hazard,
    pad: [u8; 2],
    sier: u64,
}

static_assert!(size_of::<Payload>() == 20);

impl Payload {
    pub(crate) fn new(cpu: Generation, sier: u64) -> Self {
        Self {
            version: VERSION,
            cpu,
            reserved: 0,
            hazard: hazard::decode(cpu, sier),
            pad: [0; 2],
            sier,
        }
    }
}
