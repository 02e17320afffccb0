// SPDX-License-Identifier: GPL-2.0

//! Events: who may open them, when the hardware runs, and how records become samples.
//!
//! Each write to LDBAR and each firmware call is one that the C driver makes, in its order.

use crate::{
    engine,
    hardware::{
        Claim,
        Machine,
        Thread, //
    },
    reader::{
        Reader,
        Run, //
    },
    record::{
        Buffer,
        Isa,
        Record, //
    }, //
};
use kernel::{
    perf::{
        buffered::{
            Audience,
            BufferedSample, //
        },
        Context,
        Driver,
        Event,
        Exclude,
        Local,
        NewEvent, //
    },
    prelude::*,
    time::Delta, //
};

pub(crate) struct TraceImc {
    machine: Machine,
}

kernel::nmi_safe! {
    /// Follows one CPU's buffer, for all of its events.
    #[derive(Default)]
    pub(crate) struct Tap {
        reader: Reader,
        /// A bit for each counter whose event is running.
        listeners: Local<u64>,
        /// The reader is in use. An NMI gets here through another PMU in the same group.
        busy: Local<bool>,
    }
}

fn bit_of(event: &Event<TraceImc>) -> u64 {
    1u64.wrapping_shl(event.counter() as u32)
}

impl TraceImc {
    pub(crate) fn new(machine: Machine) -> Self {
        Self { machine }
    }

    /// A record does not tell the idle task from others, nor the hypervisor from the kernel. On
    /// POWER9 it does not tell a guest from the host.
    fn can_filter(&self, exclude: &Exclude) -> bool {
        let only_hypervisor = exclude.user && exclude.kernel;
        let tells_guests = matches!(self.machine.isa, Isa::V31);

        !exclude.idle && !only_hypervisor && (tells_guests || !(exclude.host || exclude.guest))
    }

    /// Calls `f`, unless this call has interrupted another.
    fn exclusively(&self, event: &Event<Self>, tap: &Tap, f: impl FnOnce(Thread<'_>)) {
        if let Some(thread) = self.machine.thread(event) {
            if !tap.busy.replace(true) {
                f(thread);
                tap.busy.set(false);
            }
        }
    }

    /// Gives the new records to every running event of the CPU that `event` is on.
    fn drain(&self, event: &Event<Self>, tap: &Tap) {
        self.exclusively(event, tap, |thread| self.deliver(event, tap, thread));
    }

    fn deliver(&self, event: &Event<Self>, tap: &Tap, thread: Thread<'_>) {
        // Read before the events' clocks, so that no sample seems older than it is.
        let now = thread.timebase();
        let audience = Audience::new(event.cpu(), tap.listeners.get());
        let (isa, tick) = (self.machine.isa, self.machine.tick);
        let sample = |(record, age): (Record, u64)| BufferedSample {
            ip: record.ip,
            age: tick.nanoseconds(age),
            mode: record.mode(isa),
        };
        let lost = tap.reader.read(
            thread,
            now,
            |run: &mut Run<_>| audience.submit(run.map(sample)),
            |record, age| {
                let is_guests = record.is_guests(isa);

                audience.submit(is_guests.then(|| sample((record, age))).into_iter());
                is_guests
            },
        );

        audience.report_lost(lost);
    }

    /// Leaves nothing unread. A thread goes on writing without events, while its engine runs.
    fn catch_up(&self, event: &Event<Self>, tap: &Tap) {
        match tap.listeners.get() {
            0 => self.exclusively(event, tap, |thread| tap.reader.skip(thread)),
            _ => self.drain(event, tap),
        }
    }
}

#[vtable]
impl Driver for TraceImc {
    type EventData = Claim;
    type CpuData = Tap;

    /// Each adds its samples to the time that a drain keeps interrupts off.
    const COUNTERS: usize = 8;
    const CONTEXT: Context = Context::Software;

    /// A third of the time that the firmware's buffer lasts at its sampling interval.
    const POLL_INTERVAL: Option<Delta> = Some(Delta::from_millis(10));

    fn event_init(&self, event: &mut NewEvent<'_, Self>) -> Result<Claim> {
        if event.parent().is_none() && !event.may_monitor_all() {
            return Err(EACCES);
        }
        // The hardware cannot count. This is the error that the C driver gives.
        if event.attr().period == 0 {
            return Err(ENOENT);
        }

        if !event.suits_buffered_samples() || !self.can_filter(&event.attr().exclude) {
            return Err(EINVAL);
        }
        Claim::new(&self.machine)
    }

    fn add(&self, event: &Event<Self>, tap: &Tap) -> Result {
        let thread = self.machine.thread(event).ok_or(ENODEV)?;

        // The write may send the hardware back to the first slot, and so over unread records.
        self.catch_up(event, tap);
        thread.aim();
        tap.reader.expect_rewind();
        self.machine.with_engine(thread, engine::join)
    }

    fn prepare_del(&self, event: &Event<Self>, _: &Tap) {
        if let Some(thread) = self.machine.thread(event) {
            self.machine.with_engine(thread, engine::leave);
        }
    }

    fn start(&self, event: &Event<Self>, tap: &Tap) {
        if tap.listeners.get() & bit_of(event) == 0 {
            self.catch_up(event, tap);
            tap.listeners.set(tap.listeners.get() | bit_of(event));
        }
    }

    fn stop(&self, event: &Event<Self>, tap: &Tap) {
        let bit = bit_of(event);

        if tap.listeners.get() & bit != 0 {
            self.drain(event, tap);
            tap.listeners.set(tap.listeners.get() & !bit);
        }
    }

    fn read(&self, event: &Event<Self>, tap: &Tap) {
        if tap.listeners.get() & bit_of(event) != 0 {
            self.drain(event, tap);
        }
    }
}
