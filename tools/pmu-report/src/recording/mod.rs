// SPDX-License-Identifier: GPL-2.0

//! The `perf.data` container, in file and in pipe mode.
//!
//! `linux-perf-event-reader` supplies the record layouts. Its companion for files is not used: it
//! refuses a truncated file, and depends on a crate whose licence does not suit GPL-2.0.

mod event;
mod fields;
mod frames;
mod header;
mod numbers;
mod order;
mod record;
mod sample;
mod sections;

use std::io::{self, BufReader, Read, Seek, Write};

use anyhow::{bail, ensure, Context, Result};
use linux_perf_event_reader::Endianness;
use linux_perf_event_reader::RecordType;

use crate::output::Warnings;
pub(crate) use event::Event;
pub(crate) use fields::Fields;
use frames::Frame;
pub(crate) use header::{Arch, Header};
use numbers::kind;
use order::TimeOrder;
pub(crate) use record::{Loss, Record};
pub(crate) use sample::{Registers, Sample};

const PIPE_HEADER_SIZE: u64 = 16;
/// A pipe can declare events without end, and each costs memory.
const EVENT_LIMIT: usize = 1 << 16;

/// A recording whose records are still to be read.
pub struct Recording {
    header: Header,
    data: Box<dyn Read>,
    data_offset: u64,
}

/// The start that both modes share.
struct Preamble {
    bytes: Vec<u8>,
    endian: Endianness,
    is_pipe: bool,
}

impl Preamble {
    fn read(input: &mut impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(PIPE_HEADER_SIZE).read_to_end(&mut bytes)?;
        ensure!(!bytes.is_empty(), "not a perf.data file: it is empty");
        let endian = match bytes.first_chunk() {
            Some(b"PERFILE2") => Endianness::LittleEndian,
            Some(b"2ELIFREP") => Endianness::BigEndian,
            Some(b"PERFFILE") => bail!("version 1 of the perf.data format is not supported"),
            _ => bail!("not a perf.data file: it does not start with PERFILE2"),
        };
        let is_pipe = match Fields::new(&bytes[8..], endian).u64() {
            Some(PIPE_HEADER_SIZE) => true,
            Some(sections::FILE_HEADER_SIZE..) => false,
            Some(size) => bail!("not a perf.data file: its header claims to be {size} bytes"),
            None => bail!("the file header is incomplete"),
        };
        Ok(Self {
            bytes,
            endian,
            is_pipe,
        })
    }
}

impl Recording {
    /// Opens a recording of either mode.
    pub fn from_file(mut file: impl Read + Seek + 'static, warnings: &Warnings) -> Result<Self> {
        let preamble = Preamble::read(&mut file)?;
        if preamble.is_pipe {
            return Ok(Self::from_pipe(file, preamble.endian));
        }
        let mut header = Header::new(preamble.endian);
        let (data_offset, size) = sections::read(&mut file, &mut header, warnings)?;
        Ok(Self {
            header,
            data: Box::new(file.take(size)),
            data_offset,
        })
    }

    /// Opens input that cannot seek. File mode needs to, so it goes through a temporary file.
    pub fn from_stream(mut stream: impl Read + 'static, warnings: &Warnings) -> Result<Self> {
        let preamble = Preamble::read(&mut stream)?;
        if preamble.is_pipe {
            return Ok(Self::from_pipe(stream, preamble.endian));
        }
        let copy = tempfile::tempfile().and_then(|mut copy| {
            copy.write_all(&preamble.bytes)?;
            io::copy(&mut stream, &mut copy)?;
            copy.rewind()?;
            Ok(copy)
        });
        let copy = copy.context("cannot copy the input to a temporary file")?;
        Self::from_file(copy, warnings)
    }

    fn from_pipe(data: impl Read + 'static, endian: Endianness) -> Self {
        Self {
            header: Header::new(endian),
            data: Box::new(data),
            data_offset: PIPE_HEADER_SIZE,
        }
    }

    /// Shows `visit` each record in order of time, and returns the complete header.
    pub(crate) fn read(
        self,
        warnings: &Warnings,
        visit: impl FnMut(&Header, Record) -> Result<()>,
    ) -> Result<Header> {
        let endian = self.header.endian;
        let data = BufReader::with_capacity(256 << 10, self.data);
        let mut order = TimeOrder::default();
        let mut reader = Reader {
            header: self.header,
            visit,
            malformed: 0,
            orphans: 0,
        };

        frames::for_each(
            data,
            self.data_offset,
            endian,
            warnings,
            |frame| match frame.kind.0 {
                kind::FIRST.. => reader.accept_from_perf(frame, &mut order),
                _ => reader.accept_from_kernel(frame, &mut order),
            },
        )?;
        order.release(u64::MAX, |event, frame| reader.deliver(event, frame))?;

        ensure!(
            !reader.header.events.is_empty(),
            "the recording describes no event"
        );
        if reader.malformed > 0 {
            warnings.add(format!("malformed records skipped: {}", reader.malformed));
        }
        if reader.orphans > 0 {
            warnings.add(format!(
                "records skipped because they belong to no known event: {}",
                reader.orphans
            ));
        }
        if order.overtaken {
            warnings.add("the records are too far out of order; some samples may be unresolved");
        }
        Ok(reader.header)
    }
}

struct Reader<V> {
    header: Header,
    visit: V,
    malformed: u64,
    orphans: u64,
}

impl<V: FnMut(&Header, Record) -> Result<()>> Reader<V> {
    fn accept_from_perf(&mut self, frame: Frame, order: &mut TimeOrder) -> Result<()> {
        let body = Fields::new(frame.body, self.header.endian);
        match frame.kind.0 {
            kind::FINISHED_ROUND => order.finish_round(|event, frame| self.deliver(event, frame)),
            kind::AUXTRACE_INFO => (self.visit)(&self.header, Record::AuxtraceInfo(body)),
            kind => {
                let added = self.header.add_record(kind, frame.misc, body);
                self.malformed += u64::from(added.is_none());
                ensure!(
                    self.header.events.len() <= EVENT_LIMIT,
                    "the recording is over the limit of {EVENT_LIMIT} events"
                );
                Ok(())
            }
        }
    }

    fn accept_from_kernel(&mut self, frame: Frame, order: &mut TimeOrder) -> Result<()> {
        let events = &self.header.events;
        // perf sees to it that all events keep their ID in the same place.
        let id = events
            .first()
            .and_then(|first| frame.with_layout(&first.layout).id());
        let Some(event) = self.header.event_index(id) else {
            self.orphans += 1;
            return Ok(());
        };

        let layout = &events[event].layout;
        match frame.with_layout(layout).timestamp() {
            // If only samples have a time, holding them back would let later mappings overtake them.
            Some(time @ 1..) if layout.nonsample_record_time_offset_from_end.is_some() => order
                .push(time, event, frame, |event, frame| {
                    self.deliver(event, frame)
                }),
            _ => self.deliver(event, frame),
        }
    }

    fn deliver(&mut self, event: usize, frame: Frame) -> Result<()> {
        let layout = &self.header.events[event].layout;
        let sample;
        let record = if frame.kind == RecordType::SAMPLE {
            let body = Fields::new(frame.body, layout.endian);
            sample = Sample::parse(event, layout, frame.misc, body);
            sample.as_ref().map(Record::Sample)
        } else {
            Record::parse(layout, frame)
        };
        match record {
            Some(record) => (self.visit)(&self.header, record),
            None => {
                self.malformed += 1;
                Ok(())
            }
        }
    }
}
