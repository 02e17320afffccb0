// SPDX-License-Identifier: GPL-2.0

//! What differs between AMD processors, and between the kernels that drive them.

use crate::recording::Header;

/// The IBS capabilities (CPUID 0x8000001B, EAX), which start every raw sample.
#[derive(Clone, Copy)]
pub(super) struct Caps(pub(super) u32);

#[derive(Clone, Copy)]
pub(super) enum Cap {
    Available = 0,
    BranchTarget = 5,
    RipInvalidCheck = 7,
    BranchFuse = 8,
    FetchCtlExtended = 9,
    OpData4 = 10,
    Zen4 = 11,
    LoadLatencyFilter = 12,
    StreamingStoreAndSocket = 16,
    DtlbPageSize = 19,
}

impl Caps {
    pub(super) fn has(self, cap: Cap) -> bool {
        self.0 >> cap as u32 & 1 != 0
    }

    /// How many registers an op sample has beyond the seven of every processor.
    pub(super) fn optional_op_registers(self) -> usize {
        usize::from(self.has(Cap::BranchTarget)) + usize::from(self.has(Cap::OpData4))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Machine {
    /// The family and model, if the recording names an AMD processor.
    pub(super) cpu: Option<(u32, u32)>,
    /// The version of Linux, if the recording says.
    pub(super) kernel: Option<(u32, u32)>,
}

impl Machine {
    pub(super) fn of(header: &Header) -> Self {
        let cpuid = header.cpuid.as_deref().unwrap_or("");
        let cpu = cpuid
            .strip_prefix("AuthenticAMD")
            .or_else(|| cpuid.strip_prefix("HygonGenuine"));
        let release = header.kernel_release.as_deref();
        Self {
            cpu: cpu.and_then(first_two_numbers),
            kernel: release.and_then(first_two_numbers),
        }
    }

    /// Whether the kernel is older than 5.10. Those may put op registers after a fetch sample.
    pub(super) fn has_old_kernel(self) -> Option<bool> {
        self.kernel.map(|version| version < (5, 10))
    }

    /// Family 12h, and Family 15h before model 30h.
    pub(super) fn is_llano_or_bulldozer(self) -> bool {
        matches!(self.cpu, Some((0x12, _) | (0x15, ..0x30)))
    }

    /// Whether an op has the microcode bit, and DATA3 bits 20 to 31 and 48 to 63, as AMD's IBS
    /// Toolkit lists them. Family 10h is the only one without the RIP check.
    pub(super) fn has_later_op_bits(self, caps: Caps) -> bool {
        caps.has(Cap::RipInvalidCheck) && !self.is_llano_or_bulldozer()
    }

    /// A branch target may be wrong, and a hit may claim that a miss was pending.
    pub(super) fn has_erratum_717(self) -> bool {
        matches!(self.cpu, Some((0x15, ..0x10)))
    }

    /// The bits about the L2 TLB are set, but never cleared.
    pub(super) fn has_erratum_718(self) -> bool {
        matches!(self.cpu, Some((0x15, ..0x20)))
    }

    /// Errata 1197 (fetch address), 1238 (instruction-cache miss), 1293 (data source) and 1347
    /// (page size).
    pub(super) fn has_zen3_errata(self) -> bool {
        matches!(self.cpu, Some((0x19, ..=0xf)))
    }

    pub(super) fn reports_node(self) -> bool {
        !matches!(self.cpu, Some((0x14 | 0x16, _)))
    }

    pub(super) fn reports_cache_line_state(self) -> bool {
        self.reports_node() && !matches!(self.cpu, Some((0x19, ..=0xf | 0x20..=0x5f)))
    }

    pub(super) fn fetch_status_needs_physical_address(self) -> bool {
        matches!(
            self.cpu,
            Some((0x1a, 0x50..=0x5f | 0x80..=0xaf | 0xc0..=0xcf) | (0x1b.., _))
        )
    }
}

fn first_two_numbers(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok());
    numbers.next().zip(numbers.next())
}
