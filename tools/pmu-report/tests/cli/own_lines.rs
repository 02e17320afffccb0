// SPDX-License-Identifier: GPL-2.0

//! Library code that was inlined, and the lines and the threads that it counts for.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::compiled::*;
use crate::support::ops::*;
use crate::support::*;

const MARK: &str = "the user's line";

fn increments(app: &Compiled) -> Vec<u8> {
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    Op::at(app.instruction_with("atomic", "lock")).write(&mut writer, 1);
    Op::at(app.address_of("element")).write(&mut writer, 1);
    writer.file()
}

#[test]
fn a_table_has_the_own_line_and_json_keeps_the_innermost() {
    for (compiler, source, inlined) in [
        ("g++ -O2 -g", "fields.cpp", "fetch_add"),
        ("rustc -O -g -Cprefer-dynamic", "fields.rs", "fetch_add"),
    ] {
        let app = Compiled::new(compiler, source);
        let (recording, line) = (increments(&app), app.line_with(MARK));
        let args = |by| {
            [
                "ibs",
                "--by",
                by,
                "--function",
                inlined,
                "--symfs",
                app.root(),
            ]
        };
        run(&recording, &args("line"))
            .shows(&format!("1 100.00% - - - - {source}:{line} (atomic)"))
            .shows(MARK);
        let expected = json!({ "own_file": app.source, "own_line": line });
        assert_fields(&rows(&recording, &args("own-line"))[0], expected);

        let address = app.instruction_with("atomic", "lock") - BASE;
        let (file, line) = app.lines(&[address])[0].clone().unwrap();
        assert!(file.contains("atomic"), "{file}");
        assert_fields(
            &rows(&recording, &args("line"))[0],
            json!({ "file": file, "line": line }),
        );
    }
}

#[test]
fn source_that_is_newer_than_the_program_or_gone_is_not_quoted() {
    let root = root_with(&[(
        "app.c",
        b"int main(void) { return 0; } /* \x1b[2J quoted */\n",
    )]);
    let source = root.path().join("app.c");
    let app = Compiled::new("gcc -g", source.to_str().unwrap());
    let mut writer = op_writer();
    app.map(&mut writer, "/app");
    Op::at(app.address_of("main")).write(&mut writer, 1);
    let table = || run(&writer.file(), &["ibs", "--by=line", "--symfs", app.root()]);
    table().shows("\\u001b[2J quoted");

    let later = SystemTime::now() + Duration::from_secs(9);
    File::open(&source).unwrap().set_modified(later).unwrap();
    assert!(!table().shows("app.c:1").text().contains("quoted"));
    fs::remove_file(source).unwrap();
    assert!(!table().shows("app.c:1").text().contains("quoted"));
}

#[test]
fn a_thread_has_its_own_name_or_else_its_parents() {
    let mut writer = op_writer();
    writer.comm("app");
    [8, 9].into_iter().for_each(|tid| writer.start_thread(tid));
    writer.sideband(3, 0, |b| b.u32(7).u32(9).text("worker"));
    writer.sideband(7, 0, |b| b.u32(7).u32(7).u32(10).u32(9).u64(0));
    (7..=10).for_each(|tid| Op::at(1).in_thread(tid).write(&mut writer, 1));

    let names = json!(["app", "app", "worker", "worker"]);
    assert_eq!(each(&samples(&writer.file()), "thread"), names);
    let workers = rows(&writer.file(), &["ibs", "--by=thread", "--thread=worker,7"]);
    assert_eq!(each(&workers, "tid"), json!([7, 9, 10]));
}
