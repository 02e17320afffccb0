// SPDX-License-Identifier: GPL-2.0

//! Starting, stopping and servicing a sampler.
//!
//! A sampler counts to its period, captures a sample, sets its valid bit and raises an NMI. Then it
//! pauses until its control register is written again. The NMI can take a while, so it may land
//! anywhere in [`Engine::stop`] or after it. Three rules deal with that:
//!
//! - While `stop` runs, the handler only notes a sample, and `stop` delivers it.
//! - `stop` delivers a sample that it finds ready, without waiting for the NMI.
//! - When that NMI may still come, the handler is owed one NMI that has no sample.
//!
//! `stop` is no interrupt, so `kernel::perf` reports its sample as lost if the event needs one.

use crate::{
    chip::Chip,
    filter::Dropped,
    open,
    state::State,
    unit::{
        Plan,
        Unit, //
    }, //
};
use core::marker::PhantomData;
use kernel::{
    interrupt::LocalInterruptDisabled,
    perf::{
        self,
        Event,
        Frame,
        NewEvent,
        PeriodLimits,
        Pmu,
        PmuCpu,
        Sample,
        SampleSpace, //
    },
    prelude::*, //
};

/// The driver of the sampler `U`.
pub(crate) struct Engine<U> {
    chip: Chip,
    limits: PeriodLimits,
    _unit: PhantomData<U>,
}

impl<U: Unit> Engine<U> {
    pub(crate) fn new(chip: Chip) -> Self {
        Self {
            chip,
            limits: U::limits(&chip),
            _unit: PhantomData,
        }
    }

    /// Deals with this sampler's share of an NMI. Returns whether it had a sample.
    #[inline(always)]
    pub(crate) fn poll(pmu: &Pmu<Self>, frame: &Frame, irqs_off: &LocalInterruptDisabled) -> bool {
        let cpu = pmu.this_cpu(irqs_off);

        cpu.data().running.get() && pmu.driver().poll_hardware(cpu, frame)
    }

    /// Returns whether an NMI that brought no sample is this sampler's.
    #[inline(always)]
    pub(crate) fn claim_late_nmi(pmu: &Pmu<Self>, irqs_off: &LocalInterruptDisabled) -> bool {
        pmu.this_cpu(irqs_off).data().claim_late_nmi()
    }

    #[inline(always)]
    fn poll_hardware(&self, cpu: &PmuCpu<Self>, frame: &Frame) -> bool {
        let state = cpu.data();
        let ctl = U::CTL.read();
        if ctl & U::VALID == 0 {
            return false;
        }
        if state.stopping.get() {
            return state.note(ctl);
        }

        if let Some(event) = cpu.event(0) {
            let _lap = state.stopwatch.start();

            state.rearm.set(true);
            self.take_sample(event, state, ctl, frame);
        }
        true
    }

    /// Counts and delivers the sample that `ctl` announces.
    #[inline(always)]
    fn take_sample(&self, event: &Event<Self>, state: &State, ctl: u64, frame: &Frame) {
        let plan = event.data();

        event.add_count(U::counted(&self.chip, ctl));
        let next = event.next_interval(&self.limits);

        if let Some(period) = next.ended {
            let mut space = SampleSpace::default();
            let sample = Sample::new(&mut space, event, period, frame);

            // The result would not tell of a restart. `rearm` does, and of a stop too.
            let _ = U::capture(&self.chip, &plan.capture, ctl, sample)
                .unwrap_or_else(|Dropped| event.discard_sample());
        }

        if state.rearm.replace(false) {
            if self.chip.caps.disable_bit() {
                U::CTL2.write(U::DISABLE);
            }
            self.enable(plan.ctl | U::interval(&self.chip, next.length, ctl));
            self.release(plan);
        }
        event.update_user_page();
    }

    /// The first half of arming. It also clears the valid bit.
    #[inline(always)]
    fn enable(&self, ctl: u64) {
        if U::needs_enable_edge(&self.chip) {
            U::CTL.write(ctl);
        }
        U::CTL.write(ctl | U::ENABLE);
    }

