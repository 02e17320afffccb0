// SPDX-License-Identifier: GPL-2.0

//! From sampled addresses to functions, libraries and processes.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::amd::*;
use crate::support::elf::*;
use crate::support::ops::{op_writer, Op, LOAD};
use crate::support::writer::*;
use crate::support::*;

const TEXT: u64 = 0x40_1000;
const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;
const MODULE_TEXT: u64 = 0xffff_ffff_c000_0000;

fn op_at(writer: &mut Writer, ip: u64) {
    ZEN4.op(writer, [OP_CTL, ip, 0, 0, 0, 0, 0, 0, 0]);
}

fn samples_with(writer: &Writer, flag: &str, path: &Path) -> Outcome {
    let args = ["samples", "--format", "csv", flag, path.to_str().unwrap()];
    run(&writer.file(), &args)
}

#[inline(never)]
fn landmark() -> u64 {
    landmark as *const () as u64
}

/// The linker and the kernel, not a constructed file, decide where things are here.
#[test]
#[cfg(target_os = "linux")]
fn a_function_of_this_very_process() {
    let mut writer = ZEN4.writer();
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let fields: Vec<_> = line.splitn(6, ' ').collect();
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let (start, end) = fields[0].split_once('-').unwrap();
        let (start, len) = (hex(start), hex(end) - hex(start));
        writer.mmap(start, len, hex(fields[2]), fields[5].trim(), &[]);
    }
    op_at(&mut writer, landmark() + 1);
    assert_eq!(
        samples(&writer.file())[0]["function"],
        "cli::symbols::landmark"
    );
}

#[test]
fn programs_of_either_byte_order_at_any_address() {
    for big_endian in [false, true] {
        let program = executable(big_endian, TEXT, &["f", "_ZN2ns3runEi"]);
        let root = root_with(&[("bin/app", &program)]);
        let mut writer = ZEN4.writer();
        for base in [TEXT, 0x5555_0000_0000] {
            writer.mmap(base, 0x1000, TEXT_OFFSET, "/bin/app", &BUILD_ID);
            for offset in [0xff, 0x100, 0x200] {
                op_at(&mut writer, base + offset);
            }
        }
        let functions = samples_with(&writer, "--symfs", root.path()).column("function");
        assert_eq!(functions, ["f", "ns::run(int)", ""].repeat(2));
    }
}

#[test]
fn a_rebuilt_program_gives_no_wrong_names() {
    let root = root_with(&[("app", &executable(false, TEXT, &["new"]))]);
    let mut writer = ZEN4.writer();
    writer.mmap(TEXT, 0x1000, TEXT_OFFSET, "/app", &[7; 20]);
    op_at(&mut writer, TEXT);
    let outcome = samples_with(&writer, "--symfs", root.path());
    assert_eq!(outcome.warns("build ID differs").column("function"), [""]);
}

#[test]
fn cached_copies_and_debug_files_are_found_by_build_id() {
    let id = format!("b1/{}", "b1".repeat(19));
    let cached = format!(".debug/.build-id/{id}/elf");
    let debug = format!("usr/lib/debug/.build-id/{id}.debug");
    let [exported, full] = ["exported", "full"].map(|name| executable(false, TEXT, &[name]));
    let mut writer = ZEN4.writer();
    writer.mmap(TEXT, 0x1000, TEXT_OFFSET, "/app", &BUILD_ID);
    op_at(&mut writer, TEXT);

    for (root, name) in [
        (root_with(&[(&cached, &exported)]), "exported"),
        (root_with(&[("app", &exported), (&debug, &full)]), "full"),
    ] {
        let outcome = samples_with(&writer, "--symfs", root.path());
        assert_eq!(outcome.column("function"), [name]);
    }
}

#[test]
fn kernels_and_modules() {
    let kallsyms = "ffffffff81000000 T _text\nffffffff81000000 T startup\n\
        ffffffff81000100 t schedule\nffffffff81000200 D data\nffffffffc0000000 t probe\t[driver]\n";
    let vmlinux = executable(false, KERNEL_TEXT, &["startup", "schedule"]);
    let root = root_with(&[("kallsyms", kallsyms.as_bytes()), ("vmlinux", &vmlinux)]);

    // The symbols of another boot place the kernel by `_text`, but say nothing of modules.
    for (source, moved_by, in_module) in [
        ("kallsyms", 0, "probe"),
        ("kallsyms", 0x20_0000, ""),
        ("vmlinux", 0x20_0000, ""),
    ] {
        let text = KERNEL_TEXT + moved_by;
        let mut writer = ZEN4.writer();
        writer.mode = KERNEL;
        writer.mmap(text, 0x1000, text, "[kernel.kallsyms]_text", &[]);
        writer.mmap(MODULE_TEXT, 0x1000, 0, "[driver]", &[]);
        for ip in [text, text + 0x180, text + 0x280, MODULE_TEXT + 8] {
            op_at(&mut writer, ip);
        }
        let outcome = samples_with(&writer, &format!("--{source}"), &root.path().join(source));
        assert_eq!(
            outcome.column("function"),
            ["startup", "schedule", "", in_module]
        );
        assert_eq!(
            outcome.column("library")[2..],
            ["[kernel.kallsyms]", "[driver]"]
        );
    }
}

