// SPDX-License-Identifier: GPL-2.0

//! Performance monitoring unit (PMU) drivers.
//!
//! A driver implements [`Driver`], wraps itself in a [`Pmu`] and offers that to users through a
//! [`Registration`]. When its hardware has something to report, it finds the [`Event`] through
//! [`Pmu::this_cpu`], fills in a [`Sample`] and submits it.
//!
//! `Documentation/rust/perf/writing-a-driver.rst` walks through a complete driver.
//!
//! # Re-entrancy
//!
//! Submitting a sample may call [`Driver::stop`] and then [`Driver::start`] before it returns, and
//! an NMI may land inside any callback. So a driver only ever gets shared references, and keeps
//! what changes in [`Local`] cells.
//!
//! C header: [`include/linux/perf_event.h`](srctree/include/linux/perf_event.h)

mod attr;
pub mod buffered;
mod callbacks;
mod cpu;
mod event;
mod frame;
mod local;
pub mod mem;
#[cfg(CONFIG_X86_64)]
pub mod nmi;
mod open;
mod period;
mod pmu;
mod raw;
mod registration;
mod sample;
mod sysfs;

pub use self::{
    attr::{
        Attr,
        Config,
        ConfigField,
        Exclude,
        SampleField,
        SampleFields, //
    },
    cpu::{
        Cpu,
        MAX_COUNTERS, //
    },
    event::Event,
    frame::Frame,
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
        Pmu, //
    },
    raw::RawData,
    registration::Registration,
    sample::{
        Sample,
        SampleSpace, //
    },
    sysfs::Sysfs, //
};
