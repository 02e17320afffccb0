// SPDX-License-Identifier: GPL-2.0

//! Events: who may open them, when the hardware runs, and how records become samples.

use crate::{
    hardware::{
        timebase,
        Claim,
        Machine,
        Thread, //
    },
    reader::Reader, //
};
use kernel::{
    perf::{
        buffered::Sample,
        Context,
        Driver,
        Event,
        Exclude,
        Local,
        NewEvent,
        MAX_COUNTERS, //
    },
    prelude::*,
    time::Delta, //
};

pub(crate) struct TraceImc {
    machine: Machine,
}

kernel::nmi_safe! {
    /// What an event needs while it is on a CPU.
    #[derive(Default)]
    struct Tap {
        reader: Reader,
        running: Local<bool>,
        /// The reader is in use. An NMI gets here through another PMU in the same group.
        busy: Local<bool>,
    }
}

kernel::nmi_safe! {
    #[derive(Default)]
    pub(crate) struct Cpu {
        taps: [Tap; MAX_COUNTERS],
        events: Local<u32>,
    }
}

impl Cpu {
    /// Returns the event's tap, if it is in the given state.
    fn tap(&self, event: &Event<TraceImc>, running: bool) -> Option<&Tap> {
        (self.taps.get(event.counter())).filter(|tap| tap.running.get() == running)
    }
}

/// Counts a thread that uses its core's engine, and switches that on for the first.
fn join(users: &mut u32, switch: &dyn Fn(bool) -> Result) -> Result {
    if *users == 0 {
        switch(true)?;
    }
    *users = users.wrapping_add(1);
    Ok(())
}

/// Undoes [`join`]. A user cannot be kept from leaving, so a failure to switch off is ignored.
fn leave(users: &mut u32, switch: &dyn Fn(bool) -> Result) {
    *users = users.wrapping_sub(1);
    if *users == 0 {
        let _ = switch(false);
    }
}

impl TraceImc {
    pub(crate) fn new(machine: Machine) -> Self {
        Self { machine }
    }

    /// Calls `f` with the event's reader, unless this call has interrupted another.
    fn with_reader(&self, event: &Event<Self>, tap: &Tap, f: impl FnOnce(&Reader, Thread<'_>)) {
        if let Some(thread) = self.machine.thread(event) {
            if !tap.busy.replace(true) {
                f(&tap.reader, thread);
                tap.busy.set(false);
            }
        }
    }

    fn drain(&self, event: &Event<Self>, tap: &Tap) {
        self.with_reader(event, tap, |reader, thread| {
            let (machine, now) = (self.machine, timebase());

            let lost = reader.read(thread, now, |records| {
                // Read after the timebase, so that no sample seems older than it is.
                let clock = event.clock();
                let time =
                    |timebase| clock.wrapping_sub(machine.nanoseconds(now.wrapping_sub(timebase)));

                event.submit_buffered(records.map(|record| Sample {
                    ip: record.ip,
                    time: time(record.timebase),
                    mode: record.mode(machine.isa),
                }));
            });
            event.report_lost(lost);
        });
    }
}

#[vtable]
impl Driver for TraceImc {
    type EventData = Claim;
    type CpuData = Cpu;

    const COUNTERS: usize = MAX_COUNTERS;
    const CONTEXT: Context = Context::Software;

    /// The firmware's buffer of 4,096 records lasts this long at 400,000 records a second.
    const POLL_INTERVAL: Option<Delta> = Some(Delta::from_millis(10));

    fn event_init(&self, event: &mut NewEvent<'_, Self>) -> Result<Claim> {
        let attr = event.attr();

        if event.parent().is_none() && !event.may_monitor_all() {
            return Err(EACCES);
        }
        // The hardware cannot count. This is the error that the C driver gives.
        if attr.period == 0 {
            return Err(ENOENT);
        }
        if attr.exclude != Exclude::default() || !event.suits_buffered_samples() {
            return Err(EINVAL);
        }
        Claim::new()
    }

    fn add(&self, event: &Event<Self>, cpu: &Cpu) -> Result {
        let thread = self.machine.thread(event).ok_or(ENODEV)?;

        if cpu.events.get() == 0 {
            thread.set_tracing(true);
            (thread.with_core(join)).inspect_err(|_| thread.set_tracing(false))?;
        }
        cpu.events.set(cpu.events.get().wrapping_add(1));
        Ok(())
    }

    fn del(&self, event: &Event<Self>, cpu: &Cpu) {
        cpu.events.set(cpu.events.get().wrapping_sub(1));

        if let (0, Some(thread)) = (cpu.events.get(), self.machine.thread(event)) {
            thread.with_core(leave);
            thread.set_tracing(false);
        }
    }

    fn start(&self, event: &Event<Self>, cpu: &Cpu) {
        if let Some(tap) = cpu.tap(event, false) {
            self.with_reader(event, tap, |reader, thread| {
                reader.skip_to(thread, timebase())
            });
            tap.running.set(true);
        }
    }

    fn stop(&self, event: &Event<Self>, cpu: &Cpu) {
        if let Some(tap) = cpu.tap(event, true) {
            self.drain(event, tap);
            tap.running.set(false);
        }
    }

    fn read(&self, event: &Event<Self>, cpu: &Cpu) {
        if let Some(tap) = cpu.tap(event, true) {
            self.drain(event, tap);
        }
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kunit_tests(trace_imc_driver)]
mod tests {
    use super::*;
    use core::cell::Cell;

    #[test]
    fn the_threads_of_a_core_share_its_engine() {
        let (mut users, running) = (0, Cell::new(false));
        let switch = |on| (running.replace(on) != on).then_some(()).ok_or(EINVAL);

        assert_eq!(join(&mut users, &switch), Ok(()));
        assert_eq!(join(&mut users, &switch), Ok(()));
        leave(&mut users, &switch);
        assert!(running.get());
        leave(&mut users, &switch);
        assert!(!running.get());
    }
}
