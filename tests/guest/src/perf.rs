// SPDX-License-Identifier: GPL-2.0

//! The self-check's events and records, and what only tests do with them. These panic on a fault.

#[path = "../../../tools/testing/selftests/rust_perf/perf/mod.rs"]
mod shared;

pub use shared::*;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const RECORD_SAMPLE: u32 = 9;

/// BPF programs. Each lets a sample through unless one word of its context is 0.
#[derive(Clone, Copy)]
pub enum Program {
    NeedsStackPointer = 152,
    NeedsDataAddress = 176,
}

impl Attr {
    /// A sampling event of the PMU with this name, which records `sample_type`.
    pub fn new(pmu: &str, period: u64, sample_type: u64) -> Self {
        Self {
            kind: crate::system::pmu_type(pmu),
            period,
            sample_type,
            ..Self::default()
        }
    }

    /// A software event that counts time.
    pub fn cpu_clock() -> Self {
        Self::new("software", 0, 0)
    }
}

impl Record {
    pub fn parse_all(bytes: &[u8], attr: &Attr) -> Vec<Self> {
        let parse = |record| Self::parse(record, attr).expect("a malformed record");

        Vec::from_iter(Self::split(bytes).unwrap().into_iter().map(parse))
    }
}

impl Event {
    /// Opens an event on `cpu` for the calling thread, with a ring buffer of 512 KiB.
    #[track_caller]
    pub fn on_thread(attr: &Attr, cpu: i32) -> Self {
        let event = Self::open(attr, 0, cpu, None).expect("perf_event_open");
        event.mapped(512 << 10).unwrap()
    }

    fn ioctl(&self, request: libc::Ioctl, argument: usize) -> Result<(), i32> {
        // SAFETY: The callers pass what each request takes.
        errno(unsafe { libc::ioctl(self.fd(), request, argument) }).map(drop)
    }

    pub fn enable(&self) {
        self.set_enabled(true).unwrap();
    }

    pub fn disable(&self) {
        self.set_enabled(false).unwrap();
    }

    /// Unlike a read, this does not wait for the event's context.
    pub fn is_revoked(&self) -> bool {
        let mut request = libc::pollfd {
            fd: self.fd(),
            events: 0,
            revents: 0,
        };

        // SAFETY: There is one request.
        errno(unsafe { libc::poll(&mut request, 1, 0) }).unwrap();
        request.revents & libc::POLLERR != 0
    }

    /// Enables the event for `samples` more samples.
    pub fn refresh(&self, samples: usize) -> Result<(), i32> {
        self.ioctl(libc::_IO(b'$'.into(), 2), samples)
    }

    pub fn set_period(&self, period: u64) -> Result<(), i32> {
        let request = libc::_IOW::<u64>(b'$'.into(), 4);
        self.ioctl(request, &raw const period as usize)
    }

    pub fn attach(&self, program: Program) -> Result<(), i32> {
        const LOAD_PROGRAM: i32 = 5;
        const PERF_EVENT_PROGRAM: u64 = 7;
        // r0 = the word; if r0 == 0 goto exit; r0 = 1; exit
        let code = [
            (program as u64) << 16 | 0x1079,
            0x1_0015,
            1 << 32 | 0xb7,
            0x95,
        ];
        let (instructions, licence) = (code.as_ptr() as u64, c"GPL".as_ptr() as u64);
        let request = [PERF_EVENT_PROGRAM | 4 << 32, instructions, licence];

        // SAFETY: The request is the start of `union bpf_attr`, and the new descriptor is ours.
        let program = unsafe {
            let fd = libc::syscall(libc::SYS_bpf, LOAD_PROGRAM, &request, size_of_val(&request));
            OwnedFd::from_raw_fd(errno(fd)? as i32)
        };
        let set_program = libc::_IOW::<u32>(b'$'.into(), 8);

        self.ioctl(set_program, program.as_raw_fd() as usize)
    }

    /// Returns the count, and the number of samples that did not fit the ring buffer.
    pub fn count_and_lost(&self) -> (u64, u64) {
        self.try_read().unwrap()
    }

    pub fn count(&self) -> u64 {
        self.count_and_lost().0
    }

    /// Takes all records out of the ring buffer.
    pub fn records(&self) -> Vec<Record> {
        Record::parse_all(&self.take_bytes(), self.attr())
    }

    /// Takes all records out of the ring buffer, and returns the samples among them.
    pub fn samples(&self) -> Vec<Sample> {
        let sample = |record| match record {
            Record::Sample(sample) => Some(*sample),
            _ => None,
        };

        self.records().into_iter().filter_map(sample).collect()
    }

    /// Empties the ring buffer. Returns the number of samples, which it spares the time to parse,
    /// and of those that the driver lost.
    pub fn tally(&self) -> (u64, u64) {
        let (bytes, mut samples, mut lost) = (self.take_bytes(), 0, 0);

        for record in Record::split(&bytes).unwrap() {
            if record.starts_with(&RECORD_SAMPLE.to_ne_bytes()) {
                samples += 1;
            } else if let Record::LostSamples(count) = Record::parse(record, self.attr()).unwrap() {
                lost += count;
            }
        }
        (samples, lost)
    }
}