    /// The second half of arming: sets the filters and clears the disable bit.
    #[inline(always)]
    fn release(&self, plan: &Plan<U::Capture>) {
        if self.chip.caps.disable_bit() || plan.ctl2 != 0 {
            U::CTL2.write(plan.ctl2);
        }
    }

    /// Turns off hardware that has no disable bit, and whose control register holds `ctl`.
    fn clear_enable(&self, ctl: u64) {
        let ctl = ctl & !U::CLEAR_TO_STOP;

        if self.chip.stops_in_two_steps {
            U::CTL.write(ctl);
        }
        U::CTL.write(ctl & !U::ENABLE);
    }

    /// Turns the hardware off and returns its last control value. Calls `nmi_possible` before any
    /// write that could wipe a valid bit whose NMI has yet to come.
    fn halt(&self, nmi_possible: impl FnOnce()) -> u64 {
        if self.chip.caps.disable_bit() {
            U::CTL2.write(U::DISABLE);

            let ctl = U::CTL.read();
            if ctl & U::VALID != 0 {
                nmi_possible();
                U::CTL.write(ctl & !U::VALID);
            }
            ctl
        } else {
            // A sample that completes between this read and the write leaves no trace but its NMI.
            let ctl = U::CTL.read();

            nmi_possible();
            self.clear_enable(ctl);
            ctl
        }
    }

    /// Stops running hardware outside the handler, and accounts for what it had done.
    fn wind_down(&self, event: &Event<Self>, state: &State) {
        let last = self.halt(|| state.expect_late_nmi());

        state.running.set(false);
        state.book_late_nmi(last & U::VALID != 0);
        // The note is second best: it may date from after the period was cleared.
        let noted = state.noted.replace(0);
        let ctl = if noted == 0 || last & U::VALID != 0 {
            last
        } else {
            noted
        };

        if ctl & U::VALID != 0 {
            Frame::here(|frame| self.take_sample(event, state, ctl, frame));
        } else {
            event.add_count(U::counted(&self.chip, ctl));
        }
    }
}

#[vtable]
impl<U: Unit> perf::Driver for Engine<U> {
    type EventData = Plan<U::Capture>;
    type CpuData = State;

    const RESTART_AFTER_SUSPEND: bool = true;

    fn event_init(&self, event: &mut NewEvent<'_, Self>) -> Result<Self::EventData> {
        let attr = event.attr();
        let plan = match event.parent() {
            // It was checked when it was opened, with the privilege of whoever opened it.
            Some(plan) => *plan,
            None => {
                open::check::<U>(&self.chip, &attr)?;
                U::plan(&self.chip, &attr, event.may_profile_kernel())?
            }
        };

        event.set_period(open::first_period::<U>(&self.chip, &attr)?)?;
        Ok(plan)
    }

    fn start(&self, event: &Event<Self>, state: &State) {
        if state.running.get() || state.stopping.get() {
            return;
        }

        let plan = event.data();
        let length = event.next_interval(&self.limits).length;
        let ctl = plan.ctl | U::interval(&self.chip, length, 0);

        // `running` is set once an old valid bit is gone, and before a new one can appear.
        if self.chip.caps.disable_bit() {
            self.enable(ctl);
            state.running.set(true);
        } else {
            self.clear_enable(0);
            state.running.set(true);
            self.enable(ctl);
        }
        self.release(plan);
    }

    fn stop(&self, event: &Event<Self>, state: &State) {
        if state.stopping.replace(true) {
            return;
        }

        if state.rearm.replace(false) {
            // The handler is below us on the stack: it has counted this sample and had its NMI.
            self.halt(|| ());
            state.running.set(false);
        } else if state.running.get() {
            self.wind_down(event, state);
        }
        state.stopping.set(false);
    }

    fn check_period(&self, _plan: &Self::EventData, period: u64) -> Result {
        open::check_new_period::<U>(&self.chip, period)
    }
}
