// SPDX-License-Identifier: GPL-2.0

//! The samples that the check asks for, as `perf_event_open(2)` lays them out.

const IP: u64 = 1 << 0;
const TID: u64 = 1 << 1;
const ADDR: u64 = 1 << 3;
const READ: u64 = 1 << 4;
const CPU: u64 = 1 << 7;
const PERIOD: u64 = 1 << 8;
const RAW: u64 = 1 << 10;
const WEIGHT: u64 = 1 << 14;
const DATA_SRC: u64 = 1 << 15;
const REGS_INTR: u64 = 1 << 18;

/// `PERF_RECORD_MISC_*`.
pub(crate) mod mode {
    pub(crate) const KERNEL: u16 = 1;
    pub(crate) const USER: u16 = 2;
    pub(crate) const GUEST_KERNEL: u16 = 4;
    pub(crate) const GUEST_USER: u16 = 5;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hardware {
    IbsOp,
    IbsFetch,
    TraceImc,
    Sier,
}

impl Hardware {
    pub(crate) fn sample_type(self) -> u64 {
        let extra = match self {
            Self::IbsOp => READ | RAW | ADDR | WEIGHT | DATA_SRC,
            Self::IbsFetch => READ | RAW,
            // Other fields can crash the C driver.
            Self::TraceImc => 0,
            Self::Sier => RAW | REGS_INTR,
        };

        IP | TID | CPU | PERIOD | extra
    }
}

/// A field that was not asked for is 0.
#[derive(Default)]
pub(crate) struct Sample {
    pub(crate) bytes: usize,
    pub(crate) mode: u16,
    pub(crate) ip: u64,
    pub(crate) pid: u32,
    pub(crate) address: u64,
    pub(crate) cpu: u32,
    pub(crate) period: u64,
    pub(crate) count: u64,
    pub(crate) raw: Vec<u8>,
    pub(crate) weight: u64,
    pub(crate) data_source: u64,
    pub(crate) sier: u64,
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;

    *bytes = rest;
    Some(*first)
}

impl Sample {
    /// Returns `None` unless `record`, with its header, holds exactly the fields of `hardware`.
    pub(crate) fn parse(hardware: Hardware, mut record: &[u8]) -> Option<Self> {
        let has = |field| hardware.sample_type() & field != 0;
        let word = |field, rest: &mut &[u8]| match has(field) {
            true => take(rest).map(u64::from_le_bytes),
            false => Some(0),
        };
        let (bytes, rest) = (record.len(), &mut record);
        let sample = Self {
            bytes,
            mode: u16::from(take::<8>(rest)?[4] & 7),
            ip: word(IP, rest)?,
            pid: word(TID, rest)? as u32,
            address: word(ADDR, rest)?,
            cpu: word(CPU, rest)? as u32,
            period: word(PERIOD, rest)?,
            count: word(READ, rest)?,
            raw: if has(RAW) {
                let length = u32::from_le_bytes(take(rest)?) as usize;
                let raw;

                (raw, *rest) = rest.split_at_checked(length)?;
                raw.into()
            } else {
                Vec::new()
            },
            weight: word(WEIGHT, rest)?,
            data_source: word(DATA_SRC, rest)?,
            // The registers follow a word that names their ABI.
            sier: word(REGS_INTR, rest).and(word(REGS_INTR, rest))?,
        };

        rest.is_empty().then_some(sample)
    }

    /// The word that starts the raw data of IBS: what the processor can do.
    pub(crate) fn ibs_capabilities(&self) -> u32 {
        take(&mut &self.raw[..]).map_or(0, u32::from_le_bytes)
    }

    /// The registers that follow it, and 0 for those beyond its end.
    pub(crate) fn ibs_registers<const N: usize>(&self) -> [u64; N] {
        let mut rest = self.raw.get(4..).unwrap_or_default();

        [(); N].map(|()| take(&mut rest).map_or(0, u64::from_le_bytes))
    }
}
