// SPDX-License-Identifier: GPL-2.0

//! Samples that hardware took earlier and kept in a buffer.
//!
//! No interrupt delivered them, so there is no [`Frame`](super::Frame): each [`BufferedSample`]
//! brings its own address, mode and time. They go straight to the ring buffer, past throttling and
//! BPF programs. A driver sets [`Driver::POLL_INTERVAL`] and submits them from [`Driver::read`].

use super::{
    Attr,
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
const BATCH: usize = 48;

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
#[repr(u8)]
pub enum Mode {
    /// This kernel.
    Kernel = bindings::PERF_RECORD_MISC_KERNEL as u8,
    /// One of its processes.
    User = bindings::PERF_RECORD_MISC_USER as u8,
    /// The kernel of a virtual machine.
    GuestKernel = bindings::PERF_RECORD_MISC_GUEST_KERNEL as u8,
    /// A process of a virtual machine.
    GuestUser = bindings::PERF_RECORD_MISC_GUEST_USER as u8,
}

/// How an event takes buffered samples, as settled when it is opened.
///
/// # Invariants
///
/// If the event records more than [`FIELDS`], every mode is excluded.
pub(super) struct Intake {
    /// A bit, by its number, for each [`Mode`] that is excluded, and [`Self::BACKWARD`].
    restrictions: u8,
}

impl Intake {
    /// Within one reservation records run forwards, even in a ring buffer that does not.
    const BACKWARD: u8 = 1 << 7;

    pub(super) fn new(attr: &bindings::perf_event_attr) -> Self {
        let exclude = Attr::from_raw(attr).exclude;
        let unsuited = attr.sample_type & !FIELDS != 0;
        let bit = |mode, excluded| u8::from(excluded || unsuited) << mode as u8;

        // INVARIANT: Each mode has its bit if the event is unsuited.
        Self {
            restrictions: bit(Mode::Kernel, exclude.kernel || exclude.host)
                | bit(Mode::User, exclude.user || exclude.host)
                | bit(Mode::GuestKernel, exclude.kernel || exclude.guest)
                | bit(Mode::GuestUser, exclude.user || exclude.guest)
                | (Self::BACKWARD * u8::from(attr.write_backward() != 0)),
        }
    }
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
        // One bound for the loop lets the compiler drop the iterator's own.
        let most = samples.size_hint().1.map_or(BATCH, |most| most.min(BATCH));
        let mut len = 0;

        while len < most {
            let Some(sample) = samples.next() else { break };

            batch[len].write(sample);
            len += 1;
        }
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
    /// Delivers samples in order, but for those in a mode that the user has excluded. The core
    /// counts those that do not fit the ring buffer as lost.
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
        let private = self.private();

        if private.intake.restrictions != 0 {
            return self.output_with_care(batch, now, BATCH);
        }
        // SAFETY: By the invariants of `Event` and `Intake`. Batches come from `in_batches`.
        if !unsafe { output(self.as_raw(), batch, now, &private.poll.task) } {
            self.output_with_care(batch.get(1..).unwrap_or_default(), now, 1);
        }
    }

    /// Heeds the restrictions, and reserves room for up to `most` samples at once.
    #[cold]
    #[inline(never)]
    fn output_with_care(&self, batch: &[BufferedSample], now: u64, most: usize) {
        let (restrictions, task) = (
            self.private().intake.restrictions,
            &self.private().poll.task,
        );
        let most = match restrictions & Intake::BACKWARD {
            0 => most,
            _ => 1,
        };
        let runs = batch.split(|sample| restrictions >> sample.mode as u8 & 1 != 0);

        for run in runs.flat_map(|run| run.chunks(most)) {
            // SAFETY: As in `Self::output`. These samples are of a mode that is not excluded.
            let write = |samples| unsafe { output(self.as_raw(), samples, now, task) };

            if !write(run) {
                run.chunks(1).skip(1).for_each(|one| _ = write(one));
            }
        }
    }
}

/// Some of a CPU's events, which all get the same samples.
///
/// Events can have different clocks. So here [`BufferedSample::time`] is an age: the nanoseconds
/// from the sample to the making of this value.
///
/// # Invariants
///
/// `now` is initialised up to the highest bit of `counters`.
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
    now: [MaybeUninit<u64>; super::MAX_COUNTERS],
}

impl<'a, T: Driver> Audience<'a, T> {
    /// Gathers the events on `counters`, which has a bit for each.
    #[inline(always)]
    pub fn new(cpu: &'a PmuCpu<T>, counters: u8) -> Self {
        let mut now = [MaybeUninit::uninit(); super::MAX_COUNTERS];

        for (counter, now) in now.iter_mut().enumerate() {
            if counters >> counter == 0 {
                break;
            }
            now.write(cpu.event(counter).map_or(0, Event::clock));
        }
        // INVARIANT: The loop has stopped only after the highest bit.
        Self { cpu, counters, now }
    }

    /// Calls `f` with each event and its clock.
    #[inline(always)]
    fn for_each(&self, mut f: impl FnMut(&Event<T>, u64)) {
        let mut counters = self.counters;

        while counters != 0 {
            let counter = counters.trailing_zeros() as usize;

            if let Some(event) = self.cpu.event(counter) {
                // SAFETY: By the type invariants, since the counter has its bit.
                f(event, unsafe { self.now[counter].assume_init() });
            }
            counters &= counters - 1;
        }
    }

    /// Like [`Event::submit_buffered`], for each of the events.
    #[inline(always)]
    pub fn submit(&self, samples: impl Iterator<Item = BufferedSample>) {
        in_batches(samples, |batch| {
            self.for_each(|event, now| event.output(batch, now))
        });
    }

    /// Like [`Event::report_lost`], for each of the events.
    #[inline(always)]
    pub fn report_lost(&self, samples: u64) {
        if samples > 0 {
            self.for_each(|event, _| event.report_lost(samples));
        }
    }
}

/// Writes samples whose times count back from `now`. `task` stands in for a current task that has
/// lost its numbers.
///
/// Unless they all fit, it writes none and returns false. The core has then counted one as lost.
///
/// # Safety
///
/// `event` is added on this CPU, interrupts are off, and there are at most [`BATCH`] samples. The
/// event records no more than [`FIELDS`].
unsafe fn output(
    event: *mut bindings::perf_event,
    samples: &[BufferedSample],
    now: u64,
    task: &[Local<u32>; 2],
) -> bool {
    let mut data = MaybeUninit::<bindings::perf_sample_data>::uninit();
    // Reporting a loss fills this in for the parent of an inherited event, so it cannot be `data`.
    let mut scratch = MaybeUninit::<bindings::perf_sample_data>::uninit();
    let mut handle = MaybeUninit::<bindings::perf_output_handle>::uninit();
    let (data, scratch, handle) = (data.as_mut_ptr(), scratch.as_mut_ptr(), handle.as_mut_ptr());

    // SAFETY: The event is valid by the safety requirements. The core reads only the parts of
    // `data` that the event asks for. With no more than `FIELDS`, those are the three that are
    // written here and the identifiers, which it fills in without looking at registers.
    unsafe {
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
        let room = u32::from(size).wrapping_mul(samples.len() as u32);

        if bindings::perf_output_begin(handle, scratch, event, room) != 0 {
            return false;
        }
        for sample in samples {
            (*data).ip = sample.ip;
            (*data).time = now.wrapping_sub(sample.time);
            header.misc = sample.mode as u16;
            bindings::perf_output_sample(handle, &mut header, data, event);
        }
        bindings::perf_output_end(handle);
    }
    true
}
