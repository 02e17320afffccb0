// SPDX-License-Identifier: GPL-2.0

//! Steers the model of the trace-IMC engine.

#[path = "../../../models/imc/abi.rs"]
#[allow(dead_code)] // The model uses more of it.
mod abi;

pub use abi::{Variable, SLOTS};

use crate::system::errno;
use std::{fs::File, os::fd::AsRawFd, sync::LazyLock};

static DEVICE: LazyLock<File> = LazyLock::new(|| File::open("/dev/imc-model").unwrap());

/// A record for the engine to write.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub ip: u64,
    pub val: u64,
    /// In milliseconds.
    pub age: u64,
    pub torn: bool,
}

/// The engine of the CPU with this number.
#[derive(Clone, Copy)]
pub struct Engine(pub usize);

impl Engine {
    fn request(self, command: u32, argument: usize) -> u64 {
        let request = libc::Ioctl::from(command << 8 | self.0 as u32);

        // SAFETY: The callers pass what each command takes, and the model only reads it.
        errno(unsafe { libc::syscall(libc::SYS_ioctl, DEVICE.as_raw_fd(), request, argument) })
            .unwrap() as u64
    }

    pub fn get(self, variable: Variable) -> u64 {
        self.request(abi::GET, variable as usize)
    }

    pub fn set(self, variable: Variable, value: u64) {
        self.request(abi::SET, [variable as u64, value].as_ptr() as usize);
    }

    pub fn write(self, entries: impl IntoIterator<Item = Entry>) {
        const TICKS_PER_MILLISECOND: u64 = 512_000;
        let mut words = vec![0];

        for Entry { ip, val, age, torn } in entries {
            words[0] += 1;
            words.extend([ip, val, age * TICKS_PER_MILLISECOND, torn.into()]);
        }
        self.request(abi::WRITE, words.as_ptr() as usize);
    }

    /// Writes a record for each address.
    pub fn write_ips(self, ips: impl IntoIterator<Item = u64>) {
        self.write(ips.into_iter().map(|ip| Entry {
            ip,
            ..Entry::default()
        }));
    }
}
