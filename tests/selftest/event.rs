// SPDX-License-Identifier: GPL-2.0

//! A perf event and its ring buffer.

use crate::{
    machine::{self, Result},
    sample::Sample,
    targets::Target,
};
use std::{
    ffi::{c_int, c_long, c_ulong},
    fs::File,
    io::{Error, Read},
    os::fd::{AsRawFd, FromRawFd},
    ptr, slice,
    sync::atomic::{AtomicU64, Ordering},
};

extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn getpagesize() -> c_int;
    fn mmap(at: *mut u8, size: usize, access: c_int, flags: c_int, fd: c_int, from: i64)
        -> *mut u8;
    fn munmap(at: *mut u8, size: usize) -> c_int;
}

const POWER: bool = cfg!(target_arch = "powerpc64");
const SYS_PERF_EVENT_OPEN: c_long = if POWER { 319 } else { 298 };
const IOC_ENABLE: c_ulong = if POWER { 0x2000_2400 } else { 0x2400 };
const IOC_DISABLE: c_ulong = IOC_ENABLE + 1;
const FD_CLOEXEC: c_ulong = 8;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;

const DISABLED: u64 = 1 << 0;
/// The C driver of trace-IMC crashes without it.
const SAMPLE_ID_ALL: u64 = 1 << 18;
const SIER_REGISTER: u64 = 1 << 43;
const RECORD_SAMPLE: u32 = 9;

const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;
/// Holds the samples of a [`Target::window`].
const RING_BYTES: usize = 256 << 10;

/// Version 4 of `struct perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attr {
    pmu: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 6],
    sample_regs_intr: u64,
}

fn page_size() -> usize {
    // SAFETY: It has no preconditions.
    unsafe { getpagesize() as usize }
}

pub(crate) struct Event<'a> {
    target: &'a Target,
    file: File,
    /// A control page, then `RING_BYTES` of records.
    mapping: *mut u8,
}

impl<'a> Event<'a> {
    /// Opens a disabled event for all that runs on `cpu` or, without one, for this task.
    pub(crate) fn open(target: &'a Target, cpu: Option<u32>) -> Result<Self> {
        let failed = |what| format!("cannot {what} {}: {}", target.pmu, Error::last_os_error());
        let attr = Attr {
            pmu: machine::pmu_type(target.pmu).ok_or_else(|| failed("find"))?,
            size: size_of::<Attr>() as u32,
            config: target.config,
            period: target.period,
            sample_type: target.hardware.sample_type(),
            flags: DISABLED | SAMPLE_ID_ALL,
            sample_regs_intr: if POWER { SIER_REGISTER } else { 0 },
            ..Attr::default()
        };
        let [pid, cpu, leader]: [c_long; 3] = cpu.map_or([0, -1, -1], |cpu| [-1, cpu as _, -1]);

        // SAFETY: `attr` has the size that it states.
        let fd = unsafe { syscall(SYS_PERF_EVENT_OPEN, &attr, pid, cpu, leader, FD_CLOEXEC) };
        if fd < 0 {
            return Err(failed("open an event of"));
        }
        let (fd, size) = (fd as c_int, page_size() + RING_BYTES);

        // SAFETY: The descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        // SAFETY: A new mapping disturbs nothing.
        let mapping = unsafe { mmap(ptr::null_mut(), size, PROT_READ_WRITE, MAP_SHARED, fd, 0) };
        if mapping as isize == -1 {
            return Err(failed("map a ring buffer for"));
        }
        Ok(Self {
            target,
            file,
            mapping,
        })
    }

    pub(crate) fn set_enabled(&self, enabled: bool) -> Result<()> {
        let request = if enabled { IOC_ENABLE } else { IOC_DISABLE };

        // SAFETY: Both requests take an integer.
        match unsafe { ioctl(self.file.as_raw_fd(), request, 0usize) } {
            0 => Ok(()),
            _ => Err(format!(
                "cannot switch an event: {}",
                Error::last_os_error()
            )),
        }
    }

    pub(crate) fn count(&self) -> Result<u64> {
        let mut count = [0; 8];

        ((&self.file).read_exact(&mut count))
            .map_err(|why| format!("cannot read a count: {why}"))?;
        Ok(u64::from_le_bytes(count))
    }

    fn take_records(&self) -> Vec<u8> {
        // SAFETY: Both are aligned words of the mapping, which lives as long as `self`.
        let [head, tail] = [HEAD_OFFSET, TAIL_OFFSET]
            .map(|offset| unsafe { AtomicU64::from_ptr(self.mapping.add(offset).cast()) });
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let offset = start as usize % RING_BYTES;
        let length = RING_BYTES.min((end - start) as usize);
        let before_wrap = length.min(RING_BYTES - offset);

        // SAFETY: Both parts lie between tail and head, which the kernel leaves alone.
        let parts = [(offset, before_wrap), (0, length - before_wrap)]
            .map(|(at, n)| unsafe { slice::from_raw_parts(self.mapping.add(page_size() + at), n) });
        let records = parts.concat();

        tail.store(end, Ordering::Release);
        records
    }

    /// Empties the ring buffer.
    pub(crate) fn take_samples(&self) -> Result<Vec<Sample>> {
        let records = self.take_records();
        let (mut rest, mut samples) = (&records[..], Vec::new());

        while let [a, b, c, d, _, _, low, high, ..] = *rest {
            let size = u16::from_le_bytes([low, high]).into();
            let malformed = || format!("the ring buffer has a malformed record of {size} bytes");
            let record;

            (record, rest) =
                (rest.split_at_checked(size).filter(|_| size >= 8)).ok_or_else(malformed)?;
            if u32::from_le_bytes([a, b, c, d]) == RECORD_SAMPLE {
                samples.push(Sample::parse(self.target.hardware, record).ok_or_else(malformed)?);
            }
        }
        Ok(samples)
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: The mapping is ours, and nothing borrows it.
        unsafe { munmap(self.mapping, page_size() + RING_BYTES) };
    }
}
