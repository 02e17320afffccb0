// SPDX-License-Identifier: GPL-2.0

//! Constructs IBS recordings.

use super::writer::*;

pub struct Profile {
    pub name: &'static str,
    pub cpuid: &'static str,
    pub caps: u32,
}

const fn profile(name: &'static str, cpuid: &'static str, caps: u32) -> Profile {
    Profile { name, cpuid, caps }
}

pub const FAM10H: Profile = profile("fam10h", "AuthenticAMD,16,9,1", 0x1f);
pub const FAM16H: Profile = profile("fam16h", "AuthenticAMD,22,0,1", 0xff);
pub const EXCAVATOR: Profile = profile("excavator", "AuthenticAMD,21,96,1", 0x7ff);
pub const ZEN2: Profile = profile("zen2", "AuthenticAMD,23,49,0", 0x3ff);
pub const ZEN3: Profile = profile("zen3", "AuthenticAMD,25,1,1", 0x3ff);
pub const ZEN4: Profile = profile("zen4", "AuthenticAMD,25,17,1", 0xbff);
pub const ZEN5: Profile = profile("zen5", "AuthenticAMD,26,2,1", 0x81bff);
pub const NEXT: Profile = profile("next", "AuthenticAMD,26,80,0", 0x9fbff);
pub const PROFILES: [Profile; 8] = [FAM10H, FAM16H, EXCAVATOR, ZEN2, ZEN3, ZEN4, ZEN5, NEXT];

/// Enabled and valid.
pub const OP_CTL: u64 = 0x6_186a;
pub const FETCH_CTL: u64 = 3 << 48;

impl Profile {
    /// A recording whose event 0 is `ibs_op`, and event 1 `ibs_fetch`.
    pub fn writer(&self) -> Writer {
        let events = [
            Event::new("ibs_op//", TYPE_IBS_OP, 0, SAMPLE_RAW),
            Event::new("ibs_fetch//", TYPE_IBS_FETCH, 0, SAMPLE_RAW),
        ];
        let mut writer = Writer::new(false, "x86_64", self.cpuid, &events);

        // perf takes the capabilities from here, and not from the samples.
        let sysfs_caps = [
            (11, "zen4_ibs_extensions"),
            (12, "ldlat"),
            (16, "rmtsocket"),
            (16, "strmst"),
            (19, "dtlb_pgsize"),
        ];
        let present = sysfs_caps.iter().filter(|cap| self.has(cap.0));
        if self.has(11) {
            writer.feature(FEATURE_PMU_CAPS, |b| {
                b.u32(1).u32(present.clone().count() as u32);
                let b = present.fold(b, |b, cap| b.string(cap.1).string("1"));
                b.string("ibs_op")
            });
        }
        writer
    }

    fn has(&self, cap: u32) -> bool {
        self.caps >> cap & 1 != 0
    }

    /// Takes CTL, RIP, DATA, DATA2, DATA3, both addresses, the branch target and DATA4, and writes
    /// those that the processor has.
    pub fn op(&self, writer: &mut Writer, registers: [u64; 9]) {
        let count = 7 + usize::from(self.has(5)) + usize::from(self.has(10));
        writer.event = 0;
        self.raw_sample(writer, &registers[..count]);
    }

    /// Takes CTL, both addresses and the extended control register.
    pub fn fetch(&self, writer: &mut Writer, registers: [u64; 4]) {
        writer.event = 1;
        self.raw_sample(writer, &registers[..3 + usize::from(self.has(9))]);
    }

    pub fn raw_sample(&self, writer: &mut Writer, registers: &[u64]) {
        writer.sample(registers[1], |b| {
            b.sized(|b| b.u32(self.caps).words(registers))
        });
    }

    /// A valid op sample and a valid fetch sample, with every other bit random.
    pub fn random_samples(&self, writer: &mut Writer, rng: &mut fastrand::Rng) {
        let mut op = [0; 9].map(|_| rng.u64(..));
        op[0] |= OP_CTL;
        self.op(writer, op);
        let ctl = rng.u64(..) | FETCH_CTL;
        self.fetch(writer, [ctl, rng.u64(..), rng.u64(..), rng.u64(..1 << 16)]);
    }
}
