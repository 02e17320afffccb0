// SPDX-License-Identifier: GPL-2.0

//! The trait that PMU drivers implement.

use super::{
    cpu::Cpus,
    Cpu,
    Event,
    NewEvent,
    NmiSafe, //
};
use crate::{
    interrupt::LocalInterruptDisabled,
    prelude::*,
    sync::Arc,
    time::Delta, //
};

/// How the core schedules and groups a PMU's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Context {
    /// Events compete for counters. A group holds no events of another hardware PMU, and no more
    /// of this one's than it has counters.
    Hardware,
    /// Events may join any group.
    Software,
}

/// A PMU driver.
///
/// [`add`](Self::add), [`del`](Self::del), [`start`](Self::start), [`stop`](Self::stop) and
/// [`read`](Self::read) run on the event's CPU with interrupts off, the last three also in NMI
/// context. They must not sleep, allocate or panic.
#[vtable]
pub trait Driver: Send + Sync + Sized + 'static {
    /// What the driver works out when an event is opened. Dropped, in process context, with the
    /// event.
    type EventData: Send + Sync;

    /// The driver's state on each CPU.
    type CpuData: Default + NmiSafe + Send;

    /// How many events a CPU can run at once, up to [`MAX_COUNTERS`](super::MAX_COUNTERS).
    const COUNTERS: usize = 1;

    /// How the core treats the events.
    const CONTEXT: Context = Context::Hardware;

    /// For hardware that [buffers](super::buffered) samples and raises no interrupt: how often to
    /// [`read`](Self::read) each added event. It is then also read before its CPU switches tasks.
    const POLL_INTERVAL: Option<Delta> = None;

    /// Accepts or refuses an event. May sleep.
    ///
    /// Runs for each `perf_event_open(2)` on this PMU, and again for the copy that a new task
    /// inherits. In that case an error fails the fork, and the current task's privilege says
    /// nothing about the user's; see [`NewEvent::parent`].
    fn event_init(&self, event: &mut NewEvent<'_, Self>) -> Result<Self::EventData>;

    /// Prepares for an event that has just been given a counter on this CPU. It stays stopped.
    fn add(&self, _event: &Event<Self>, _cpu: &Self::CpuData) -> Result {
        Ok(())
    }

    /// Undoes [`add`](Self::add). The event has been stopped.
    fn del(&self, _event: &Event<Self>, _cpu: &Self::CpuData) {}

    /// Starts counting. May be called for an event that is already running.
    fn start(&self, event: &Event<Self>, cpu: &Self::CpuData);

    /// Stops counting and brings the count up to date. May be called for an event that is already
    /// stopped, and from within [`Sample::submit`](super::Sample::submit).
    fn stop(&self, event: &Event<Self>, cpu: &Self::CpuData);

    /// Brings the count of an added event up to date.
    fn read(&self, _event: &Event<Self>, _cpu: &Self::CpuData) {}

    /// Accepts or refuses a new fixed period for an open event. Runs on any CPU, and may sleep.
    fn check_period(&self, _event: &Self::EventData, _period: u64) -> Result {
        Ok(())
    }
}

/// A driver together with its state on every CPU.
///
/// It is separate from the [`Registration`](super::Registration) so that an interrupt handler can
/// be in place before the first event is opened, and stay until after the last is gone.
pub struct Pmu<T: Driver> {
    driver: T,
    cpus: Cpus<T>,
}

impl<T: Driver> Pmu<T> {
    /// Allocates the per-CPU state for `driver`.
    pub fn new(driver: T) -> Result<Arc<Self>> {
        const_assert!(T::COUNTERS <= super::MAX_COUNTERS);

        let cpus = Cpus::new()?;
        Ok(Arc::new(Self { driver, cpus }, GFP_KERNEL)?)
    }

    /// Returns the driver.
    #[inline]
    pub fn driver(&self) -> &T {
        &self.driver
    }

    /// Returns the state and the events of the current CPU.
    #[inline]
    pub fn this_cpu<'a>(&'a self, irqs_off: &'a LocalInterruptDisabled) -> &'a Cpu<T> {
        self.cpus.this(irqs_off)
    }
}
