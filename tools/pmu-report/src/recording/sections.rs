// SPDX-License-Identifier: GPL-2.0

//! The sections of a file-mode recording: attributes, data, and features after the data.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{ensure, Context, Result};
use linux_perf_event_reader::Endianness;

use super::header::check_event_limit;
use super::numbers::feature;
use super::{Fields, Header};
use crate::output::Warnings;

pub(super) const FILE_HEADER_SIZE: u64 = 104;
/// The size of a [`Section`] in the file.
const SECTION_SIZE: u64 = 16;
/// Bounds the memory that a header can claim: room for 30 million event IDs.
const SECTION_LIMIT: u64 = 256 << 20;

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(fields: &mut Fields) -> Option<Self> {
        let (offset, size) = (fields.u64()?, fields.u64()?);
        Some(Self { offset, size })
    }

    fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// A bit for each feature that the file has.
struct FeatureSet([u64; 4]);

impl FeatureSet {
    fn has(&self, feature: u64) -> bool {
        self.0[feature as usize / 64] >> (feature % 64) & 1 != 0
    }

    fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        (0..256).filter(|&feature| self.has(feature))
    }
}

struct FileHeader {
    attr_entry_size: u64,
    attrs: Section,
    data: Section,
    features: FeatureSet,
}

impl FileHeader {
    fn parse(bytes: &[u8], endian: Endianness) -> Option<Self> {
        let mut fields = Fields::new(bytes, endian);
        let _magic_and_size = fields.take_words(2)?;
        let attr_entry_size = fields.u64()?;
        let attrs = Section::parse(&mut fields)?;
        let data = Section::parse(&mut fields)?;
        let _event_types = Section::parse(&mut fields)?;
        let mut features = FeatureSet([fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?]);

        // The bitmap is made of `unsigned long`, and the file does not state its size. perf always
        // records the host name, so that bit tells a 32-bit big-endian writer.
        let swapped = FeatureSet(features.0.map(|word| word.rotate_left(32)));
        if endian == Endianness::BigEndian
            && !features.has(feature::HOSTNAME)
            && swapped.has(feature::HOSTNAME)
        {
            features = swapped;
        }
        Some(Self {
            attr_entry_size,
            attrs,
            data,
            features,
        })
    }
}

struct SectionReader<'a, F> {
    file: &'a mut F,
    len: u64,
    endian: Endianness,
}

/// Fills `header` and seeks to the first record. Returns its offset and the size of the data.
pub(super) fn read(
    file: &mut (impl Read + Seek),
    len: u64,
    header: &mut Header,
    warnings: &Warnings,
) -> Result<(u64, u64)> {
    let endian = header.endian;
    let mut reader = SectionReader { file, len, endian };

    let bytes = reader
        .load(Section {
            offset: 0,
            size: FILE_HEADER_SIZE,
        })
        .context("the file header is incomplete")?;
    let layout = FileHeader::parse(&bytes, endian).context("the file header is incomplete")?;
    reader
        .read_events(&layout, header)
        .context("cannot read the list of events")?;
    header.is_split = layout.features.has(feature::DIR_FORMAT);

    let mut data = layout.data;
    ensure!(data.offset <= len, "the file ends before its first record");
    if data.size == 0 && data.offset < len {
        warnings.add("perf did not finish this file; the machine and event names are unknown");
        data.size = len - data.offset;
    } else if data.end() > len {
        warnings.add(format!(
            "the file is truncated: {} of {} bytes of records are left, \
             and the machine and event names are lost",
            len - data.offset,
            data.size
        ));
        data.size = len - data.offset;
    } else if let Err(error) = reader.read_features(&layout, header, warnings) {
        warnings.add(format!(
            "the file is truncated or damaged after its records: {error:#}"
        ));
    }

    file.seek(SeekFrom::Start(data.offset))?;
    Ok((data.offset, data.size))
}

impl<F: Read + Seek> SectionReader<'_, F> {
    fn check(&self, section: Section) -> Result<()> {
        ensure!(
            section.end() <= self.len,
            "{} bytes at offset {} lie past the end of the file",
            section.size,
            section.offset
        );
        Ok(())
    }

    fn load(&mut self, section: Section) -> Result<Vec<u8>> {
        self.check(section)?;
        ensure!(
            section.size <= SECTION_LIMIT,
            "a section of {} bytes is over the limit of {SECTION_LIMIT}",
            section.size
        );
        let mut bytes = vec![0; section.size as usize];
        self.file.seek(SeekFrom::Start(section.offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn read_events(&mut self, layout: &FileHeader, header: &mut Header) -> Result<()> {
        let attr_size = layout.attr_entry_size.checked_sub(SECTION_SIZE);
        self.check(layout.attrs)?;
        check_event_limit(layout.attrs.size / layout.attr_entry_size.max(1))?;
        let entries = self.load(layout.attrs)?;
        let mut entries = Fields::new(&entries, self.endian);
        // Without this, every event could name the whole file as its list of IDs.
        let mut unclaimed = self.len;

        while !entries.rest().is_empty() {
            let (attr, ids) = attr_size
                .and_then(|size| entries.take(size))
                .zip(Section::parse(&mut entries))
                .context("its size is not a multiple of the entry size")?;
            unclaimed = unclaimed
                .checked_sub(ids.size)
                .context("the event IDs are larger than the file")?;
            let ids = self.load(ids)?;
            header
                .add_event(attr.rest(), Fields::new(&ids, self.endian))
                .context("an attribute is too short")?;
        }
        Ok(())
    }

    fn read_features(
        &mut self,
        layout: &FileHeader,
        header: &mut Header,
        warnings: &Warnings,
    ) -> Result<()> {
        let table = Section {
            offset: layout.data.end(),
            size: layout.features.iter().count() as u64 * SECTION_SIZE,
        };
        let entries = self.load(table)?;
        let mut entries = Fields::new(&entries, self.endian);
        let sections = std::iter::from_fn(|| Section::parse(&mut entries));

        let mut end = table.end().max(layout.attrs.end());
        for (feature, section) in layout.features.iter().zip(sections) {
            self.check(section)
                .with_context(|| format!("feature {feature}"))?;
            end = end.max(section.end());
            if !Header::FEATURES.contains(&feature) {
                continue;
            }
            let data = self.load(section)?;
            let data = Fields::new(&data, self.endian);
            if header.add_feature(feature, data).is_none() {
                warnings.add(format!("feature {feature} is malformed"));
            }
        }
        if end < self.len {
            let junk = self.len - end;
            warnings.add(format!("ignored {junk} bytes of junk after the recording"));
        }
        Ok(())
    }
}
