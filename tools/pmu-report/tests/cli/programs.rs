// SPDX-License-Identifier: GPL-2.0

//! Symbols and lines of compiled programs, held against perf and binutils.

use std::fs;

use serde_json::{json, Value};

use crate::support::compiled::*;
use crate::support::ops::*;
use crate::support::writer::*;
use crate::support::*;

/// A recording with a sample at each of these addresses in the file.
fn sampled_at(app: &Compiled, addresses: &[u64]) -> Vec<u8> {
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    addresses
        .iter()
        .for_each(|address| Op::at(BASE + address).write(&mut writer, 1));
    writer.file()
}

fn samples_with_lines(app: &Compiled, recording: &[u8]) -> Vec<Value> {
    run(
        recording,
        &[
            "samples",
            "--lines",
            "--format",
            "json",
            "--symfs",
            app.root(),
        ],
    )
    .json_lines()
}

fn agrees_with_perf_and_addr2line(app: Compiled, is_ours: impl Fn(&str) -> bool) {
    let instructions = app.instructions("-j .text").into_iter();
    let addresses: Vec<_> = instructions
        .filter(|i| is_ours(&i.1))
        .map(|i| i.0)
        .collect();
    let recording = sampled_at(&app, &addresses);
    app.write("perf.data", &recording);

    let ours = samples_with_lines(&app, &recording);
    // perf may enter the mount namespace of the recording's pid, which loses a relative path.
    let functions = tool(
        app.command("perf script -G -F ip,sym --symfs")
            .arg(app.root()),
    );
    let functions: Vec<_> = functions
        .lines()
        .map(|l| l.trim().split_once(' ').unwrap().1)
        .collect();
    let lines = app.lines(&addresses);
    assert_eq!([ours.len(), functions.len()], [addresses.len(); 2]);
    assert!(lines.iter().flatten().count() > 50);

    for ((sample, function), line) in ours.iter().zip(functions).zip(lines) {
        // perf leaves out the parameters of C++.
        let name = sample["function"].as_str().unwrap_or("[unknown]");
        assert!(
            name == function || name.starts_with(&format!("{function}(")),
            "{function}: {sample}"
        );
        let place = sample["file"].as_str().zip(sample["line"].as_u64());
        assert_eq!(
            place.map(|(file, line)| (file.into(), line)),
            line,
            "{sample}"
        );
    }
}

#[test]
fn each_instruction_of_c_has_the_function_and_the_line_that_others_give() {
    agrees_with_perf_and_addr2line(Compiled::sharing(""), |_| true);
}

#[test]
fn each_instruction_of_cpp_has_the_function_and_the_line_that_others_give() {
    agrees_with_perf_and_addr2line(Compiled::new("g++ -O2 -g", "shapes.cpp"), |_| true);
}

#[test]
fn each_instruction_of_rust_has_the_function_and_the_line_that_others_give() {
    let app = Compiled::new("rustc -O -g -Cprefer-dynamic", "primes.rs");
    agrees_with_perf_and_addr2line(app, |label| label.contains("primes"));
}

#[test]
fn a_stripped_program_is_named_by_its_debug_file() {
    const ID: &str = "-Wl,--build-id=0xab11111111111111";
    const NO_ID: &str = "-Wl,--build-id=none";
    for (flags, place, is_linked) in [
        (ID, "usr/lib/debug/.build-id/ab/11111111111111.debug", false),
        (ID, ".debug/.build-id/ab/11111111111111/debug", false),
        (ID, "usr/lib/debug/app.debug", true),
        (NO_ID, ".debug/app.debug", true),
    ] {
        let app = Compiled::sharing(flags);
        let recording = sampled_at(
            &app,
            &[app.addresses_on("count", "the shared store")[0] - BASE],
        );
        fs::create_dir_all(app.dir.path().join(place).parent().unwrap()).unwrap();
        app.run(&format!(
            "objcopy --only-keep-debug --compress-debug-sections app {place}"
        ));
        app.run("strip app");
        if is_linked {
            app.run(&format!("objcopy --add-gnu-debuglink={place} app"));
        }
        let expected = json!({ "function": "count", "line": app.line_with("the shared store") });
        assert_fields(&samples_with_lines(&app, &recording)[0], expected);

        // The debug file of another build is not believed.
        app.write(
            place,
            fs::read(Compiled::sharing("-O1").dir.path().join("app")).unwrap(),
        );
        let sample = &samples_with_lines(&app, &recording)[0];
        assert_fields(sample, json!({ "function": null, "line": null }));
        assert!(sample["warnings"].to_string().contains("it is stripped"));
    }
}

