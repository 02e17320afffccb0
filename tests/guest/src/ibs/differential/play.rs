// SPDX-License-Identifier: GPL-2.0

//! Plays a scenario, and notes all that can be seen from outside the driver.

use super::{
    super::{
        abi::{action, Registers, Request},
        model::{context_switches, status, Rig},
    },
    scenario::{Owner, Scenario, Step},
};
use crate::{
    perf::{flag, Attr, Event, Sample},
    system::{unpreempted, unprivileged, wait_until},
};

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// Of the open and of each ioctl.
    pub results: Vec<Result<(), i32>>,
    /// For each step, the registers written and their values.
    pub writes: Vec<Vec<(u64, u64)>>,
    pub counts: Vec<u64>,
    pub samples: Vec<Sample>,
    /// For each of those that a step made, what the hardware had captured.
    pub captured: Vec<Registers>,
    pub unclaimed_nmis: u64,
    /// The count that the last sample added, if the core stopped the event inside its overflow.
    pub count_of_last_sample: Option<u64>,
}

impl Trace {
    fn end_step(&mut self, rig: &Rig) {
        let writes = rig.log().into_iter().filter(|access| access.is_write != 0);

        (self.writes).push(writes.map(|access| (access.msr, access.value)).collect());
    }
}

/// Returns the event, and its leader if it has one.
fn open(scenario: &Scenario) -> Result<(Event, Option<Event>), i32> {
    let plain = scenario.unit.attr(0x1000, 0).with_flags(flag::DISABLED);
    let attr = Attr {
        kind: plain.kind,
        ..scenario.attr
    };
    let leader = match scenario.owner {
        Owner::SoftwareGroup => Some(Attr::cpu_clock()),
        Owner::OwnGroup => Some(plain),
        _ => None,
    };
    let leader = leader.map(|attr| Event::open(&attr, -1, 0, None).unwrap());
    let event = match scenario.owner {
        Owner::Task => Event::open(&attr, 0, 0, None),
        Owner::UnprivilegedTask => unprivileged(|| Event::open(&attr, 0, 0, None)),
        _ => Event::open(&attr, -1, 0, leader.as_ref()),
    };

    Ok((event?.mapped(32 << 10)?, leader))
}

fn perform(rig: &Rig, scenario: &Scenario, event: &Event, step: Step, trace: &mut Trace) {
    match step {
        Step::Sample(registers, extra_count) => assert!(rig.perform(Request {
            action: action::SAMPLE,
            unit: scenario.unit as u64,
            extra_count,
            registers,
            ..Request::default()
        })),
        Step::Pause(count) => {
            rig.request(scenario.unit, action::COUNT, count, 0);
            event.disable();
            trace.counts.push(event.count());
            event.enable();
        }
        Step::NewPeriod(period) => trace.results.push(event.set_period(period)),
    }
    trace.end_step(rig);
}

/// Returns `None` if a context switch added a stop and a start that are not in the scenario.
fn attempt(rig: &Rig, scenario: &Scenario) -> Option<Trace> {
    let mut trace = Trace::default();
    let opened = open(scenario);
    trace
        .results
        .push(opened.as_ref().map(drop).map_err(|&e| e));
    let Ok((event, _leader)) = opened else {
        return Some(trace);
    };

    // A frequency makes the periods depend on the clock, so those events stay disabled.
    if scenario.attr.flags & flag::FREQ != 0 {
        (trace.results).extend([0, 0x11, 1 << 30].map(|rate| event.set_period(rate)));
        return Some(trace);
    }

    rig.log_length();
    let (switches, unclaimed) = (context_switches(), status().unclaimed);
    event.enable();
    for &step in &scenario.steps {
        perform(rig, scenario, &event, step, &mut trace);
        if let Step::Sample(registers, _) = step {
            trace.samples.extend(event.samples());
            trace.captured.resize(trace.samples.len(), registers);
        }
    }
    assert_eq!(event.samples(), []);
    trace.counts.push(event.count());

    if let Some(registers) = scenario.last_sample {
        event.refresh(1).unwrap();
        rig.sample(scenario.unit, registers);
        if let Some(sample) = event.samples().pop() {
            assert!(wait_until(|| !rig.enabled(scenario.unit)));
            trace.samples.push(sample);
            trace.count_of_last_sample = Some(event.count() - trace.counts.last().unwrap());
        }
    }
    event.disable();
    trace.end_step(rig);
    trace.unclaimed_nmis = status().unclaimed - unclaimed;

    let per_task = matches!(scenario.owner, Owner::Task | Owner::UnprivilegedTask);
    (!per_task || context_switches() == switches).then_some(trace)
}

pub fn play(rig: &Rig, scenario: &Scenario) -> Trace {
    let undisturbed = || (0..1000).find_map(|_| attempt(rig, scenario));

    unpreempted(undisturbed).expect("the thread is switched out every time")
}
