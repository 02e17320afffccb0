// SPDX-License-Identifier: GPL-2.0

//! What the Sampled Instruction Event Register says of an instruction.
//!
//! Bit 0 is the least significant, unlike in IBM's manuals.

use super::generation::Generation::{self, Power10, Power8};
use super::labels::{Aspect, Hazard, Label, Origin};
use crate::output::{Describe, Hex, Sink};

const LOAD: u8 = 1;
const STORE: u8 = 2;
const BRANCH: u8 = 3;
const LARX_STCX: u8 = 7;

#[derive(Clone, Copy, Default)]
pub(crate) struct Sier {
    pub(super) generation: Generation,
    pub(super) bits: u64,
}

impl Sier {
    /// Gives `None` where the register does not say, or has a reserved value.
    pub(crate) fn value(self, aspect: Aspect) -> Option<&'static Label> {
        let address_is_valid = self.bit(22);
        if !address_is_valid {
            return None;
        }
        aspect.label(match aspect {
            Aspect::Instruction => self.instruction(),
            Aspect::Hazard => self.hazard()? as u8,
            Aspect::Stall => self.tells_stalls().then(|| self.field(60, 57))?,
            Aspect::Icache => self.field(14, 12),
            Aspect::Branch => (self.instruction() == BRANCH).then(|| 1 + self.field(11, 11))?,
            Aspect::DataSource => self.origin()? as u8,
        })
    }

    /// Whether `aspect` cost time, if the processor would have said so.
    pub(crate) fn was_harmful(self, aspect: Aspect) -> Option<bool> {
        let says_anything = || Aspect::ALL.iter().any(|&a| self.value(a).is_some());
        match (self.value(aspect), aspect) {
            (Some(label), _) => Some(label.cure.is_some()),
            (None, Aspect::Hazard) => says_anything().then_some(false),
            (None, Aspect::Stall) => (self.tells_stalls() && says_anything()).then_some(false),
            (None, _) => None,
        }
    }

    fn bit(self, bit: u32) -> bool {
        self.field(bit, bit) != 0
    }

    fn field(self, high: u32, low: u32) -> u8 {
        (self.bits << (63 - high) >> (63 - high + low)) as u8
    }

    fn tells_stalls(self) -> bool {
        self.generation != Power10
    }

    fn instruction(self) -> u8 {
        match self.field(17, 15) {
            LARX_STCX if self.generation != Power10 => 0,
            kind => kind,
        }
    }

    /// The most specific of those that the register shows.
    fn hazard(self) -> Option<Hazard> {
        let (mispredicted, derat_miss) = (self.bit(10), self.bit(7));
        let is_power8 = self.generation == Power8;
        let is_access = matches!(self.instruction(), LOAD | STORE | LARX_STCX);
        let reject = if is_power8 { self.field(28, 27) } else { 0 };

        Some(match (self.field(9, 8), is_access, reject, derat_miss) {
            (1, ..) if mispredicted => Hazard::Direction,
            (2, ..) if mispredicted => Hazard::TargetAddress,
            (_, true, 0, true) if is_power8 => Hazard::EratMiss,
            (_, true, 0, true) => Hazard::DeratMiss,
            (_, true, 1, false) => Hazard::QueueFull,
            (_, true, 1, true) => Hazard::QueueFullDeratMiss,
            (_, true, 2, false) => Hazard::LoadHitStore,
            (_, true, 2, true) => Hazard::LoadHitStoreDeratMiss,
            (_, true, 3, false) => Hazard::Retry,
            (_, true, 3, true) => Hazard::RetryDeratMiss,
            _ if is_power8 && self.bit(30) => Hazard::ResourceCollision,
            _ if is_power8 && self.bit(31) => Hazard::SourceUnavailable,
            _ => mispredicted.then_some(Hazard::Mispredict)?,
        })
    }

    /// The encodings are those of `isa207_find_source()` in Linux.
    fn origin(self) -> Option<Origin> {
        if !matches!(self.instruction(), LOAD | LARX_STCX) {
            return None;
        }
        let is_power10 = self.generation == Power10;
        Some(match (self.field(3, 1), self.field(55, 53), is_power10) {
            (1, ..) => Origin::L1,
            (2, ..) => Origin::L2,
            (3, ..) => Origin::L3,
            (4, 1, _) | (4, 0, false) => Origin::Dram,
            (4, 2 | 3 | 5 | 7, true) => Origin::PersistentMemory,
            (4, 2.., _) => Origin::RemoteDram,
            (5, ..=5, _) | (5, _, true) => Origin::PeerCache,
            (6, ..=3, _) | (6, _, false) => Origin::RemoteCache,
            (7, ..) => Origin::BeyondL1,
            _ => return None,
        })
    }
}

impl Describe for Sier {
    fn describe(&self, sink: &mut impl Sink) {
        sink.put("cpu", self.generation.name().into());
        sink.put("sier", Hex(self.bits).into());
        for aspect in Aspect::ALL {
            let name = self.value(aspect).map(|label| label.name);
            sink.put(aspect.name(), name.into());
        }
    }
}
