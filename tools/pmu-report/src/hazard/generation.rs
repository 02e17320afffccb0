// SPDX-License-Identifier: GPL-2.0

//! Which layout of the SIER a POWER processor has.

use crate::recording::Header;

/// The values are those of `enum perf_hazard_cpu`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Generation {
    Power8 = 8,
    Power9 = 9,
    /// And all later ones.
    #[default]
    Power10 = 10,
}

impl Generation {
    pub(super) fn from_payload(cpu: u8) -> Option<Self> {
        let all = [Self::Power8, Self::Power9, Self::Power10];
        all.into_iter().find(|&generation| generation as u8 == cpu)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Power8 => "power8",
            Self::Power9 => "power9",
            Self::Power10 => "power10",
        }
    }

    /// perf records the two halves of the PVR in decimal, as `version,revision`. That register
    /// names the real processor in a compatibility mode too, and Linux picks the PMU by it.
    pub(super) fn of(header: &Header) -> Option<Self> {
        let (version, _revision) = header.cpuid.as_ref()?.split_once(',')?;
        match version.parse().ok()? {
            // POWER8E, POWER8NVL, POWER8 and HX-C2000.
            0x4b..=0x4d | 0x66 => Some(Self::Power8),
            0x4e => Some(Self::Power9),
            // POWER10, Power11 and Power12.
            0x80 | 0x82 | 0x83 => Some(Self::Power10),
            _ => is_compatible(header.cpu_description.as_ref()?).then_some(Self::Power10),
        }
    }
}

/// Whether a processor that is too new to be known runs in a mode in which Linux has a SIER for it.
fn is_compatible(description: &str) -> bool {
    let mode = description.split_once(" (architected)");
    mode.is_some_and(|(name, _)| matches!(name, "POWER9" | "POWER10" | "Power11" | "Power12"))
}
