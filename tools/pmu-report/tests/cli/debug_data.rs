// SPDX-License-Identifier: GPL-2.0

//! Debug data is found wherever the toolchains put it.

use std::fs;

use crate::support::compiled::*;
use crate::support::ops::*;
use crate::support::*;

/// Compiles `sharing.c`, and has a recording in its inlined function `cell`.
fn recorded(flags: &str) -> Compiled {
    let app = Compiled::sharing(&format!("-Wl,--build-id=0xabcdef0123456789 {flags}"));
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    // binutils cannot read lines of every layout.
    let code = app
        .instructions("-j .text")
        .into_iter()
        .filter(|i| i.1 == "by_column");
    sample_at(&mut writer, &Vec::from_iter(code.map(|i| BASE + i.0)));
    app.write("perf.data", writer.file());
    app
}

fn export(app: &Compiled) -> Outcome {
    let mut command = program(&["pprof", "perf.data", "-o", "out.gz", "--symfs=."]);
    command.env("DEBUGINFOD_CACHE_PATH", app.dir.path().join("fetched"));
    command.current_dir(&app.dir).output().unwrap().into()
}

#[track_caller]
fn assert_has_inlined_frame(app: &Compiled) {
    assert_eq!(export(app).warns("").stderr, "");
    let profile = app.command("gzip -dc out.gz").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&profile).contains("\x04cell"));
}

#[test]
fn a_package_of_split_dwarf_is_found_beside_a_stripped_program() {
    let app = recorded("-gdwarf-4 -gsplit-dwarf");
    app.run("dwp -o app.dwp app-sharing.dwo");
    app.run("rm app-sharing.dwo");
    app.run("objcopy --only-keep-debug app app.debug");
    app.run("objcopy --strip-all --add-gnu-debuglink=app.debug app");
    assert_has_inlined_frame(&app);
}

#[test]
fn split_dwarf_is_found_after_a_move_and_another_builds_is_not_taken() {
    let app = recorded("-gsplit-dwarf");
    let moved = Compiled {
        dir: tempfile::tempdir().unwrap(),
        source: app.source.clone(),
    };
    app.run(&format!(
        "mv app app-sharing.dwo perf.data {}",
        moved.root()
    ));
    assert_has_inlined_frame(&moved);

    let other = Compiled::sharing("-gsplit-dwarf -O1");
    other.run(&format!("mv app-sharing.dwo {}", moved.root()));
    export(&moved).warns("no inlined functions or fields for parts of /app");
}

#[test]
fn what_dwz_moved_to_a_shared_file_is_found_in_either_format() {
    for flag in ["", "--dwarf-5"] {
        let app = recorded("");
        app.run("cp app twin");
        app.run(&format!("dwz {flag} -m shared -M /shared app twin"));
        assert_has_inlined_frame(&app);
    }
}

#[test]
fn a_debug_file_is_found_by_the_programs_path_or_in_debuginfods_cache() {
    let app = recorded("");
    app.run("objcopy --only-keep-debug app debug");
    app.run("strip app");
    for place in [
        "app.debug",
        "usr/lib/debug/app",
        "fetched/abcdef0123456789/debuginfo",
    ] {
        fs::create_dir_all(app.dir.path().join(place).parent().unwrap()).unwrap();
        app.run(&format!("mv debug {place}"));
        assert_has_inlined_frame(&app);
        app.run(&format!("mv {place} debug"));
    }
}

/// The linker moves such a function's debug data to address 0, from where it covers real code.
#[test]
fn a_function_that_the_linker_discarded_lends_no_line_and_no_name() {
    let app = Compiled::new(
        "gcc -O2 -g -ffunction-sections -Wl,--gc-sections",
        "unlikely.c",
    );
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    let code = app.instructions("-j .text");
    sample_at(
        &mut writer,
        &Vec::from_iter(code.iter().map(|i| BASE + i.0)),
    );

    let lines = samples_under(&app.dir, &writer.file(), &["--lines"]).column("line");
    assert!(lines.contains(&app.line_with("the common path").to_string()));
    assert!(
        !lines.contains(&app.line_with("/* discarded").to_string()),
        "{lines:?}"
    );
    app.write("perf.data", writer.file());
    export(&app).text();
    let profile = app.command("gzip -dc out.gz").output().unwrap().stdout;
    assert!(!String::from_utf8_lossy(&profile).contains("unused"));
}
