// SPDX-License-Identifier: GPL-2.0

//! What the two trace-IMC drivers do to the hardware, on a core with several threads.

use super::{
    imc::{attr, threads, tracing_ldbar, Driver, THREAD},
    model::{clear_log, operation, take_log, Operation, Thread, Variable},
};
use crate::{
    ktap::{note, Test},
    perf::{flag, Event},
    system, tests,
};
use fastrand::Rng;

const EVENTS_A_CPU: usize = 3;

pub fn suite() -> Vec<Test> {
    match threads().count() {
        8 => tests![each_engine_of_a_fused_core_runs_exactly_while_it_is_used],
        _ => tests![
            the_drivers_write_and_call_the_same,
            the_engine_runs_exactly_while_it_is_used,
            a_task_switch_leaves_ldbar_alone,
        ],
    }
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Enable,
    Disable,
    Close,
    NewPeriod,
    Read,
    Write,
    StartFails(bool),
    StopFails(bool),
    Replug,
}

/// An action, with the CPU and which of its events it is for.
type Step = (Action, usize, usize);

fn steps(count: usize, with_mishaps: bool) -> Vec<Step> {
    let (mut random, cpus) = (Rng::with_seed(41), threads().count());
    let step = |index: usize| {
        // Phases that fill the core and that empty it take turns, so that its engine often
        // switches.
        let enables = if (index / 40).is_multiple_of(2) {
            350
        } else {
            30
        };
        let action = match random.u32(..1000) {
            n if n < enables => Action::Enable,
            ..760 => Action::Disable,
            760..790 => Action::Close,
            790..850 => Action::NewPeriod,
            850..900 => Action::Read,
            940..970 if with_mishaps => Action::StartFails(random.u8(..4) == 0),
            970..997 if with_mishaps => Action::StopFails(random.u8(..4) == 0),
            997.. if with_mishaps => Action::Replug,
            _ => Action::Write,
        };

        (action, random.usize(..cpus), random.usize(..EVENTS_A_CPU))
    };

    (0..count).map(step).collect()
}

/// What could be seen after a step.
#[derive(Debug, PartialEq)]
struct Outcome {
    operations: Vec<Operation>,
    /// These have a bit for each CPU.
    running: u32,
    in_use: u32,
}

fn play(steps: &[Step]) -> Vec<Outcome> {
    // The core would retry a flexible event that failed to start, at moments of its own.
    let attr = attr().with_flags(flag::PINNED | flag::DISABLED);
    let mut events: Vec<[Option<Event>; EVENTS_A_CPU]> =
        threads().map(|_| Default::default()).collect();
    let mut enabled = vec![[false; EVENTS_A_CPU]; events.len()];
    let all = Vec::from_iter(threads());
    let bits = |is_set: &dyn Fn(Thread) -> bool| {
        (all.iter()).fold(0, |bits, &t| bits | u32::from(is_set(t)) << t.0)
    };

    clear_log();
    let outcomes = steps.iter().map(|&(action, cpu, index)| {
        let (slot, thread) = (&mut events[cpu][index], Thread(cpu));
        let open = || Event::open(&attr, -1, cpu as i32, None).unwrap();

        match action {
            Action::Enable => slot.get_or_insert_with(open).enable(),
            Action::Disable => slot.iter().for_each(Event::disable),
            Action::Close => *slot = None,
            Action::NewPeriod => slot.iter().for_each(|e| e.set_period(2000).unwrap()),
            Action::Read => slot.iter().for_each(|event| _ = event.try_read()),
            Action::Write => thread.write_ips([1, 2]),
            Action::StartFails(fails) => thread.set(Variable::StartFails, fails.into()),
            Action::StopFails(fails) => thread.set(Variable::StopFails, fails.into()),
            Action::Replug => {
                let cpu = cpu.max(1);

                system::set_online(cpu, false).unwrap();
                system::set_online(cpu, true).unwrap();
                events[cpu] = Default::default();
            }
        }
        if let Action::Enable | Action::Disable | Action::Close = action {
            enabled[cpu][index] = matches!(action, Action::Enable);
        }

        Outcome {
            operations: take_log(),
            running: bits(&|thread| thread.get(Variable::Running) != 0),
            in_use: bits(&|thread| enabled[thread.0].contains(&true)),
        }
    });
    let outcomes = outcomes.collect();

    // Leaves no engine running, whatever firmware refused.
    drop(events);
    for thread in all {
        thread.set(Variable::StartFails, 0);
        thread.set(Variable::StopFails, 0);
        Event::open(&attr, -1, thread.0 as i32, None)
            .unwrap()
            .enable();
    }
    outcomes
}

