// SPDX-License-Identifier: GPL-2.0

//! Periods and counts. The rules are those that perf's "AMD IBS sample period" test checks.

use super::{
    abi::{action, RESTART_PERIOD},
    model::{cap, has, tests_where, under_both, Rig, Unit, KERNEL_IP, USER_IP},
};
use crate::{
    ktap::Test,
    perf::{field, flag, Attr, Event},
    system::stock_or_fixed,
};
use libc::EINVAL;

pub fn tests() -> Vec<Test> {
    tests_where![
        filtered_samples_keep_the_least_period,
        a_restart_inside_the_overflow_keeps_its_period,
        config_can_give_the_period,
        finished_op_counts_its_period,
        opening_rounds_the_period_down,
        a_new_period_must_be_exact,
        frequency_starts_at_the_least_period,
        long_period_takes_several_intervals,
        period_in_config_survives_a_fork,
    ]
}

/// Returns the period of the first sample, or why the event cannot be opened.
fn first_period(rig: &Rig, unit: Unit, attr: Attr) -> Result<u64, i32> {
    let event = Event::open(&attr, -1, 0, None)?.mapped(4096)?;

    // A period can take several intervals of the hardware.
    let sample = (0..16).find_map(|_| {
        assert!(rig.sample(unit, unit.at(USER_IP)));
        event.samples().pop()
    });

    Ok(sample.expect("no sample arrived").period)
}

/// At a frequency that cannot be reached, the core shortens the period at every interrupt.
fn filtered_samples_keep_the_least_period() {
    let [c, rust] = under_both(|rig| {
        let mut attr = Unit::Op.attr(100_000, field::IP);
        attr.config2 = 1;
        let _event = rig.open(&attr.with_flags(flag::FREQ | flag::EXCLUDE_KERNEL));
        let mut least = u64::MAX;

        for _ in 0..200 {
            rig.sample(Unit::Op, Unit::Op.at(KERNEL_IP));
            // Each timer tick restarts the event too, which can overflow the log.
            let armed = Unit::Op.periods_armed(&rig.take_log().0);
            least = armed.into_iter().fold(least, u64::min);
        }
        least
    });

    assert_eq!(rust, 0x90);
    assert!(c < 0x90, "C went no lower than {c:#x}");
}

fn a_restart_inside_the_overflow_keeps_its_period() {
    for unit in Unit::BOTH {
        let [c, rust] = under_both(|rig| {
            let event = rig.open(&unit.attr(0x8000, field::IP));

            rig.request(unit, action::RESTART_IN_OVERFLOW, event.fd() as u64, 0);
            rig.sample(unit, unit.at(USER_IP));
            let armed = *unit.periods_armed(&rig.log()).last().unwrap();
            (event.samples().len(), armed, event.count())
        });
        let counted_again = if unit == Unit::Fetch { 0x8000 } else { 0x55 };

        assert_eq!(rust, (1, RESTART_PERIOD, 0x8000));
        assert_eq!(c, stock_or_fixed((1, 0x8000, 0x8000 + counted_again), rust));
    }
}

fn config_can_give_the_period() {
    let long = |period| has(cap::LONG_PERIOD).then_some(period).ok_or(EINVAL);
    let rules = [
        (Unit::Fetch, 0, Err(EINVAL)),
        (Unit::Fetch, 1, Ok(0x10)),
        (Unit::Fetch, 0xffff, Ok(0xf_fff0)),
        (Unit::Fetch, 0x1_0000, Err(EINVAL)),
        (Unit::Op, 8, Err(EINVAL)),
        (Unit::Op, 9, Ok(0x90)),
        (Unit::Op, 0x1_0000, Err(EINVAL)),
        (Unit::Op, 0x10_0001, long(0x10_0010)),
        (Unit::Op, 0x7f0_ffff, long(0x7ff_fff0)),
        (Unit::Op, 0x8f0_ffff, Err(EINVAL)),
    ];

    under_both(|rig| {
        for (unit, config, expected) in rules {
            let mut attr = unit.attr(0, field::PERIOD);
            attr.config = config;
            assert_eq!(first_period(rig, unit, attr), expected, "{config:#x}");
        }
    });
}

fn finished_op_counts_its_period() {
    under_both(|rig| {
        let event = rig.open(&Unit::Op.attr(100_000, field::RAW));

        rig.sample(Unit::Op, Unit::Op.at(USER_IP));
        assert_eq!(event.samples()[0].raw_words()[0], 0x55_0006_186a);
        assert_eq!(event.count(), 100_000);
    });
}

fn opening_rounds_the_period_down() {
    under_both(|rig| {
        for unit in Unit::BOTH {
            let least = unit.min_period();
            let open = |period| first_period(rig, unit, unit.attr(period, field::PERIOD));

            assert_eq!(open(100_003), Ok(100_000));
            assert_eq!(open(least - 1), Err(EINVAL));
            assert_eq!(open(least + 1), Ok(least));
            assert_eq!(open(0x7f_ffff), Ok(0x7f_fff0));
        }
    });
}

fn a_new_period_must_be_exact() {
    under_both(|rig| {
        for unit in Unit::BOTH {
            let event = rig.open(&unit.attr(0x1000, field::PERIOD));

            for period in [0, 100_003, unit.min_period() - 0x10] {
                assert_eq!(event.set_period(period), Err(EINVAL));
            }
            for period in [unit.min_period(), 0x1_fff0] {
                rig.log_length();
                assert_eq!(event.set_period(period), Ok(()));
                assert_eq!(unit.periods_armed(&rig.log()), [period]);
            }
        }
    });
}

fn frequency_starts_at_the_least_period() {
    under_both(|rig| {
        for unit in Unit::BOTH {
            let attr = |rate| unit.attr(rate, field::PERIOD).with_flags(flag::FREQ);
            let mut two_periods = attr(1000);
            two_periods.config = 0x1000;

            assert_eq!(first_period(rig, unit, attr(1)), Ok(unit.min_period()));
            for bad in [attr(0), attr(0x7f_ffff), two_periods] {
                assert_eq!(first_period(rig, unit, bad), Err(EINVAL));
            }
            // A frequency need not be a multiple of 16.
            assert_eq!(rig.open(&attr(1000)).set_period(0x11), Ok(()));
        }
    });
}

fn long_period_takes_several_intervals() {
    under_both(|rig| {
        let unit = Unit::Fetch;
        let event = rig.open(&unit.attr(0x28_0000, field::PERIOD));

        for samples in [0, 0, 1] {
            rig.sample(unit, unit.at(USER_IP));
            assert_eq!(event.samples().len(), samples);
        }
        let armed = unit.periods_armed(&rig.log());
        assert_eq!(armed[..3], [0xf_fff0, 0x8_0020, 0xf_fff0]);
        assert_eq!(event.count(), 0x28_0000);
    });
}

/// C checks the copy's attributes again, by then finds a period in two places, and fails the fork.
fn period_in_config_survives_a_fork() {
    let [c, rust] = under_both(|_| {
        let mut attr = Unit::Op.attr(0, field::IP).with_flags(flag::INHERIT);
        attr.config = 0x1000;
        let _event = Event::on_thread(&attr, 0);
        let thread = std::thread::Builder::new().spawn(|| ());

        (thread.map(|thread| thread.join().unwrap())).map_err(|error| error.raw_os_error())
    });

    assert_eq!(rust, Ok(()));
    assert_eq!(c, Err(Some(EINVAL)));
}
