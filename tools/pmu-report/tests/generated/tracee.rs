// SPDX-License-Identifier: GPL-2.0

//! Runs a program under `ptrace`, to its next breakpoint or one instruction at a time.

use std::fs::{self, File};
use std::os::unix::{fs::FileExt, process::CommandExt};
use std::process::{Child, Command};
use std::{io, mem, ptr};

use iced_x86::{Decoder, Instruction};
use libc::{c_int, c_uint, user_regs_struct};

use crate::support::compiled::Compiled;
use crate::support::writer::Writer;

const LONGEST_INSTRUCTION: usize = 15;

pub struct Tracee {
    child: Child,
    memory: File,
}

impl Tracee {
    /// The program is stopped before its first instruction.
    pub fn start(app: &Compiled) -> Self {
        let mut command = Command::new(app.dir.path().join("app"));
        // A Rust program needs its standard library, and nothing else needs the environment.
        command.env_clear();
        command.envs(std::env::vars().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| match libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            })
        };
        let child = command.spawn().expect("these tests need ptrace");
        assert_eq!(wait(&child), libc::SIGTRAP);
        let memory = File::open(format!("/proc/{}/mem", child.id())).unwrap();
        Self { child, memory }
    }

    /// Runs until just after the next `int3`.
    pub fn run_to_breakpoint(&self) {
        let mut stop = self.resume(libc::PTRACE_CONT, 0);
        while stop != libc::SIGTRAP {
            stop = self.resume(libc::PTRACE_CONT, stop);
        }
    }

    /// Runs one instruction, or else enters the handler of `signal`. Gives a signal that has arrived.
    pub fn step(&self, signal: Option<c_int>) -> Option<c_int> {
        let stop = self.resume(libc::PTRACE_SINGLESTEP, signal.unwrap_or(0));
        assert!(
            [libc::SIGTRAP, libc::SIGUSR1].contains(&stop),
            "signal {stop}"
        );
        Some(stop).filter(|&stop| stop != libc::SIGTRAP)
    }

    fn resume(&self, request: c_uint, signal: c_int) -> c_int {
        // SAFETY: neither request touches the memory of this process.
        let result = unsafe { libc::ptrace(request, self.child.id(), 0usize, signal as usize) };
        assert_eq!(result, 0);
        wait(&self.child)
    }

    pub fn registers(&self) -> user_regs_struct {
        // SAFETY: the structure has only integers, and is the one that this request fills.
        unsafe {
            let mut registers: user_regs_struct = mem::zeroed();
            let to = ptr::from_mut(&mut registers);
            assert_eq!(
                libc::ptrace(libc::PTRACE_GETREGS, self.child.id(), 0usize, to),
                0
            );
            registers
        }
    }

    /// Stops short at the end of the mapped memory.
    pub fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.memory.read_at(&mut bytes, address).unwrap();
        bytes.truncate(read);
        bytes
    }

    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.read(address, 8).try_into().unwrap())
    }

    pub fn instruction(&self, address: u64) -> Instruction {
        Decoder::with_ip(64, &self.read(address, LONGEST_INSTRUCTION), address, 0).decode()
    }

    /// Records the files that the program has mapped.
    pub fn map(&self, writer: &mut Writer) {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.child.id())).unwrap();
        writer.map_files(&maps);
    }
}

/// Gives the signal that stopped the child.
fn wait(child: &Child) -> c_int {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    unsafe { libc::waitpid(child.id() as i32, &mut status, 0) };
    assert!(libc::WIFSTOPPED(status), "the program ended: {status:#x}");
    libc::WSTOPSIG(status)
}

impl Drop for Tracee {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
