// SPDX-License-Identifier: GPL-2.0

//! Samples that hardware took earlier and kept in a buffer.
//!
//! No interrupt delivered them, so there is no [`Frame`](super::Frame): each [`Sample`] brings its
//! own address, mode and time. They go straight to the ring buffer, past throttling and BPF
//! programs. A driver sets [`Driver::POLL_INTERVAL`] and submits them from [`Driver::read`].

pub(super) mod poll;

use super::{
    event::Added,
    Driver,
    Event,
    NewEvent,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The instruction address.
    pub ip: u64,
    /// When it was taken, by [`Event::clock`].
    pub time: u64,
    /// The privilege of the code at `ip`.
    pub mode: Mode,
}

impl<T: Driver> NewEvent<'_, T> {
    /// Returns whether buffered samples have all that the user wants recorded. If not,
    /// [`Event::submit_buffered`] delivers nothing.
    pub fn suits_buffered_samples(&self) -> bool {
        u64::from(self.attr().fields) & !FIELDS == 0
    }
}

impl<T: Driver> Event<T> {
    /// Delivers samples in order. The core counts those that do not fit the ring buffer as lost.
    #[inline]
    pub fn submit_buffered(&self, mut samples: impl Iterator<Item = Sample>) {
        let mut batch = [const { MaybeUninit::uninit() }; BATCH];

        loop {
            let mut len = 0;

            while len < BATCH {
                let Some(sample) = samples.next() else { break };

                batch[len].write(sample);
                len += 1;
            }

            // SAFETY: The first `len` samples have just been written. The rest holds by the type
            // invariants.
            unsafe { output(self.as_raw(), from_raw_parts(batch.as_ptr().cast(), len)) };
            if len < BATCH {
                return;
            }
        }
    }

    /// Tells the user that the hardware took `samples` samples which the driver could not read.
    #[inline]
    pub fn report_lost(&self, samples: u64) {
        if samples > 0 {
            self.added().log_lost(samples);
        }
    }
}

impl Added {
    #[inline(never)] // Modules cannot link to the C function.
    fn log_lost(&self, samples: u64) {
        // SAFETY: By the type invariants.
        unsafe { bindings::perf_log_lost_samples(self.as_raw(), samples) }
    }
}

/// # Safety
///
/// `event` is added on this CPU, interrupts are off, and there are at most [`BATCH`] samples.
#[inline(never)] // Modules cannot link to the C functions.
unsafe fn output(event: *mut bindings::perf_event, mut samples: &[Sample]) {
    let mut data = MaybeUninit::<bindings::perf_sample_data>::uninit();
    let mut handle = MaybeUninit::<bindings::perf_output_handle>::uninit();
    let (data, handle) = (data.as_mut_ptr(), handle.as_mut_ptr());

    // SAFETY: The event is valid by the safety requirements. The core reads only the parts of
    // `data` that the event asks for. With no more than `FIELDS`, those are the three that are
    // written here and the identifiers, which it fills in without looking at registers.
    unsafe {
        let attr = &raw const (*event).attr;

        if samples.is_empty() || (*attr).sample_type & !FIELDS != 0 {
            return;
        }

        (*data).sample_flags = (SampleField::Ip | SampleField::Time | SampleField::Period).into();
        (*data).period = (*event).hw.__bindgen_anon_2.__bindgen_anon_1.last_period;
        (*data).dyn_size = 0;
        bindings::perf_prepare_sample(data, event, ptr::null_mut());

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

            if bindings::perf_output_begin(handle, data, event, room) != 0 {
                // The core has counted one sample as lost.
                samples = others;
                continue;
            }
            for sample in run {
                (*data).ip = sample.ip;
                (*data).time = sample.time;
                header.misc = sample.mode as u16;
                bindings::perf_output_sample(handle, &mut header, data, event);
            }
            bindings::perf_output_end(handle);
            samples = rest;
        }
    }
}
