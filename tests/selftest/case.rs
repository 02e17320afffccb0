// SPDX-License-Identifier: GPL-2.0

//! A workload in a scope on some hardware, and what was measured of it.

use crate::{
    figures::{Figure, Figures, Kind},
    targets::Target,
    workloads::Workload,
};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

pub(crate) const IN_PLACE: Figure = (Kind::Share, "in the expected place");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Task,
    SystemWide,
}

/// How fast a workload ran.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    rounds: u64,
    time: Duration,
}

impl Pace {
    /// Works for `time`, and at least one round.
    pub(crate) fn work(&mut self, round: &mut dyn FnMut(), time: Duration) -> u64 {
        let (start, before) = (Instant::now(), self.rounds);

        while self.rounds == before || start.elapsed() < time {
            round();
            self.rounds += 1;
        }
        self.time += start.elapsed();
        self.rounds - before
    }

    pub(crate) fn rounds_a_second(&self) -> f64 {
        self.rounds as f64 / self.time.as_secs_f64()
    }
}

/// All runs of one case under one driver.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) runs: Vec<Figures>,
    pub(crate) samples: usize,
    pub(crate) sample_bytes: BTreeSet<usize>,
    pub(crate) pace: Pace,
}

pub(crate) struct Case {
    pub(crate) target: &'static Target,
    pub(crate) scope: Scope,
    pub(crate) workload: Workload,
    pub(crate) c: Profile,
    pub(crate) rust: Profile,
    pub(crate) unprofiled: Pace,
}

impl Case {
    pub(crate) fn all(target: &'static Target) -> impl Iterator<Item = Self> {
        [Scope::Task, Scope::SystemWide]
            .into_iter()
            .flat_map(move |scope| {
                Workload::ALL.map(|workload| Self {
                    target,
                    scope,
                    workload,
                    c: Profile::default(),
                    rust: Profile::default(),
                    unprofiled: Pace::default(),
                })
            })
    }

    pub(crate) fn name(&self) -> String {
        format!("{}.{:?}.{:?}", self.target.name, self.scope, self.workload)
    }
}
