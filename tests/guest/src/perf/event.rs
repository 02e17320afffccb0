// SPDX-License-Identifier: GPL-2.0

//! An open event and its ring buffer.

use super::{flag, Attr, Record, Sample};
use crate::system::errno;
use std::{
    fs::File,
    io::Read,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    ptr,
    sync::atomic::{AtomicU64, Ordering},
};

const FORMAT_LOST: u64 = 1 << 4;
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

fn page_size() -> usize {
    // SAFETY: It takes only an integer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub struct Event {
    file: File,
    attr: Attr,
    /// The address of the mapping, and the size of its data area.
    ring: Option<(usize, usize)>,
}

impl Event {
    /// Returns the error number if the kernel refuses.
    pub fn open(attr: &Attr, pid: i32, cpu: i32, leader: Option<&Event>) -> Result<Self, i32> {
        let mut attr = Attr {
            size: size_of::<Attr>() as u32,
            read_format: attr.read_format | FORMAT_LOST,
            ..*attr
        };
        let leader = leader.map_or(-1, |leader| leader.file.as_raw_fd());
        let close_on_exec = 8u64;

        // SAFETY: `attr` has the size that it states, and the new descriptor is ours.
        let file = unsafe {
            let number = libc::SYS_perf_event_open;
            let fd = libc::syscall(number, &raw mut attr, pid, cpu, leader, close_on_exec);
            File::from_raw_fd(errno(fd)? as i32)
        };
        let ring = None;
        Ok(Self { file, attr, ring })
    }

    /// Opens an event on `cpu` for the calling thread, with a ring buffer of 512 KiB.
    #[track_caller]
    pub fn on_thread(attr: &Attr, cpu: i32) -> Self {
        let event = Self::open(attr, 0, cpu, None).expect("perf_event_open");
        event.mapped(512 << 10).unwrap()
    }

    /// Adds a ring buffer of at least `size` bytes, a power of two.
    pub fn mapped(mut self, size: usize) -> Result<Self, i32> {
        let size = size.max(page_size());
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let (length, fd) = (page_size() + size, self.file.as_raw_fd());

        // SAFETY: A new mapping disturbs nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, fd, 0) };
        self.ring = Some((errno(base as i64)? as usize, size));
        Ok(self)
    }

    pub fn fd(&self) -> i32 {
        self.file.as_raw_fd()
    }

    fn ioctl(&self, request: libc::Ioctl, argument: usize) -> Result<(), i32> {
        // SAFETY: The callers pass what each request takes.
        errno(unsafe { libc::ioctl(self.file.as_raw_fd(), request, argument) }).map(drop)
    }

    pub fn enable(&self) {
        self.ioctl(libc::_IO(b'$'.into(), 0), 0).unwrap();
    }

    pub fn disable(&self) {
        self.ioctl(libc::_IO(b'$'.into(), 1), 0).unwrap();
    }

    /// Enables the event for `samples` more samples.
    pub fn refresh(&self, samples: usize) -> Result<(), i32> {
        self.ioctl(libc::_IO(b'$'.into(), 2), samples)
    }

    pub fn set_period(&self, period: u64) -> Result<(), i32> {
        let request = libc::_IOW::<u64>(b'$'.into(), 4);
        self.ioctl(request, &raw const period as usize)
    }

    /// Attaches a BPF program that lets every sample through, if its registers have a stack pointer.
    pub fn attach_program(&self) -> Result<(), i32> {
        const LOAD_PROGRAM: i32 = 5;
        const PERF_EVENT_PROGRAM: u64 = 7;
        // r0 = context->regs.sp; exit
        let code: [u64; 2] = [0x98_1079, 0x95];
        let (instructions, licence) = (code.as_ptr() as u64, c"GPL".as_ptr() as u64);
        let request = [PERF_EVENT_PROGRAM | 2 << 32, instructions, licence];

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

    /// A pinned event that could not be added gives nothing.
    pub fn try_read(&self) -> Option<(u64, u64)> {
        let mut words = [[0; 8]; 2];

        (&self.file).read_exact(words.as_flattened_mut()).ok()?;
        Some(words.map(u64::from_ne_bytes).into())
    }

    pub fn count(&self) -> u64 {
        self.count_and_lost().0
    }

    /// Takes all records out of the ring buffer.
    pub fn records(&self) -> Vec<Record> {
        Record::parse_all(&self.take_bytes(), &self.attr)
    }

    /// Empties the ring buffer. Returns the number of samples, and of those that the driver lost.
    pub fn tally(&self) -> (u64, u64) {
        Record::tally(&self.take_bytes())
    }

    fn take_bytes(&self) -> Vec<u8> {
        let (base, size) = self.ring.expect("the event has no ring buffer");
        // SAFETY: Both are aligned words of the mapping, which lives as long as `self`.
        let [head, tail] = [HEAD_OFFSET, TAIL_OFFSET]
            .map(|offset| unsafe { AtomicU64::from_ptr((base + offset) as *mut u64) });
        let (newest, oldest) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (start, end) = match self.attr.flags & flag::WRITE_BACKWARD {
            0 => (oldest, newest),
            _ => (newest, oldest),
        };
        let (offset, length) = (start as usize % size, end.wrapping_sub(start) as usize);
        let first = length.min(size - offset);

        let data = base + page_size();
        // SAFETY: The kernel leaves the bytes between tail and head alone.
        let parts = [(offset, first), (0, length - first)]
            .map(|(at, n)| unsafe { std::slice::from_raw_parts((data + at) as *const u8, n) });
        let bytes = parts.concat();

        tail.store(newest, Ordering::Release);
        bytes
    }

    /// Takes all records out of the ring buffer, and returns the samples among them.
    pub fn samples(&self) -> Vec<Sample> {
        let sample = |record| match record {
            Record::Sample(sample) => Some(*sample),
            _ => None,
        };

        self.records().into_iter().filter_map(sample).collect()
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Some((base, size)) = self.ring {
            // SAFETY: The mapping is ours, and nothing borrows it.
            unsafe { libc::munmap(base as *mut _, page_size() + size) };
        }
    }
}