fn of_kind(outcomes: &[Outcome], kind: u64) -> impl Iterator<Item = &Operation> {
    let operations = outcomes.iter().flat_map(|outcome| &outcome.operations);

    operations.filter(move |operation| operation.kind == kind)
}

fn the_drivers_write_and_call_the_same() {
    let steps = steps(10_000, true);
    let [c, rust] = [Driver::C, Driver::Rust].map(|driver| {
        driver.serving(|| {
            // Going offline writes LDBAR back as it is, so both begin with the same.
            play(&Vec::from_iter(
                threads().map(|thread| (Action::Enable, thread.0, 0)),
            ));
            play(&steps)
        })
    });

    for (number, (step, (c, rust))) in steps.iter().zip(c.iter().zip(&rust)).enumerate() {
        assert_eq!(c, rust, "step {number}, {step:?}");
    }

    let counts = [operation::WRITE_LDBAR, operation::START, operation::STOP]
        .map(|kind| of_kind(&rust, kind).count());
    note(format!("{counts:?} writes to LDBAR, starts and stops"));
    assert!(counts.iter().all(|&count| count > 100));
}

/// Returns how often one of `engines`, each given by its CPUs, ran without a user or failed one.
fn mismatches(outcomes: &[Outcome], engines: &[u32]) -> usize {
    let is_wrong = |outcome: &&Outcome| {
        let used = engines.iter().filter(|&cpus| outcome.in_use & cpus != 0);

        outcome.running != used.sum()
    };

    outcomes.iter().filter(is_wrong).count()
}

fn the_engine_runs_exactly_while_it_is_used() {
    let outcomes = Driver::Rust.serving(|| play(&steps(1000, false)));

    assert_eq!(mismatches(&outcomes, &[0b1111]), 0);
    assert!(of_kind(&outcomes, operation::STOP).count() > 10);
}

/// C counts the users of both engines together. The writes to LDBAR stay the same.
fn each_engine_of_a_fused_core_runs_exactly_while_it_is_used() {
    const ENGINES: [u32; 2] = [0b0101_0101, 0b1010_1010];
    let steps = steps(1000, false);
    let [rust, c] = [Driver::Rust, Driver::C].map(|driver| driver.serving(|| play(&steps)));
    let writes = |outcomes| Vec::from_iter(of_kind(outcomes, operation::WRITE_LDBAR));

    assert_eq!(mismatches(&rust, &ENGINES), 0);
    assert!(mismatches(&c, &ENGINES) > 0);
    assert_eq!(writes(&rust), writes(&c));
}

/// With another thread keeping the engine running, the model warns of any change of mode.
fn a_task_switch_leaves_ldbar_alone() {
    for driver in [Driver::C, Driver::Rust] {
        driver.serving(|| {
            let _sibling = Event::open(&attr(), -1, 1, None).unwrap();
            let aim = Operation {
                cpu: 0,
                kind: operation::WRITE_LDBAR,
                value: tracing_ldbar(THREAD),
            };

            clear_log();
            let event = Event::on_thread(&attr(), 0);
            system::keep_switching();
            drop(event);

            let log = take_log();
            assert!(
                log.len() > 10 && log.iter().all(|&operation| operation == aim),
                "{log:x?}"
            );
            assert_eq!(THREAD.get(Variable::Ldbar), aim.value);
        });
    }
}
