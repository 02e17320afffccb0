// SPDX-License-Identifier: GPL-2.0

//! Performance monitoring unit (PMU) drivers.
//!
//! A driver implements [`Driver`], wraps itself in a [`Pmu`] and offers that to users through a
//! [`Registration`], or through a [`Handover`] from a C driver. When its hardware has something to
//! report, it finds the [`Event`] through [`Pmu::this_cpu`], and adds to its count or delivers a
//! [`Sample`].
//!
//! `Documentation/rust/perf/writing-a-driver.rst` walks through two complete drivers.
//!
//! # Re-entrancy
//!
//! Delivering a sample may call [`Driver::stop`] and then [`Driver::start`] before it returns, and
//! an NMI may land inside any callback. So a driver only ever gets shared references, and keeps
//! what changes in [`Local`] cells.
//!
//! # Where samples come from
//!
//! From an interrupt handler, [`Driver::watch`] or the timer of [`Driver::POLL_INTERVAL`], every
//! sample is taken. From within a call that the core makes, one that cannot be is reported as lost:
//!
//! - From [`Driver::read`], if its call chain could overwrite that of a sample being written.
//! - From the other callbacks, which run under the scheduler's locks, unless the event needs
//!   nothing but its ring buffer: no call chain, registers, stack or counts, no BPF program, no
//!   signal and no limit. Those that are taken there do not count towards throttling.
//! - From a callback that the driver's own sample led to, if that came from a callback too.
//!
//! # Duties of a driver
//!
//! Types and checks enforce the rest. These are left to the driver, as they are in
//! [`irq::Handler`](crate::irq::Handler) and
//! [`HrTimerCallback`](crate::time::hrtimer::HrTimerCallback):
//!
//! - Do not sleep, allocate or drop a registration while interrupts are off. The kernel has no type
//!   for that, and relies on `CONFIG_DEBUG_ATOMIC_SLEEP` to find it.
//! - Take no lock in what an NMI can run. Lockdep finds that.
//! - Do not panic or loop without a bound. With overflow checks, plain arithmetic on what hardware
//!   wrote can panic.
//! - Do not leak a registration in a module that can be unloaded, as for every other kind.
//! - Do not re-arm hardware whose event the core has stopped or restarted. That costs a wrong
//!   sample and no more: [`PmuCpu::event`] never gives an event that is gone.
//! - Put nothing in a sample that its user may not see; see [`NewEvent::may_profile_kernel`].
//!
//! # Deprecated items
//!
//! They say so in their documentation, and keep working. They lack the attribute, which would break
//! their users' builds under `CONFIG_WERROR`.
//!
//! C header: [`include/linux/perf_event.h`](srctree/include/linux/perf_event.h)

mod attr;
mod branch;
pub mod buffered;
mod callbacks;
mod counters;
mod delivery;
mod event;
#[cfg(CONFIG_X86_64)]
mod exact;
mod frame;
mod group;
mod handover;
mod local;
pub mod mem;
mod nesting;
#[cfg(CONFIG_X86_64)]
pub mod nmi;
mod open;
mod period;
mod pmu;
mod pmu_cpu;
mod poll;
mod private;
mod raw;
mod registration;
mod sample;
mod service;
mod suspend;
mod sysfs;
mod this_cpu;

pub use self::{
    attr::{
        Attr,
        Config,
        ConfigField,
        Exclude,
        SampleField,
        SampleFields, //
    },
    branch::{
        Branch,
        BranchFilter,
        BranchFilters,
        BranchKind,
        BranchStack, //
    },
    counters::MAX_COUNTERS,
    delivery::Delivery,
    event::Event,
    frame::Frame,
    handover::Handover,
    local::{
        Local,
        NmiSafe,
        Word, //
    },
    open::NewEvent,
    period::{
        Interval,
        PeriodLimits, //
    },
    pmu::{
        Context,
        Driver,
        Pmu,
        Scope, //
    },
    pmu_cpu::{
        Cpu,
        PmuCpu, //
    },
    raw::RawData,
    registration::Registration,
    sample::{
        Sample,
        SampleSpace, //
    },
    sysfs::Sysfs, //
};
