// SPDX-License-Identifier: GPL-2.0

//! Cuts the data of a recording into records, and unpacks the compressed ones.

use std::io::{self, BufRead, BufReader, Read, Seek};

use anyhow::Result;
use linux_perf_event_reader::Endianness;
use linux_perf_event_reader::{RecordParseInfo, RecordType};
use zstd::stream::raw::{Decoder, Operation};

use super::numbers::kind;
use super::Fields;
use crate::output::Warnings;

const HEADER_SIZE: usize = 8;
const BUFFER_SIZE: usize = 64 << 10;
/// Android's simpleperf numbers its own records from here, and gives them a 32-bit size.
const SIMPLEPERF_TYPES: std::ops::Range<u32> = 0x8000..0x8080;
/// The kernel's types end at 64, and perf's own leave room to grow below this.
const PERF_TYPES: std::ops::Range<u32> = 1..256;

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) kind: RecordType,
    pub(super) misc: u16,
    pub(super) body: &'a [u8],
}

impl Frame<'_> {
    #[inline]
    pub(super) fn id(self, layout: &RecordParseInfo) -> Option<u64> {
        let ids = &layout.id_parse_info;
        self.word(
            layout,
            ids.sample_record_id_offset_from_start,
            ids.nonsample_record_id_offset_from_end,
        )
    }

    #[inline]
    pub(super) fn time(self, layout: &RecordParseInfo) -> Option<u64> {
        self.word(
            layout,
            layout.sample_record_time_offset_from_start,
            layout.nonsample_record_time_offset_from_end,
        )
    }

    /// A sample has such a word near its start, and any other record near its end.
    #[inline]
    fn word(
        self,
        layout: &RecordParseInfo,
        from_start: Option<u8>,
        from_end: Option<u8>,
    ) -> Option<u64> {
        let offset = match self.kind {
            RecordType::SAMPLE => from_start?.into(),
            _ => self.body.len().checked_sub(from_end?.into())?,
        };
        Fields::new(self.body.get(offset..)?, layout.endian).u64()
    }
}

