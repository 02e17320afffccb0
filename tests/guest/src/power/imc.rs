// SPDX-License-Identifier: GPL-2.0

//! What the trace-IMC suites share.

use super::model::{Engine, Variable};
use crate::{
    perf::{field, flag, Attr, Event, Record, Sample},
    system::{self, Module},
};

pub const MODULE: &str = "trace_imc_rust";

/// The engine of the CPU that the tests run on.
pub const ENGINE: Engine = Engine(0);

/// What the Rust driver cannot record.
pub const UNFILLED: [u64; 11] = [
    field::ADDR,
    field::READ,
    field::CALLCHAIN,
    field::RAW,
    field::WEIGHT,
    field::DATA_SRC,
    field::TRANSACTION,
    field::PHYS_ADDR,
    field::DATA_PAGE_SIZE,
    field::CODE_PAGE_SIZE,
    field::WEIGHT_STRUCT,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    C,
    Rust,
}

impl Driver {
    /// Runs `f` on CPU 0 with this driver serving, and with engines that write only on request.
    pub fn serving<R>(self, f: impl FnOnce() -> R) -> R {
        system::pin(0);
        for engine in [Engine(0), Engine(1)] {
            engine.set(Variable::Burst, 0);
            engine.set(Variable::Rewinds, 1);
            engine.set(Variable::StartFails, 0);
            engine.set(Variable::StopFails, 0);
        }

        let _module = (self == Self::Rust).then(|| Module::load(MODULE));
        let loaded = system::read("/proc/modules").contains(MODULE);
        assert_eq!(loaded, self == Self::Rust);
        f()
    }
}

/// Returns how many events the Rust driver has.
pub fn rust_events() -> usize {
    (system::read(format!("/sys/module/{MODULE}/refcnt")).parse()).unwrap()
}

/// An event that both drivers can serve.
pub fn attr() -> Attr {
    Attr::new("trace_imc", 1000, field::IP | field::TID | field::TIME)
        .with_flags(flag::SAMPLE_ID_ALL)
}

/// Opens an event for all of CPU 0. Unlike a thread's, it keeps running when the test is preempted.
pub fn on_cpu(attr: &Attr) -> Event {
    let event = Event::open(attr, -1, 0, None).unwrap();

    event.mapped(512 << 10).unwrap()
}

/// Stops an event and returns its samples.
pub fn finish(event: &Event) -> Vec<Sample> {
    event.disable();
    event.samples()
}

pub fn ips(samples: &[Sample]) -> Vec<u64> {
    samples.iter().map(|sample| sample.ip).collect()
}

/// Empties a ring buffer. Returns the sampled addresses, and the loss that the driver reported.
pub fn ips_and_loss(event: &Event) -> (Vec<u64>, u64) {
    let (mut ips, mut loss) = (Vec::new(), 0);

    for record in event.records() {
        match record {
            Record::Sample(sample) => ips.push(sample.ip),
            Record::LostSamples(count) => loss += count,
            _ => {}
        }
    }
    (ips, loss)
}
