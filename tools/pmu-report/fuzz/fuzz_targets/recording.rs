// SPDX-License-Identifier: GPL-2.0

//! Feeds the input to a third of the commands, which its length picks.

#![no_main]

#[path = "../../tests/support/in_process.rs"]
mod in_process;

use std::sync::LazyLock;

use pmu_report::commands::Cli;

static COMMANDS: LazyLock<Vec<Cli>> = LazyLock::new(in_process::all_commands);

libfuzzer_sys::fuzz_target!(|recording: &[u8]| {
    for cli in COMMANDS.iter().skip(recording.len() % 3).step_by(3) {
        in_process::run(cli, recording);
    }
});
