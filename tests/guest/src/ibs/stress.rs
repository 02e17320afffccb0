// SPDX-License-Identifier: GPL-2.0

//! Everything at once, for `make stress`.
//!
//! Ledger events sample as fast as the model allows. They alone set `rand_en` or `cnt_ctl`, so the
//! model can count their samples apart from those of the random events that compete with them.
//! An open event pins a driver, so events come in rounds, and a loader gets through in between.

use super::{
    differential::scenario::Dice,
    model::{fix_max_rate, status, Unit, MODULE},
};
use crate::{
    ktap::{note, Test},
    perf::{field, flag, Attr, Event},
    stress::{self, with_failed_allocation},
    system::{self, Module, PMUS},
    tests,
};
use fastrand::Rng;
use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

/// For each profile. `make stress` runs two.
const SAMPLES: u64 = 500_000;
const HANDOVERS: u64 = 500;
const CPUS: usize = 4;

pub fn tests() -> Vec<Test> {
    let no_leaks = stress::assert_no_leaks;

    tests![everything_at_once, no_leaks]
}

#[derive(Default)]
struct Shared {
    done: AtomicBool,
    /// Random events are welcome.
    in_round: AtomicBool,
    /// The loader is not to unload.
    keep_loaded: AtomicBool,
    handovers: AtomicU64,
    failed_loads: AtomicU64,
    random_events: AtomicU64,
    replugs: AtomicU64,
}

fn pause(rng: &mut Rng, most_ms: u64) {
    sleep(Duration::from_micros(rng.u64(..most_ms * 1000)));
}

/// Which allocation to fail, if any.
fn unlucky(rng: &mut Rng, among: usize) -> usize {
    rng.usize(1..=among) * usize::from(rng.u8(..4) == 0)
}

fn loader(shared: &Shared, mut rng: Rng) {
    let file = Module::file(MODULE);

    while !shared.done.load(Relaxed) {
        let nth = unlucky(&mut rng, 150);
        let Ok(module) = with_failed_allocation(nth, || Module::load_file(MODULE, &file)).0 else {
            shared.failed_loads.fetch_add(1, Relaxed);
            continue;
        };

        shared.handovers.fetch_add(1, Relaxed);
        loop {
            pause(&mut rng, 4);
            if shared.keep_loaded.load(Relaxed) {
                continue;
            }
            if with_failed_allocation(unlucky(&mut rng, 60), || module.try_unload())
                .0
                .is_ok()
            {
                break;
            }
        }
        shared.handovers.fetch_add(1, Relaxed);
    }
}

/// A PMU is missing for a moment during each hand-over.
fn pmu_type(unit: Unit) -> Option<u32> {
    let text = fs::read_to_string(format!("{PMUS}/{}/type", unit.pmu())).ok()?;
    text.trim().parse().ok()
}

fn random_event(dice: &mut Dice) -> Option<()> {
    let unit = Unit::BOTH[dice.0.usize(..2)];
    let mut attr = dice.attr(unit);
    let rng = &mut dice.0;
    let (pid, cpu) = match rng.u8(..3) {
        0 => (-1, rng.usize(..CPUS) as i32),
        _ => (0, rng.i32(-1..CPUS as i32)),
    };

    attr.kind = pmu_type(unit)?;
    attr.config &= !unit.mark();
    attr.flags |= flag::INHERIT * u64::from(rng.bool());
    let open = || Event::open(&attr, pid, cpu, None)?.mapped(4096);
    let event = with_failed_allocation(unlucky(rng, 8), open).0.ok()?;

    for _ in 0..8 {
        match rng.u8(..7) {
            0 | 1 => event.enable(),
            2 => event.disable(),
            3 => _ = event.set_period(rng.u64(..0x4000) << 4),
            4 => _ = event.refresh(rng.usize(1..4)),
            5 => _ = with_failed_allocation(unlucky(rng, 20), fork_and_wait),
            _ => _ = system::try_pin(rng.usize(..CPUS)),
        }
    }
    Some(())
}

fn fork_and_wait() {
    // SAFETY: The child only exits.
    unsafe {
        match libc::fork() {
            -1 => {}
            0 => libc::_exit(0),
            child => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
        }
    }
}

fn random_events(shared: &Shared, rng: Rng) {
    let mut dice = Dice(rng);

    while !shared.done.load(Relaxed) {
        if shared.in_round.load(Relaxed) && random_event(&mut dice).is_some() {
            shared.random_events.fetch_add(1, Relaxed);
        }
        pause(&mut dice.0, 5);
    }
}

fn hotplug(shared: &Shared, mut rng: Rng) {
    while !shared.done.load(Relaxed) {
        let cpu = rng.usize(1..CPUS);

        for online in [false, true] {
            system::set_online(cpu, online).unwrap();
            pause(&mut rng, if online { 3000 } else { 300 });
        }
        shared.replugs.fetch_add(1, Relaxed);
    }
}

