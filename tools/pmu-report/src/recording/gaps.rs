// SPDX-License-Identifier: GPL-2.0

//! Counts what a recording missed: lost records, and the times that the kernel held sampling back.

use linux_perf_event_reader::{RecordParseInfo, RecordType};

use super::frames::Frame;
use super::sample::FORMAT_LOST;
use super::Fields;
use crate::output::Warnings;

const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;

#[derive(Default)]
pub(crate) struct Gaps {
    /// The kernel found the ring buffer full.
    buffer_full: u64,
    /// perf read `buffer_full` from the events once more as it finished.
    final_tally: u64,
    /// The hardware or its driver dropped samples.
    dropped: u64,
    pub(crate) throttled: u64,
    pub(crate) unthrottled: u64,
}

impl Gaps {
    /// Counts `frame` if it tells of a gap. Gives `None` if it is malformed.
    pub(super) fn add(&mut self, layout: &RecordParseInfo, frame: Frame) -> Option<()> {
        let mut fields = Fields::new(frame.body, layout.endian);
        let (counter, amount) = match frame.kind {
            RecordType::LOST => {
                let _id = fields.u64()?;
                (&mut self.buffer_full, fields.u64()?)
            }
            // What a filter of the user's rejects is not lost.
            RecordType::LOST_SAMPLES if frame.misc & MISC_LOST_SAMPLES_BPF == 0 => {
                let timeless = frame.time(layout).unwrap_or(0) == 0;
                match timeless && layout.read_format.contains(FORMAT_LOST) {
                    true => (&mut self.final_tally, fields.u64()?),
                    false => (&mut self.dropped, fields.u64()?),
                }
            }
            RecordType::THROTTLE => (&mut self.throttled, 1),
            RecordType::UNTHROTTLE => (&mut self.unthrottled, 1),
            _ => return Some(()),
        };
        *counter = counter.saturating_add(amount);
        Some(())
    }

    pub(crate) fn lost(&self) -> u64 {
        // The two count the same loss, but only the tally sees what was lost at the very end.
        let overflowed = self.buffer_full.max(self.final_tally);
        overflowed.saturating_add(self.dropped)
    }

    pub(super) fn warn(&self, warnings: &Warnings) {
        if self.lost() > 0 {
            warnings.add(format!(
                "records lost while recording: {}; \
                 a longer period (-c) or larger buffers (-m) help",
                self.lost()
            ));
        }
        if self.throttled > 0 {
            warnings.add(format!(
                "times that the kernel throttled sampling: {}; busy stretches are under-counted, \
                 so record with a longer period (-c) or a lower frequency (-F)",
                self.throttled
            ));
        }
    }
}
