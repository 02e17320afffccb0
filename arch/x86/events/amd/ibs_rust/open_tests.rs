// SPDX-License-Identifier: GPL-2.0

//! The rules of [`crate::open`], applied to the two samplers.

use crate::{
    chip::Chip,
    fetch::Fetch,
    op::Op,
    open::{
        check,
        first_period,
        latency, //
    }, //
};
use kernel::{
    perf::Attr,
    prelude::*, //
};

#[kunit_tests(amd_ibs_rust_open)]
mod tests {
    use super::*;

    fn attr(config: u64, period: u64) -> Attr {
        let mut attr = Attr::default();

        attr.config[0] = config;
        attr.period = period;
        attr
    }

    #[test]
    fn period_comes_from_config_or_is_rounded_down() {
        let zen4 = Chip::example(0x19, 0x11, 0xbff);

        assert_eq!(first_period::<Op>(&zen4, &attr(0x100001, 0)), Ok(0x100010));
        assert_eq!(first_period::<Op>(&zen4, &attr(0, 100003)), Ok(100000));
        assert_eq!(first_period::<Op>(&zen4, &attr(0, 0x8f)), Err(EINVAL));
        assert_eq!(first_period::<Fetch>(&zen4, &attr(0, 0x8f)), Ok(0x80));
    }

    #[test]
    fn config_bits_need_their_capability() {
        let l3_miss_only = attr(1 << 16, 0x1000);
        let check_on = |caps| check::<Op>(&Chip::example(0x19, 0x11, caps), &l3_miss_only, false);

        assert_eq!(check_on(0xbff), Ok(()));
        assert_eq!(check_on(0x3ff), Err(EINVAL));
    }

    #[test]
    fn latency_is_ignored_without_a_filter() {
        assert_eq!(latency(false, 5, 2048), Ok(0));
        assert_eq!(latency(true, 127, 2048), Err(EINVAL));
        assert_eq!(latency(true, 2048, 2048), Ok(2048));
        assert_eq!(latency(true, 2049, 2048), Err(EINVAL));
    }
}
