// SPDX-License-Identifier: GPL-2.0

//! Samples that hardware took earlier and kept in a buffer.
//!
//! No interrupt delivered them, so there is no [`Frame`](super::Frame): each [`BufferedSample`]
//! brings its own address, mode and time. They go straight to the ring buffer, past throttling and
//! BPF programs. A driver sets [`Driver::POLL_INTERVAL`] and submits them from [`Driver::read`].

use super::{
    Driver,
    Event,
    Local,
    NewEvent,
    PmuCpu,
    SampleField, //
};
use crate::{
    bindings,
    prelude::*, //
};
use core::{
    mem::MaybeUninit,
    ptr,
    slice::from_raw_parts, //
};

/// What can be recorded without the registers and the memory of the sampled code.
const FIELDS: u64 = SampleField::Ip as u64
    | SampleField::Tid as u64
    | SampleField::Time as u64
    | SampleField::Id as u64
    | SampleField::Cpu as u64
    | SampleField::Period as u64
    | SampleField::StreamId as u64
    | SampleField::Identifier as u64;

/// How many samples share one look-up of their common fields and one reservation in the ring
/// buffer. So many fit the smallest one.
const BATCH: usize = 32;

/// The privilege of the sampled code.
///
/// # Examples
///
/// ```
/// use kernel::perf::buffered::Mode;
///
/// fn mode(ip: u64) -> Mode {
///     if ip >> 63 != 0 { Mode::Kernel } else { Mode::User }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u16)]
pub enum Mode {
    /// This kernel.
    Kernel = bindings::PERF_RECORD_MISC_KERNEL as u16,
    /// One of its processes.
    User = bindings::PERF_RECORD_MISC_USER as u16,
    /// The kernel of a virtual machine.
    GuestKernel = bindings::PERF_RECORD_MISC_GUEST_KERNEL as u16,
    /// A process of a virtual machine.
    GuestUser = bindings::PERF_RECORD_MISC_GUEST_USER as u16,
}

/// A sample of the current task on the current CPU.
///
/// # Examples
///
/// ```
/// use kernel::perf::{buffered::{BufferedSample, Mode}, Driver, Event};
///
/// fn drain<T: Driver>(event: &Event<T>, addresses: &[u64]) {
///     let (time, mode) = (event.clock(), Mode::User);
///
///     event.submit_buffered(addresses.iter().map(|&ip| BufferedSample { ip, time, mode }));
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferedSample {
    /// The instruction address.
    pub ip: u64,
    /// When it was taken, by [`Event::clock`].
    pub time: u64,
    /// The privilege of the code at `ip`.
    pub mode: Mode,
}

/// Deprecated: the former name of [`BufferedSample`].
pub type Sample = BufferedSample;

impl<T: Driver> NewEvent<'_, T> {
    /// Returns whether buffered samples have all that the user wants recorded. If not,
    /// [`Event::submit_buffered`] delivers nothing.
    pub fn suits_buffered_samples(&self) -> bool {
        u64::from(self.attr().fields) & !FIELDS == 0
    }
}

/// Calls `deliver` with the samples, up to [`BATCH`] at a time.
#[inline(always)]
fn in_batches(
    mut samples: impl Iterator<Item = BufferedSample>,
    mut deliver: impl FnMut(&[BufferedSample]),
) {
    let mut batch = [const { MaybeUninit::uninit() }; BATCH];

    loop {
        let mut room = batch.iter_mut();

        while !room.as_slice().is_empty() {
            let Some(sample) = samples.next() else { break };

            if let Some(place) = room.next() {
                place.write(sample);
            }
        }

        let len = BATCH - room.len();
        if len > 0 {
            // SAFETY: The first `len` samples have just been written.
            deliver(unsafe { from_raw_parts(batch.as_ptr().cast(), len) });
        }
        if len < BATCH {
            return;
        }
    }
}

impl<T: Driver> Event<T> {
    /// Delivers samples in order. The core counts those that do not fit the ring buffer as lost.
    #[inline]
    pub fn submit_buffered(&self, samples: impl Iterator<Item = BufferedSample>) {
        let before_zero = samples.map(|sample| BufferedSample {
            time: sample.time.wrapping_neg(),
            ..sample
        });

        in_batches(before_zero, |batch| self.output(batch, 0));
    }

    /// Tells the user that the hardware took `samples` samples which the driver could not read.
    #[inline]
    pub fn report_lost(&self, samples: u64) {
        self.added().report_lost(samples);
    }

    #[inline(always)]
    fn output(&self, batch: &[BufferedSample], now: u64) {
        // SAFETY: By the type invariants. Batches come from `in_batches`.
        unsafe { output(self.as_raw(), batch, now, &self.private().poll.task) }
    }
}

