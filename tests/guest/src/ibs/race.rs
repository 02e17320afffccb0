// SPDX-License-Identifier: GPL-2.0

//! An NMI before and after every register access of add, start, stop and del.

use super::{
    abi::action::{NMI, SAMPLE, SAMPLE_SILENTLY},
    model::{cap, has, status, Driver, Rig, Unit, USER_IP},
};
use crate::{
    ktap::{note, Test},
    perf::{field, flag, Event},
};

const PERIOD: u64 = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    /// Add and start.
    Enable,
    /// Stop and del.
    Disable,
    /// Stop and start.
    NewPeriod,
}

/// Each number is a point among the register accesses, as in `Request::when`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Race {
    None,
    /// A sample completes, and its NMI comes at once.
    Own(u64),
    /// A sample completes, and its NMI comes at a later point or after the operation.
    Late(u64, Option<u64>),
    /// The other sampler completes a sample.
    OtherSampler(u64),
    Foreign(u64),
}

struct Trial<'a> {
    rig: &'a Rig,
    unit: Unit,
    operation: Operation,
    event: Event,
    other: Event,
}

struct Outcome {
    accesses: u64,
    made: u64,
    wiped: u64,
}

impl Trial<'_> {
    fn prepare(&self, race: Race) {
        let Self { rig, unit, .. } = *self;

        match self.operation {
            Operation::Enable => self.event.disable(),
            _ => self.event.enable(),
        }
        rig.settle();
        match race {
            Race::None => {}
            Race::Own(at) => _ = rig.request(unit, SAMPLE, 0, at),
            Race::OtherSampler(at) => _ = rig.request(unit.other(), SAMPLE, 0, at),
            Race::Foreign(at) => _ = rig.request(unit, NMI, 0, at),
            Race::Late(at, nmi_at) => {
                rig.request(unit, SAMPLE_SILENTLY, 0, at);
                nmi_at.inspect(|&at| _ = rig.request(unit, NMI, 0, at));
            }
        }
    }

    fn run(&self, race: Race) -> Outcome {
        let Self { rig, unit, .. } = *self;
        let context = format!("{race:?}");
        self.prepare(race);
        let (before, count) = (status(), self.event.count());

        match self.operation {
            Operation::Enable => self.event.enable(),
            Operation::Disable => self.event.disable(),
            Operation::NewPeriod => self.event.set_period(PERIOD).unwrap(),
        }
        let accesses = rig.log_length() as u64;
        let made = status().made_by(unit) - before.made_by(unit);
        let nmi_to_come = status().waiting != 0 || matches!(race, Race::Late(_, None));
        if matches!(race, Race::Late(..)) && made != 0 && nmi_to_come {
            rig.request(unit, NMI, 0, 0);
        }
        let after = status();
        let wiped = after.wiped - before.wiped;
        let unclaimed = after.unclaimed - before.unclaimed;

        let samples = self.event.samples();
        assert_eq!(samples.len() as u64, made - wiped, "samples, {context}");
        assert!(samples.iter().all(|s| s.ip == USER_IP), "{context}");
        assert_eq!(
            self.event.count() - count,
            (made - wiped) * PERIOD,
            "{context}"
        );
        let others = usize::from(matches!(race, Race::OtherSampler(_)));
        assert_eq!(self.other.samples().len(), others, "{context}");

        // Without a disable bit, a stop that meets no NMI cannot tell that none is on its way.
        let blind_stop = !has(cap::DISABLE) && self.operation != Operation::Enable;
        let mut swallowed = u64::from(rig.foreign_nmi_is_claimed());
        match race {
            Race::Foreign(_) => swallowed += 1 - unclaimed,
            _ => assert_eq!(unclaimed, 0, "unclaimed, {context}"),
        }
        // Such a stop has no sample after its first four points. A later one is the next start's.
        let stop_had_none = made == 0 || matches!(race, Race::Own(5..) | Race::Late(5.., _));
        assert!(
            swallowed <= u64::from(blind_stop && stop_had_none),
            "{context}"
        );
        assert!(!rig.foreign_nmi_is_claimed(), "{context}");

        let running = self.operation != Operation::Disable;
        assert_eq!(rig.enabled(unit), running, "enabled, {context}");
        assert_eq!(rig.sample(unit, unit.at(USER_IP)), running, "{context}");
        assert_eq!(self.event.samples().len(), running.into(), "{context}");

        Outcome {
            accesses,
            made,
            wiped,
        }
    }
}

fn sweep(unit: Unit, operation: Operation) {
    let rig = &Rig::manual(Driver::Rust);
    let trial = Trial {
        rig,
        unit,
        operation,
        event: rig.open(&unit.attr(PERIOD, field::IP).with_flags(flag::DISABLED)),
        other: rig.open(&unit.other().attr(PERIOD, field::IP)),
    };
    let points = 2 * trial.run(Race::None).accesses;
    let (mut races, mut made, mut wiped) = (0, 0, 0);
    let mut run = |race| {
        let outcome = trial.run(race);

        // The hardware loses a sample only between the read and the write that clears enable.
        let unavoidable = !has(cap::DISABLE) && matches!(race, Race::Late(2..=3, None | Some(4..)));
        assert!(outcome.wiped == 0 || unavoidable, "lost, {race:?}");
        (races, made, wiped) = (races + 1, made + outcome.made, wiped + outcome.wiped);
        outcome.made != 0
    };

    for at in 1..=points {
        run(Race::Own(at));
        run(Race::OtherSampler(at));
        run(Race::Foreign(at));
        if run(Race::Late(at, None)) {
            // A valid bit can add an access.
            (at + 1..=points + 2).for_each(|nmi_at| _ = run(Race::Late(at, Some(nmi_at))));
        }
    }

    assert!(made > 0 && rig.seen() > 0);
    note(format!(
        "{races} races, {made} samples, {wiped} lost to the hardware"
    ));
}

pub fn tests() -> Vec<Test> {
    let operations = [Operation::Enable, Operation::Disable, Operation::NewPeriod];
    let test = |unit, op| Test::new(format!("{unit:?}_{op:?}"), move || sweep(unit, op));

    (Unit::BOTH
        .into_iter()
        .flat_map(|unit| operations.map(|op| test(unit, op))))
    .collect()
}