/// By sampler.
#[derive(Debug, Default)]
struct Ledger {
    delivered: [u64; 2],
    lost: [u64; 2],
}

impl Ledger {
    /// The op events keep every sample. The fetch events drop the kernel's.
    fn open(unit: Unit, cpu: usize, rng: &mut Rng) -> Option<(usize, Event)> {
        let fetch = u64::from(unit == Unit::Fetch);
        let attr = Attr {
            kind: pmu_type(unit)?,
            config: unit.mark(),
            config2: 1,
            period: unit.min_period(),
            sample_type: field::IP | field::RAW,
            flags: flag::DISABLED | (flag::EXCLUDE_KERNEL * fetch),
            ..Attr::default()
        };
        // The small rings overflow.
        let ring = if rng.bool() { 4096 } else { 1 << 18 };
        let event = Event::open(&attr, -1, cpu as i32, None).ok()?;

        Some((unit as usize, event.mapped(ring).ok()?))
    }

    fn round(&mut self, rng: &mut Rng) {
        let places = (0..CPUS).flat_map(|cpu| Unit::BOTH.map(|unit| (unit, cpu)));
        let events: Vec<_> = places
            .filter_map(|(unit, cpu)| Self::open(unit, cpu, rng))
            .collect();
        let mut collect = || {
            for (unit, event) in &events {
                self.delivered[*unit] += event.samples().len() as u64;
            }
        };

        events.iter().for_each(|(_, event)| event.enable());
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(5) {
            system::spin(Duration::from_millis(50));
            collect();
        }
        events.iter().for_each(|(_, event)| event.disable());
        collect();
        for (unit, event) in &events {
            self.lost[*unit] += event.count_and_lost().1;
        }
    }
}

fn conduct(shared: &Shared) -> Ledger {
    let (mut ledger, mut rng) = (Ledger::default(), stress::rng(0));
    let samples = || status().seen_by_rust;

    while samples() < SAMPLES || shared.handovers.load(Relaxed) < HANDOVERS {
        // The hand-overs keep pace with the samples, and go on with only idle events between.
        let due = (samples() * HANDOVERS / SAMPLES + 2).min(HANDOVERS);
        while shared.handovers.load(Relaxed) < due {
            let idle = pmu_type(Unit::Op).map(|kind| Attr {
                kind,
                period: 0x1000,
                flags: flag::DISABLED,
                ..Attr::default()
            });
            drop(idle.map(|attr| Event::open(&attr, -1, 0, None)));
            pause(&mut rng, 40);
        }

        // Unloading is tried all through the round, and the pin makes it fail.
        shared.keep_loaded.store(true, Relaxed);
        let pin = loop {
            pause(&mut rng, 20);
            let event = Ledger::open(Unit::Op, 0, &mut rng);
            if event.is_some() && system::read("/proc/modules").contains("Live") {
                break event;
            }
        };
        shared.keep_loaded.store(false, Relaxed);
        shared.in_round.store(true, Relaxed);
        ledger.round(&mut rng);
        shared.in_round.store(false, Relaxed);
        sleep(Duration::from_millis(50));
        drop(pin);
        note(format!(
            "{} samples, {:?} hand-overs",
            samples(),
            shared.handovers
        ));
    }
    ledger
}

fn everything_at_once() {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    stress::prepare_failures();
    // No throttling: the core would count throttle records that it cannot write as lost samples.
    fix_max_rate(1_000_000_000);
    let shared = &Shared::default();
    let ledger = thread::scope(|scope| {
        let _finish = Finish(&shared.done);
        let others: [fn(&Shared, Rng); 4] = [loader, hotplug, random_events, random_events];

        for (number, work) in (1..).zip(others) {
            scope.spawn(move || work(shared, stress::rng(number)));
        }
        conduct(shared)
    });

    let end = status();
    let filtered = [end.marked_kernel[Unit::Fetch as usize], 0];
    note(format!(
        "made {:?}, filtered {filtered:?}, {ledger:?}",
        end.marked
    ));
    note(format!(
        "{} samples, {:?} hand-overs, {:?} failed loads, {:?} random events, {:?} replugs",
        end.seen_by_rust,
        shared.handovers,
        shared.failed_loads,
        shared.random_events,
        shared.replugs
    ));
    let accounted = [0, 1].map(|unit| ledger.delivered[unit] + ledger.lost[unit] + filtered[unit]);
    assert_eq!(accounted, end.marked);
    assert_eq!((end.wiped, end.unclaimed), (0, 0));
    assert!(ledger.lost[1] > 0 && shared.replugs.load(Relaxed) > 0);
    assert!(shared.random_events.load(Relaxed) > 0);
}
