// SPDX-License-Identifier: GPL-2.0

//! The records that the commands care about.

use linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_event_reader::{EventRecord, RawEventRecord, RecordParseInfo, RecordType};

use super::frames::Frame;
use super::sample::FORMAT_LOST;
use super::{Fields, Sample};

const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;
const MMAP2_BUILD_ID_LEN_OFFSET: usize = 32;

pub(crate) enum Record<'a> {
    Sample(&'a Sample<'a>),
    /// A mapping, a new name or a fork.
    Task {
        record: Box<EventRecord<'a>>,
        misc: u16,
    },
    Lost(Loss, u64),
    Throttle,
    Unthrottle,
    AuxtraceInfo(Fields<'a>),
    Other,
}

pub(crate) enum Loss {
    /// The kernel found the ring buffer full.
    BufferFull,
    /// perf read the count of [`Loss::BufferFull`] from the event once more as it finished.
    FinalTally,
    /// The hardware or its driver dropped samples.
    Dropped,
}

impl<'a> Frame<'a> {
    pub(super) fn with_layout(self, layout: &RecordParseInfo) -> RawEventRecord<'a> {
        RawEventRecord::new(self.kind, self.misc, self.body.into(), *layout)
    }
}

impl<'a> Record<'a> {
    /// Parses a record of the kernel other than a sample. Gives `None` if it is malformed.
    pub(super) fn parse(layout: &RecordParseInfo, frame: Frame<'a>) -> Option<Self> {
        let Frame { kind, misc, body } = frame;
        let mut fields = Fields::new(body, layout.endian);

        Some(match kind {
            // The reader crate would panic on this.
            RecordType::MMAP2
                if misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0
                    && *body.get(MMAP2_BUILD_ID_LEN_OFFSET)? > 20 =>
            {
                return None
            }
            RecordType::MMAP | RecordType::MMAP2 | RecordType::COMM | RecordType::FORK => {
                let record = Box::new(frame.with_layout(layout).parse().ok()?);
                Self::Task { record, misc }
            }
            RecordType::LOST => {
                let _id = fields.u64()?;
                Self::Lost(Loss::BufferFull, fields.u64()?)
            }
            // What a filter of the user's rejects is not lost.
            RecordType::LOST_SAMPLES if misc & MISC_LOST_SAMPLES_BPF == 0 => {
                let timeless = frame.with_layout(layout).timestamp().unwrap_or(0) == 0;
                let loss = match timeless && layout.read_format.contains(FORMAT_LOST) {
                    true => Loss::FinalTally,
                    false => Loss::Dropped,
                };
                Self::Lost(loss, fields.u64()?)
            }
            RecordType::THROTTLE => Self::Throttle,
            RecordType::UNTHROTTLE => Self::Unthrottle,
            _ => Self::Other,
        })
    }
}