/// Some of a CPU's events, which all get the same samples.
///
/// Events can have different clocks. So here [`BufferedSample::time`] is an age: the nanoseconds
/// from the sample to the making of this value.
///
/// # Examples
///
/// ```
/// use kernel::perf::{buffered::{Audience, BufferedSample, Mode}, Driver, PmuCpu};
///
/// /// Tells the events on the first two counters what ran a microsecond ago.
/// fn tell<T: Driver>(cpu: &PmuCpu<T>, ip: u64) {
///     let sample = BufferedSample { ip, time: 1000, mode: Mode::User };
///
///     Audience::new(cpu, 0b11).submit([sample].into_iter());
/// }
/// ```
pub struct Audience<'a, T: Driver> {
    cpu: &'a PmuCpu<T>,
    counters: u8,
    /// For each counter, the clock of its event.
    now: [u64; super::MAX_COUNTERS],
}

impl<'a, T: Driver> Audience<'a, T> {
    /// Gathers the events on `counters`, which has a bit for each.
    #[inline(always)]
    pub fn new(cpu: &'a PmuCpu<T>, counters: u8) -> Self {
        let now = [0; super::MAX_COUNTERS];
        let mut this = Self { cpu, counters, now };

        Self::for_each(cpu, counters, |counter, event| {
            this.now[counter] = event.clock()
        });
        this
    }

    #[inline(always)]
    fn for_each(cpu: &PmuCpu<T>, mut counters: u8, mut f: impl FnMut(usize, &Event<T>)) {
        while counters != 0 {
            let counter = counters.trailing_zeros() as usize;

            if let Some(event) = cpu.event(counter) {
                f(counter, event);
            }
            counters &= counters - 1;
        }
    }

    /// Like [`Event::submit_buffered`], for each of the events.
    #[inline(always)]
    pub fn submit(&self, samples: impl Iterator<Item = BufferedSample>) {
        in_batches(samples, |batch| {
            Self::for_each(self.cpu, self.counters, |counter, event| {
                event.output(batch, self.now[counter])
            })
        });
    }

    /// Like [`Event::report_lost`], for each of the events.
    #[inline(always)]
    pub fn report_lost(&self, samples: u64) {
        if samples > 0 {
            Self::for_each(self.cpu, self.counters, |_, event| {
                event.report_lost(samples)
            });
        }
    }
}

/// Writes samples whose times count back from `now`. `task` stands in for a current task that has
/// lost its numbers.
///
/// # Safety
///
/// `event` is added on this CPU, interrupts are off, and there are at most [`BATCH`] samples.
unsafe fn output(
    event: *mut bindings::perf_event,
    mut samples: &[BufferedSample],
    now: u64,
    task: &[Local<u32>; 2],
) {
    let mut data = MaybeUninit::<bindings::perf_sample_data>::uninit();
    // Reporting a loss fills this in for the parent of an inherited event, so it cannot be `data`.
    let mut scratch = MaybeUninit::<bindings::perf_sample_data>::uninit();
    let mut handle = MaybeUninit::<bindings::perf_output_handle>::uninit();
    let (data, scratch, handle) = (data.as_mut_ptr(), scratch.as_mut_ptr(), handle.as_mut_ptr());

    // SAFETY: The event is valid by the safety requirements. The core reads only the parts of
    // `data` that the event asks for. With no more than `FIELDS`, those are the three that are
    // written here and the identifiers, which it fills in without looking at registers.
    unsafe {
        let attr = &raw const (*event).attr;

        if (*attr).sample_type & !FIELDS != 0 {
            return;
        }

        (*data).sample_flags = (SampleField::Ip | SampleField::Time | SampleField::Period).into();
        (*data).period = (*event).hw.__bindgen_anon_2.__bindgen_anon_1.last_period;
        (*data).dyn_size = 0;
        (*data).tid_entry.tid = 0;
        bindings::perf_prepare_sample(data, event, ptr::null_mut());
        if (*data).tid_entry.tid == u32::MAX {
            [(*data).tid_entry.pid, (*data).tid_entry.tid] = task.each_ref().map(Local::get);
        }

        let size = (size_of::<bindings::perf_event_header>() as u16)
            .wrapping_add((*event).header_size)
            .wrapping_add((*event).id_header_size);
        let mut header = bindings::perf_event_header {
            type_: bindings::perf_event_type_PERF_RECORD_SAMPLE,
            misc: 0,
            size,
        };

        // Within one reservation records run forwards, even in a ring buffer that does not.
        let most = match bindings::perf_event_attr::write_backward_raw(attr) {
            0 => BATCH,
            _ => 1,
        };

        while let [_, others @ ..] = samples {
            let (run, rest) = samples.split_at(samples.len().min(most));
            let room = u32::from(size).wrapping_mul(run.len() as u32);

            if bindings::perf_output_begin(handle, scratch, event, room) != 0 {
                // The core has counted one sample as lost.
                samples = others;
                continue;
            }
            for sample in run {
                (*data).ip = sample.ip;
                (*data).time = now.wrapping_sub(sample.time);
                header.misc = sample.mode as u16;
                bindings::perf_output_sample(handle, &mut header, data, event);
            }
            bindings::perf_output_end(handle);
            samples = rest;
        }
    }
}
