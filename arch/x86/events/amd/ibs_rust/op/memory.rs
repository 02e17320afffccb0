// SPDX-License-Identifier: GPL-2.0

//! Decodes an op's memory access. Nothing here touches the hardware.

use crate::{
    chip::Chip,
    regs::{
        OpData2,
        OpData3, //
    },
    validity, //
};
use kernel::perf::mem::{
    DataSource,
    Level,
    Operation,
    Snoop,
    Tlb, //
};

/// What a source code in OP_DATA2 stands for.
#[derive(Clone, Copy)]
struct Origin {
    /// Indexed by [`OpData2::remote_node`].
    level: [Level; 2],
    /// Whether [`OpData2::owned`] applies.
    has_line_state: bool,
}

impl Origin {
    const UNKNOWN: Self = Self::memory(Level::Unknown, Level::Unknown);
    const RAM: Self = Self::memory(Level::Ram, Level::RemoteRam);
    const IO: Self = Self::memory(Level::Io, Level::Io);

    const fn memory(local: Level, remote: Level) -> Self {
        Self {
            level: [local, remote],
            has_line_state: false,
        }
    }

    const fn cache(level: Level, has_line_state: bool) -> Self {
        Self {
            level: [level; 2],
            has_line_state,
        }
    }

    fn of(chip: &Chip, data2: OpData2) -> &'static Self {
        let low = data2.source_low().get();
        let origin = match chip.caps.zen4() {
            true => SINCE_ZEN4.get((data2.source_high().get() << 3 | low) as usize),
            false => BEFORE_ZEN4.get(low as usize),
        };

        origin.unwrap_or(&Self::UNKNOWN)
    }
}

static BEFORE_ZEN4: [Origin; 8] = [
    Origin::UNKNOWN,
    Origin::UNKNOWN,
    Origin::cache(Level::NodeCache, true),
    Origin::RAM,
    Origin::cache(Level::FarCache, false),
    Origin::UNKNOWN,
    Origin::UNKNOWN,
    Origin::IO,
];

static SINCE_ZEN4: [Origin; 9] = [
    Origin::UNKNOWN,
    Origin::cache(Level::L3, true),
    Origin::cache(Level::NearCache, true),
    Origin::RAM,
    Origin::UNKNOWN,
    Origin::cache(Level::FarCache, true),
    Origin::memory(Level::Persistent, Level::RemotePersistent),
    Origin::IO,
    Origin::memory(Level::Cxl, Level::RemoteCxl),
];

fn tlb(chip: &Chip, access: OpData3) -> Tlb {
    if !validity::is_translated(chip, access) {
        Tlb::Unknown
    } else if !access.l1_tlb_miss() {
        Tlb::L1Hit
    } else if !access.l2_tlb_miss() {
        Tlb::L2Hit
    } else {
        Tlb::L2Miss
    }
}

/// Returns what served an access, and what other caches said.
fn level(chip: &Chip, access: OpData3, read_data2: impl FnOnce() -> OpData2) -> (Level, Snoop) {
    let garbled = || validity::is_source_garbled(chip, access);
    let in_core = || match access.l1_miss() {
        false => Some(Level::L1),
        true => (!access.l2_miss() && !garbled()).then_some(Level::L2),
    };
    let unexplained = || match access.joined_miss() {
        true => Level::FillBuffer,
        false => Level::Unknown,
    };

    if !access.uncached() {
        match in_core() {
            Some(cache) => return (cache, Snoop::Unknown),
            // Only loads set OP_DATA2.
            None if !access.load() => return (unexplained(), Snoop::Unknown),
            None => {}
        }
    }

    let data2 = if garbled() { 0.into() } else { read_data2() };
    let origin = Origin::of(chip, data2);
    let level = match origin.level[usize::from(data2.remote_node())] {
        Level::Io if access.load() => in_core().unwrap_or(Level::Io),
        Level::Io => in_core().unwrap_or_else(unexplained),
        _ if access.uncached() => Level::Uncached,
        Level::Unknown => unexplained(),
        level => level,
    };

    match origin.has_line_state && !data2.owned() && access.load() && chip.reports_line_state {
        true => (level, Snoop::HitModified),
        false => (level, Snoop::Unknown),
    }
}

/// Describes a load or a store. Calls `read_data2` only if the answer depends on it.
pub(super) fn source(
    chip: &Chip,
    access: OpData3,
    read_data2: impl FnOnce() -> OpData2,
) -> DataSource {
    let (level, snoop) = level(chip, access, read_data2);

    DataSource {
        // An op that does both counts as a load.
        operation: match access.load() {
            true => Operation::Load,
            false => Operation::Store,
        },
        level,
        snoop,
        tlb: tlb(chip, access),
        locked: access.locked(),
    }
}

#[cfg(CONFIG_RUST_PERF_KUNIT_TEST)]
#[kernel::macros::kunit_tests(amd_ibs_rust_memory)]
mod tests {
    use super::*;

    fn load(chip: Chip, data2: u64, data3: u64) -> DataSource {
        source(&chip, data3.into(), || data2.into())
    }

    fn zen4() -> Chip {
        Chip::example(0x19, 0x11, 0xbff)
    }

    /// The capture in perf-amd-ibs.txt: a store, which cannot use OP_DATA2.
    #[test]
    fn store_past_l2_has_no_known_level() {
        let store = source(&zen4(), 0x3196_0092.into(), || 0x13.into());

        assert_eq!(store.operation, Operation::Store);
        assert_eq!(store.level, Level::Unknown);
        assert_eq!(store.tlb, Tlb::L1Hit);
    }

    #[test]
    fn source_codes_changed_with_zen4() {
        let zen2 = Chip::example(0x17, 0x31, 0x3ff);

        assert_eq!(load(zen2, 2, 0x10_0081).level, Level::NodeCache);
        assert_eq!(load(zen4(), 2, 0x10_0081).level, Level::NearCache);
        assert_eq!(load(zen4(), 0x13, 0x10_0081).level, Level::RemoteRam);
        assert_eq!(load(zen4(), 0x40, 0x10_0081).level, Level::Cxl);
        assert_eq!(load(zen4(), 0xc7, 0x10_0081).level, Level::Unknown);
    }

    #[test]
    fn stale_source_is_ignored_on_a_hit() {
        assert_eq!(load(zen4(), 1, 0x01).level, Level::L1);
        assert_eq!(load(zen4(), 1, 0x81).snoop, Snoop::Unknown);
        assert_eq!(load(zen4(), 1, 0x10_0081).snoop, Snoop::HitModified);
    }

    #[test]
    fn erratum_1293_distrusts_joined_misses() {
        let zen3 = Chip::example(0x19, 0x01, 0x3ff);

        assert_eq!(load(zen3, 3, 0x1_0081).level, Level::FillBuffer);
        assert_eq!(load(zen4(), 3, 0x1_0081).level, Level::L2);
    }
}