/// Parses a record header into a frame without a body, and the size of the body.
#[inline]
fn parse_header(bytes: &[u8], endian: Endianness) -> Option<(Frame<'static>, usize)> {
    let mut fields = Fields::new(bytes, endian);
    let (kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
    let size = match kind {
        _ if PERF_TYPES.contains(&kind) => usize::from(size),
        _ if SIMPLEPERF_TYPES.contains(&kind) => usize::from(misc) << 16 | usize::from(size),
        _ => return None,
    };
    let frame = Frame {
        kind: RecordType(kind),
        misc,
        body: &[],
    };
    Some((frame, size.checked_sub(HEADER_SIZE)?))
}

/// The size of the data that follows a record without being counted in its header.
fn trailer_size(frame: Frame, endian: Endianness) -> Option<u64> {
    let mut body = Fields::new(frame.body, endian);
    match frame.kind.0 {
        kind::AUXTRACE => body.u64(),
        kind::TRACING_DATA => body.u32().map(u64::from),
        _ => None,
    }
}

/// Joins the two traits, because a `dyn` type can name only one.
pub(super) trait Input: Read + Seek + 'static {}

impl<T: Read + Seek + 'static> Input for T {}

/// The records of one file or stream.
pub(super) struct Frames {
    input: BufReader<Box<dyn Input>>,
    endian: Endianness,
    offset: u64,
    /// Where the records ended when the file was opened. A stream has no end, and cannot seek.
    end: Option<u64>,
    /// What warnings start with.
    prefix: String,
    unpacker: Option<Unpacker>,
    bytes: Vec<u8>,
}

impl Frames {
    pub(super) fn new(
        input: impl Input,
        endian: Endianness,
        offset: u64,
        end: Option<u64>,
    ) -> Self {
        Self {
            input: BufReader::with_capacity(BUFFER_SIZE, Box::new(input)),
            endian,
            offset,
            end,
            prefix: String::new(),
            unpacker: None,
            bytes: Vec::new(),
        }
    }

    pub(super) fn named(self, name: String) -> Self {
        let prefix = name + ": ";
        Self { prefix, ..self }
    }

    /// Shows `visit` the next record, or those packed in it. Gives `false` at the end, which
    /// damage brings forward, with a warning.
    #[inline]
    pub(super) fn step(
        &mut self,
        warnings: &Warnings,
        mut visit: impl FnMut(Frame) -> Result<()>,
    ) -> Result<bool> {
        // Nearly every record is the kernel's and lies whole in the buffer, so needs no copy.
        let buffered = self.input.buffer();
        if let Some((frame, size)) = parse_header(buffered, self.endian) {
            if let (..kind::FIRST, Some(body)) = (frame.kind.0, buffered[HEADER_SIZE..].get(..size))
            {
                visit(Frame { body, ..frame })?;
                self.input.consume(HEADER_SIZE + size);
                self.offset += (HEADER_SIZE + size) as u64;
                return Ok(true);
            }
        }

        let offset = self.offset;
        let damage = match self.read_record(&mut visit)? {
            Step::Record => return Ok(true),
            Step::End if self.end.is_none_or(|end| offset >= end) => return Ok(false),
            Step::End => format!("the file was truncated at offset {offset} while it was read"),
            Step::Truncated => format!("the record at offset {offset} is truncated"),
            Step::Junk => format!("ignored everything from offset {offset}: junk, not a record"),
            Step::BadCompression => {
                format!("ignored everything from offset {offset}: damaged compressed data")
            }
        };
        warnings.add(format!("{}{damage}", self.prefix));
        Ok(false)
    }

    fn read_record(&mut self, visit: &mut impl FnMut(Frame) -> Result<()>) -> Result<Step> {
        let (input, bytes) = (&mut self.input, &mut self.bytes);
        if !read_fully(input, HEADER_SIZE, bytes)? {
            let unpacked_all = self.unpacker.as_ref().is_none_or(|u| u.pending.is_empty());
            return Ok(match bytes.is_empty() && unpacked_all {
                true => Step::End,
                false => Step::Truncated,
            });
        }
        let Some((frame, size)) = parse_header(bytes, self.endian) else {
            return Ok(Step::Junk);
        };
        if !read_fully(input, size, bytes)? {
            return Ok(Step::Truncated);
        }
        let frame = Frame {
            body: bytes,
            ..frame
        };

        if matches!(frame.kind.0, kind::COMPRESSED | kind::COMPRESSED2) {
            let unpacker = match &mut self.unpacker {
                Some(unpacker) => unpacker,
                none => none.insert(Unpacker::new(self.endian)?),
            };
            if !unpacker.unpack(frame, visit)? {
                return Ok(Step::BadCompression);
            }
        } else {
            visit(frame)?;
        }

        let trailer = trailer_size(frame, self.endian).unwrap_or(0);
        self.offset += (HEADER_SIZE + size) as u64;
        if trailer > 0 && !self.skip(trailer)? {
            return Ok(Step::Truncated);
        }
        self.offset += trailer;
        Ok(Step::Record)
    }

    /// Moves past so many `bytes`, or gives `false` if fewer are left. A hardware trace can be
    /// gigabytes, so in a file this seeks instead of reading.
    fn skip(&mut self, bytes: u64) -> io::Result<bool> {
        match self.end {
            Some(end) if bytes > end.saturating_sub(self.offset) => Ok(false),
            Some(_) => self.input.seek_relative(bytes as i64).map(|()| true),
            None => Ok(io::copy(&mut (&mut self.input).take(bytes), &mut io::sink())? == bytes),
        }
    }
}

enum Step {
    Record,
    End,
    Truncated,
    Junk,
    BadCompression,
}

/// Replaces `bytes` with the next `len` bytes, or as many as there are. It grows only as they come.
fn read_fully(input: &mut impl BufRead, len: usize, bytes: &mut Vec<u8>) -> io::Result<bool> {
    bytes.clear();
    while bytes.len() < len {
        let available = input.fill_buf()?;
        let count = available.len().min(len - bytes.len());
        if count == 0 {
            return Ok(false);
        }
        bytes.extend_from_slice(&available[..count]);
        input.consume(count);
    }
    Ok(true)
}

/// The compressed records of a recording form one zstd stream, cut without regard to its contents.
struct Unpacker {
    decoder: Decoder<'static>,
    endian: Endianness,
    /// The start of a record whose end is still to come.
    pending: Vec<u8>,
    chunk: Vec<u8>,
}

impl Unpacker {
    fn new(endian: Endianness) -> io::Result<Self> {
        Ok(Self {
            decoder: Decoder::new()?,
            endian,
            pending: Vec::new(),
            chunk: vec![0; 128 << 10],
        })
    }

    /// Gives `false` if the stream is damaged.
    fn unpack(
        &mut self,
        frame: Frame,
        visit: &mut impl FnMut(Frame) -> Result<()>,
    ) -> Result<bool> {
        let mut body = Fields::new(frame.body, self.endian);
        if frame.kind.0 == kind::COMPRESSED2 {
            match body.u64().and_then(|size| body.take(size)) {
                Some(unpadded) => body = unpadded,
                None => return Ok(false),
            }
        }

        let mut packed = body.rest();
        loop {
            let Ok(status) = self.decoder.run_on_buffers(packed, &mut self.chunk) else {
                return Ok(false);
            };
            packed = &packed[status.bytes_read..];
            self.pending
                .extend_from_slice(&self.chunk[..status.bytes_written]);
            if !self.visit_complete(visit)? {
                return Ok(false);
            }
            if packed.is_empty() && status.bytes_written < self.chunk.len() {
                return Ok(true);
            }
        }
    }

    fn visit_complete(&mut self, visit: &mut impl FnMut(Frame) -> Result<()>) -> Result<bool> {
        let mut rest = &self.pending[..];
        while let Some((header, after_header)) = rest.split_at_checked(HEADER_SIZE) {
            let parsed = parse_header(header, self.endian);
            // Only perf compresses, so a 32-bit size would just let `pending` swell.
            let Some((frame, size)) = parsed.filter(|(f, _)| PERF_TYPES.contains(&f.kind.0)) else {
                return Ok(false);
            };
            let Some((body, after_body)) = after_header.split_at_checked(size) else {
                break;
            };
            visit(Frame { body, ..frame })?;
            rest = after_body;
        }
        self.pending.drain(..self.pending.len() - rest.len());
        Ok(true)
    }
}
