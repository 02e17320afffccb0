// SPDX-License-Identifier: GPL-2.0

//! An event that has to account for every record of its CPU.

use super::model::{Thread, Variable};
use crate::perf::{field, flag, Attr, Event};

#[derive(Debug, Default)]
pub struct Books {
    pub made: u64,
    pub delivered: u64,
    pub lost_in_ring_buffer: u64,
    pub lost_in_hardware: u64,
}

/// The thread only writes while it has one.
pub struct Ledger {
    thread: Thread,
    event: Event,
    made_before: u64,
    delivered: u64,
    reported: u64,
}

impl Ledger {
    /// Has the thread write, by setting `pace`: its burst or its rate.
    pub fn open(cpu: usize, ring_size: usize, pace: (Variable, u64)) -> Self {
        let attr = Attr::new("trace_imc", 1, field::IP).with_flags(flag::PINNED);
        let event = Event::open(&attr, -1, cpu as i32, None).unwrap();
        let thread = Thread(cpu);
        let ledger = Self {
            thread,
            event: event.mapped(ring_size).unwrap(),
            made_before: thread.get(Variable::Made),
            delivered: 0,
            reported: 0,
        };

        thread.set(pace.0, pace.1);
        ledger
    }

    pub fn made(&self) -> u64 {
        self.thread.get(Variable::Made) - self.made_before
    }

    pub fn collect(&mut self) {
        let (delivered, reported) = self.event.tally();

        self.delivered += delivered;
        self.reported += reported;
    }

    pub fn settle(mut self, books: &mut Books) {
        self.thread.set(Variable::Burst, 0);
        self.thread.set(Variable::Rate, 0);
        self.event.disable();
        self.collect();

        let (_, lost) = self.event.count_and_lost();
        assert_eq!(
            self.made(),
            self.delivered + lost + self.reported,
            "CPU {}",
            self.thread.0
        );
        books.made += self.made();
        books.delivered += self.delivered;
        books.lost_in_ring_buffer += lost;
        books.lost_in_hardware += self.reported;
    }
}
