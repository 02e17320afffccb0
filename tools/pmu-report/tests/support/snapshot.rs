// SPDX-License-Identifier: GPL-2.0

//! Constructs recordings of `--call-graph dwarf` from the real stack of a program.

use std::fs;

use super::compiled::{hex, Compiled};
use super::writer::*;

/// BX, BP, SP and IP.
const REGISTERS: u64 = 1 << 1 | 7 << 6;

pub struct Snapshot {
    pub app: Compiled,
    registers: Vec<u64>,
    pub callers: Vec<u64>,
    pub stack: Vec<u8>,
    /// The size of the copy that the event asks for.
    pub requested: u32,
    maps: String,
}

impl Snapshot {
    pub fn new() -> Self {
        let app = Compiled::new("gcc -O2 -g -fomit-frame-pointer", "stack.c");
        let shown = app.run(&format!("{}/app", app.root()));
        let mut lines = shown.lines();
        let mut numbers = || lines.next().unwrap().split_whitespace().map(hex).collect();
        Self {
            registers: numbers(),
            callers: numbers(),
            maps: Vec::from_iter(lines).join("\n"),
            stack: fs::read(app.dir.path().join("stack")).unwrap(),
            requested: 0,
            app,
        }
    }

    /// The sample is of the op at `ip`, and has so many bytes of the stack.
    pub fn recording(&self, arch: &str, ip: u64, copied: usize) -> Vec<u8> {
        self.repeated(arch, ip, copied, 1)
    }

    pub fn repeated(&self, arch: &str, ip: u64, copied: usize, times: usize) -> Vec<u8> {
        let fields = SAMPLE_CALLCHAIN | SAMPLE_REGS_USER | SAMPLE_STACK_USER;
        let event = Event {
            regs_user: REGISTERS,
            stack_size: self.requested,
            ..Event::new("cycles", 0, 0, fields)
        };
        let mut writer = Writer::new(false, arch, "", &[event]);
        writer.map_files(&self.maps);
        let size = self.stack.len() as u64;
        for _ in 0..times {
            writer.sample(ip, |b| {
                b.words(&[0, 2]).words(&self.registers);
                b.u64(size).raw(&self.stack).u64(size.min(copied as u64))
            });
        }
        writer.file()
    }

    pub fn ip(&self) -> u64 {
        self.registers[3]
    }
}