#[test]
fn unusable_symbol_files_are_named() {
    let root = root_with(&[("hidden", b"0000000000000000 T _text\n")]);
    let mut writer = ZEN4.writer();
    writer.mode = KERNEL;
    op_at(&mut writer, KERNEL_TEXT);
    let with = |flag, name| samples_with(&writer, flag, &root.path().join(name));
    with("--kallsyms", "hidden").warns("every address is zero");
    with("--vmlinux", "hidden").warns("ignored --vmlinux");
    with("--vmlinux", "missing").fails_with("missing: No such file");
    with("--symfs", "hidden").fails_with("not a directory");
}

#[test]
fn samples_meet_the_mappings_of_their_time() {
    let mut writer = ZEN4.writer();
    // One CPU's buffer comes a round before that of the CPU which mapped the files.
    for time in [20, 40] {
        writer.time = time;
        op_at(&mut writer, TEXT);
    }
    writer.finish_round();
    for (time, path) in [(10, "/first"), (30, "/second")] {
        writer.time = time;
        writer.mmap(TEXT, 0x1000, 0, path, &[]);
    }
    writer.finish_round();
    let outcome = run(&writer.file(), &["samples", "--format", "csv"]);
    assert_eq!(outcome.column("library"), ["/first", "/second"]);
}

#[test]
fn rows_by_function_instruction_library_and_process() {
    let root = root_with(&[("app", &executable(false, TEXT, &["hot", "cold"]))]);
    let mut writer = ZEN4.writer();
    writer.comm("parent");
    writer.mmap(TEXT, 0x1000, TEXT_OFFSET, "/app", &[]);
    op_at(&mut writer, TEXT + 4);
    writer.fork(8);
    writer.comm("child");
    for ip in [TEXT + 4, TEXT + 8, TEXT + 0x100, 0xdead_0000] {
        op_at(&mut writer, ip);
    }

    let symfs = root.path().to_str().unwrap();
    let by_name = run(
        &writer.file(),
        &["ibs", "--sort", "name", "--format", "csv", "--symfs", symfs],
    );
    assert_eq!(by_name.column("function"), ["[unknown]", "cold", "hot"]);

    #[rustfmt::skip]
    let cases = [
        ("function", 3, json!({ "function": "hot", "library": "/app", "samples": 3 })),
        ("instruction", 4, json!({ "address": "0x401004", "function": "hot", "offset": "0x4", "samples": 2 })),
        ("library", 2, json!({ "library": "/app", "function": null, "samples": 4 })),
        ("process", 2, json!({ "pid": 8, "process": "child", "samples": 4 })),
    ];
    for (by, rows, first) in cases {
        let args = ["ibs", "--by", by, "--symfs", symfs];
        let event = &report(&writer.file(), &args)["events"][0];
        assert_fields(event, json!({ "samples": 5, "unresolved": 1 }));
        assert_eq!(event["rows"].as_array().unwrap().len(), rows);
        assert_fields(&event["rows"][0], first);
    }
}

