// SPDX-License-Identifier: GPL-2.0

//! Files that have to agree with something outside the kernel's build.

#[allow(dead_code)]
#[path = "../../../arch/powerpc/perf/sier_hazard/hazard.rs"]
mod hazard;

use hazard::{decode, Generation};
use std::process::Command;

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Has a C compiler check that each name of `perf_hazard.h`, less its `PERF_`, has its value.
fn assert_header_has(values: &[(String, u8)]) {
    let source = format!("{}/hazard_header.c", env!("CARGO_TARGET_TMPDIR"));
    let checks = (values.iter())
        .map(|(name, value)| format!("_Static_assert(PERF_{name} == {value}, \"\");\n"));
    std::fs::write(&source, String::from_iter(checks)).unwrap();

    let mut compiler = Command::new("cc");
    compiler.args([
        "-fsyntax-only",
        "-include",
        "arch/powerpc/include/uapi/asm/perf_hazard.h",
        &source,
    ]);
    assert!(compiler.current_dir(TOP).status().unwrap().success());
}

/// Each SIER has the bits that the manual gives for the name beside it.
#[test]
fn the_header_names_what_the_decoder_gives() {
    const VALID: u64 = 1 << 22;
    const LOAD: u64 = 1 << 15;
    let (p8, p9, p10) = (Generation::Power8, Generation::Power9, Generation::Power10);
    let mut values = Vec::new();

    for (name, generation) in [("POWER8", p8), ("POWER9", p9), ("POWER10", p10)] {
        values.push((format!("HAZARD_CPU_{name}"), generation as u8));
    }
    let types = "NA LOAD STORE BRANCH FLOATING_POINT FIXED_POINT CR_OR_SC LARX_STCX";
    for (code, name) in (0..).zip(types.split(' ')) {
        values.push((
            format!("HAZARD_ITYPE_{name}"),
            decode(p10, VALID | code << 15).itype,
        ));
    }
    for (code, name) in (0..).zip("NA L1_HIT L2_HIT L3_HIT L3_MISS".split(' ')) {
        values.push((
            format!("HAZARD_ICACHE_{name}"),
            decode(p9, VALID | code << 12).icache,
        ));
    }
    for (name, generation, bits) in [
        ("ISU_SOURCE_UNAVAILABLE", p8, 1 << 31),
        ("ISU_RESOURCE_COLLISION", p8, 1 << 30),
        ("LSU_ERAT_MISS", p8, LOAD | 0x80),
        ("LSU_LMQ_FULL", p8, LOAD | 1 << 27),
        ("LSU_LHS", p8, LOAD | 2 << 27),
        ("LSU_MISPREDICT", p8, LOAD | 3 << 27),
        ("LSU_DERAT_MISS", p9, LOAD | 0x80),
        ("LSU_LMQ_FULL_DERAT_MISS", p8, LOAD | 1 << 27 | 0x80),
        ("LSU_LHS_DERAT_MISS", p8, LOAD | 2 << 27 | 0x80),
        ("LSU_MISPREDICT_DERAT_MISS", p8, LOAD | 3 << 27 | 0x80),
        ("BRU_DIRECTION", p9, 0x500),
        ("BRU_TARGET_ADDRESS", p9, 0x600),
    ] {
        let found = decode(generation, VALID | bits);

        values.push((format!("HAZARD_STAGE_{}", &name[..3]), found.hazard_stage));
        values.push((format!("HAZARD_{name}"), found.hazard_reason));
    }
    for (name, code) in [
        ("OTHER_BEFORE_NTC", 1),
        ("LSU_DCACHE_MISS", 4),
        ("LSU_LOAD_FINISH", 5),
        ("LSU_STORE_FORWARD", 6),
        ("LSU_STORE", 7),
        ("FXU_MULTI_CYCLE", 8),
        ("BRU_FINISH_MISPREDICT", 9),
        ("VSU_MULTI_CYCLE", 10),
        ("FXU_FIXED_CYCLE", 12),
        ("VSU_FIXED_CYCLE", 13),
        ("BRU_FIXED_CYCLE", 14),
    ] {
        let (found, stage) = (
            decode(p9, VALID | code << 57),
            name.split_once('_').unwrap().0,
        );

        values.push((format!("HAZARD_STAGE_{stage}"), found.stall_stage));
        values.push((format!("STALL_{name}"), found.stall_reason));
    }
    assert_header_has(&values);
}