#[test]
fn mini_debug_info_names_functions_but_no_lines() {
    let app = Compiled::sharing("");
    let recording = sampled_at(&app, &[app.address_of("count") - BASE]);
    app.run("objcopy --only-keep-debug app mini");
    app.run("strip -g mini");
    app.run("xz mini");
    app.run("objcopy -S --add-section .gnu_debugdata=mini.xz app");
    let sample = &samples_with_lines(&app, &recording)[0];
    assert_fields(sample, json!({ "function": "count", "line": null }));
    assert!(sample["warnings"]
        .to_string()
        .contains("no source lines for /app"));
}

#[test]
fn stubs_that_call_a_library_have_the_names_that_objdump_gives() {
    for flags in ["-s", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt"] {
        let app = Compiled::sharing(flags);
        let mut stubs = app.instructions("-j .plt -j .plt.sec -j .plt.got");
        stubs.retain(|stub| stub.1.ends_with("@plt"));
        let (addresses, names): (Vec<_>, Vec<_>) = stubs.into_iter().unzip();
        assert!(names.contains(&"strtol@plt".into()));
        let ours = samples_with_lines(&app, &sampled_at(&app, &addresses));
        assert_eq!(each(&ours, "function"), json!(names));
    }
}

#[test]
fn a_kernel_takes_its_names_from_kallsyms_and_its_lines_from_vmlinux() {
    const MOVED_TO: u64 = 0xffff_ffff_9000_0000;
    let app = Compiled::sharing("-Wl,--defsym=_text=0xffffffff81000000,-Ttext-segment=0xffffffff81000000 -nostartfiles -emain");
    let offset = app.address_of("count") - app.address_of("_text");
    let kallsyms = app.write(
        "kallsyms",
        format!("{MOVED_TO:x} T _text\n{:x} t listed\n", MOVED_TO + offset),
    );
    let mut writer = op_writer();
    writer.mode = KERNEL;
    writer.mmap(MOVED_TO, 1 << 24, MOVED_TO, "[kernel.kallsyms]_text", &[]);
    Op::at(MOVED_TO + offset).write(&mut writer, 1);

    let vmlinux = format!("{}/app", app.root());
    let args = [
        "ibs",
        "--by",
        "line",
        "--kallsyms",
        kallsyms.to_str().unwrap(),
        "--vmlinux",
        &vmlinux,
    ];
    let expected = json!({ "function": "listed", "line": app.line_with("the shared store") });
    assert_fields(&rows(&writer.file(), &args)[0], expected);
}

#[test]
fn a_caller_is_placed_at_its_call_and_not_after_it() {
    let app = Compiled::sharing("");
    // As after a call that never returns, the return address is the start of another function.
    let (leaf, after_call) = (app.address_of("count"), app.address_of("diagonal"));
    let in_kernel = 0xffff_ffff_8100_0010;
    let callchain = [
        CONTEXT_KERNEL,
        in_kernel,
        CONTEXT_USER,
        leaf,
        after_call + 1,
        after_call,
    ];
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    writer.mode = KERNEL;
    Op {
        callchain: &callchain,
        ..Op::at(in_kernel)
    }
    .write(&mut writer, 1);

    let sample = &samples_with_lines(&app, &writer.file())[0];
    let callers = sample["callchain"].as_array().unwrap();
    assert_eq!(
        each(callers, "library"),
        json!(["[kernel.kallsyms]", "/app", "/app", "/app"])
    );
    assert_fields(
        &callers[1],
        json!({ "function": "count", "line": app.line_with("the shared store") }),
    );
    assert_fields(
        &callers[2],
        json!({ "function": "diagonal", "ip": format!("{:#x}", after_call + 1) }),
    );
    assert_ne!(callers[3]["function"], "diagonal");
    run(&writer.file(), &["samples", "--symfs", app.root()])
        .shows("callchain=0xffffffff81000010;count;diagonal;");
}