#[test]
fn the_symbols_of_another_kernel_are_refused() {
    const SIZE: u64 = 0x12_3450;
    let listing = |text: u64, size: u64| {
        format!(
            "{text:x} T _text\n{:x} t schedule\n{:x} T _etext\n",
            text + 16,
            text + size
        )
    };
    let recording = |is_mapped| {
        let mut writer = ZEN4.writer();
        writer.mode = KERNEL;
        if is_mapped {
            writer.mmap(
                KERNEL_TEXT,
                SIZE,
                KERNEL_TEXT,
                "[kernel.kallsyms]_text",
                &[],
            );
        }
        op_at(&mut writer, KERNEL_TEXT + 20);
        writer
    };

    for (is_mapped, text, size, cause) in [
        (true, KERNEL_TEXT + 0x20_0000, SIZE, None),
        (
            true,
            0xc000_0000_0000_0000,
            SIZE,
            Some("another architecture"),
        ),
        (
            false,
            0xc000_0000_0000_0000,
            SIZE,
            Some("another architecture"),
        ),
        (
            true,
            0xffff_8000_8000_0000,
            SIZE,
            Some("another architecture"),
        ),
        (true, KERNEL_TEXT + 0x190, SIZE, Some("another kernel")),
        (true, KERNEL_TEXT, SIZE + 64, Some("another kernel")),
    ] {
        let root = root_with(&[("kallsyms", listing(text, size).as_bytes())]);
        let outcome = samples_with(
            &recording(is_mapped),
            "--kallsyms",
            &root.path().join("kallsyms"),
        );
        let function = outcome.warns(cause.unwrap_or("")).column("function");
        assert_eq!(function, [cause.map_or("schedule", |_| "")]);
    }

    let root = root_with(&[(
        "vmlinux",
        &executable(true, 0xc000_0000_0000_0000, &["opal"]),
    )]);
    let outcome = samples_with(&recording(true), "--vmlinux", &root.path().join("vmlinux"));
    assert_eq!(
        outcome.warns("another architecture").column("function"),
        [""]
    );
}

#[test]
fn a_kernel_without_a_build_id_gets_a_hint_and_no_names() {
    let mut writer = ZEN4.writer();
    writer.mode = KERNEL;
    op_at(&mut writer, KERNEL_TEXT + 0x1000);
    let outcome = run(&writer.pipe(), &["samples", "--format", "csv"]);
    assert_eq!(outcome.warns("--kallsyms").column("function"), [""]);
}

#[test]
fn jit_code_is_named_by_the_map_of_its_process() {
    let map =
        "7000 10 replaced\r\n0x7010 0x20 LazyCompile:*loop app.js:3\nnonsense\r7000 10 jitted\n";
    let root = root_with(&[("tmp/perf-7.map", map.as_bytes())]);
    let mut writer = ZEN4.writer();
    for pid in [7, 9] {
        writer.pid = pid;
        writer.mmap(0x7000, 0x1000, 0x7000, "//anon", &[]);
        [0x7000, 0x702f, 0x7030]
            .into_iter()
            .for_each(|ip| op_at(&mut writer, ip));
    }

    let outcome = samples_with(&writer, "--symfs", root.path());
    let functions = outcome.warns("perf-9.map").column("function");
    assert_eq!(
        functions,
        ["jitted", "LazyCompile:*loop app.js:3", "", "", "", ""]
    );
    let by_library = rows(&writer.file(), &["ibs", "--by", "library"]);
    assert_fields(&by_library[0], json!({ "library": "//anon", "samples": 6 }));
}

#[test]
fn mappings_last_until_an_exec_or_the_last_thread_has_gone() {
    let mut writer = ZEN4.writer();
    writer.comm("app");
    writer.mmap(TEXT, 0x1000, 0, "/app", &[]);
    writer.start_thread(8);
    writer.exit(7);
    for child in 100..300 {
        writer.pid = 7;
        writer.fork(child);
        writer.exit(child);
    }
    op_at(&mut writer, TEXT);
    writer.pid = 7;
    op_at(&mut writer, TEXT);
    writer.exec("next");
    op_at(&mut writer, TEXT);

    let outcome = run(&writer.file(), &["samples", "--format", "csv"]);
    assert_eq!(outcome.column("library"), ["/app", "/app", ""]);
    assert_eq!(outcome.column("process"), ["app", "app", "next"]);
}

#[test]
fn the_kernels_variables_have_names_and_its_heap_has_none() {
    let kallsyms = "0000000000034000 A __per_cpu_end\nffffffff81000000 T _text\n\
        ffffffff82000000 D jiffies\nffffffff82000008 D next\n";
    let root = root_with(&[("kallsyms", kallsyms.as_bytes())]);
    let mut writer = op_writer();
    Op::at(1)
        .accessing(LOAD, 0xffff_ffff_8200_0004)
        .write(&mut writer, 2);
    Op::at(1)
        .accessing(LOAD, 0xffff_8880_0000_0000)
        .write(&mut writer, 1);
    let option = format!("--kallsyms={}/kallsyms", root.path().display());
    let rows = rows(&writer.file(), &["ibs", "--by=data", &option]);
    assert_eq!(each(&rows, "data"), json!(["jiffies", "[kernel]"]));
}
