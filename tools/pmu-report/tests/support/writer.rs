// SPDX-License-Identifier: GPL-2.0

//! Constructs recordings, after `perf_event.h` and `perf.data-file-format.txt`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Bytes;

pub const SAMPLE_ADDR: u64 = 1 << 3;
pub const SAMPLE_READ: u64 = 1 << 4;
pub const SAMPLE_CALLCHAIN: u64 = 1 << 5;
pub const SAMPLE_CPU: u64 = 1 << 7;
pub const SAMPLE_PERIOD: u64 = 1 << 8;
pub const SAMPLE_RAW: u64 = 1 << 10;
pub const SAMPLE_BRANCH_STACK: u64 = 1 << 11;
pub const SAMPLE_REGS_USER: u64 = 1 << 12;
pub const SAMPLE_STACK_USER: u64 = 1 << 13;
pub const SAMPLE_DATA_SRC: u64 = 1 << 15;
pub const SAMPLE_REGS_INTR: u64 = 1 << 18;
pub const SAMPLE_WEIGHT_STRUCT: u64 = 1 << 24;
/// IP, TID, TIME and IDENTIFIER, which every constructed sample has.
const SAMPLE_BASICS: u64 = 0b111 | 1 << 16;
/// Without `config3`, which perf 6.1 refuses.
const ATTR_SIZE: u64 = 128;

pub const TYPE_RAW: u32 = 4;
pub const TYPE_IBS_FETCH: u32 = 10;
pub const TYPE_IBS_OP: u32 = 11;

pub const FEATURE_OSRELEASE: u64 = 4;
pub const FEATURE_CPUID: u64 = 9;
pub const FEATURE_DIR_FORMAT: u64 = 24;
pub const FEATURE_CPU_PMU_CAPS: u64 = 28;
pub const FEATURE_PMU_CAPS: u64 = 31;

const READ_AND_WRITE: u32 = 3;
const READ_AND_EXECUTE: u32 = 5;

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;

#[derive(Clone, Default)]
pub struct Event {
    pub name: &'static str,
    pub pmu_type: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub config3: u64,
    pub precise: bool,
    pub by_frequency: bool,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub regs_user: u64,
    pub stack_size: u32,
    pub regs_intr: u64,
}

impl Event {
    pub fn new(name: &'static str, pmu_type: u32, config: u64, sample_type: u64) -> Self {
        Self {
            name,
            pmu_type,
            config,
            sample_type,
            ..Self::default()
        }
    }

    fn write_attr<'a>(&self, out: &'a mut Bytes, size: u64) -> &'a mut Bytes {
        let flags = 1u64 << 18 | u64::from(self.precise) << 15; // sample_id_all, precise_ip
        let flags = flags | u64::from(self.by_frequency) << 10;
        let flags = match out.big_endian {
            true => flags.reverse_bits(),
            false => flags,
        };
        let sample_type = self.sample_type | SAMPLE_BASICS;
        out.u32(self.pmu_type).u32(size as u32);
        out.words(&[self.config, 100_000, sample_type, self.read_format, flags]);
        out.words(&[
            0,
            self.config1,
            self.config2,
            self.branch_sample_type,
            self.regs_user,
        ]);
        out.u32(self.stack_size).u32(0);
        out.words(&[self.regs_intr, 0, 0, 0]);
        out.words(&[self.config3][..usize::from(size > ATTR_SIZE)])
    }
}

/// Each record is written with the present `event`, `pid`, `mode` and `time`, and moves time on.
pub struct Writer {
    pub events: Vec<Event>,
    pub features: BTreeMap<u64, Vec<u8>>,
    pub records: Bytes,
    pub event: usize,
    pub pid: u32,
    /// The thread of a sample, unless it is the main one.
    pub thread: Option<u32>,
    /// The major and the minor device number and the inode of a mapping without a build ID.
    pub inode: (u32, u32, u64),
    pub mode: u16,
    pub time: u64,
}

pub fn id_of(event: usize) -> u64 {
    100 + event as u64
}

impl Writer {
    pub fn new(big_endian: bool, arch: &str, cpuid: &str, events: &[Event]) -> Self {
        let mut writer = Self {
            events: events.to_vec(),
            features: BTreeMap::new(),
            records: Bytes::new(big_endian),
            event: 0,
            pid: 7,
            thread: None,
            inode: (0, 0, 0),
            mode: USER,
            time: 1000,
        };
        writer.feature(3, |b| b.string("constructed"));
        writer.feature(FEATURE_OSRELEASE, |b| b.string("7.3.8"));
        writer.feature(6, |b| b.string(arch));
        writer.feature(7, |b| b.u32(4).u32(4));
        writer.feature(FEATURE_CPUID, |b| b.string(cpuid));
        writer.feature(12, |b| {
            b.u32(events.len() as u32).u32(ATTR_SIZE as u32);
            events.iter().enumerate().fold(b, |b, (index, event)| {
                let b = event.write_attr(b, ATTR_SIZE);
                b.u32(1).string(event.name).u64(id_of(index))
            })
        });
        writer.feature(16, |b| {
            b.u32(3).u32(TYPE_RAW).string("cpu");
            b.u32(TYPE_IBS_FETCH).string("ibs_fetch");
            b.u32(TYPE_IBS_OP).string("ibs_op")
        });
        writer
    }

    pub fn feature(&mut self, bit: u64, fill: impl FnOnce(&mut Bytes) -> &mut Bytes) {
        self.features.insert(bit, self.records.part(fill));
    }

    /// A record with nothing added to its body.
    pub fn record(&mut self, kind: u32, misc: u16, fill: impl FnOnce(&mut Bytes) -> &mut Bytes) {
        let body = self.records.part(fill);
        let size = u16::try_from(8 + body.len()).unwrap();
        self.records.u32(kind).u16(misc).u16(size).raw(&body);
    }

    /// A record of the kernel other than a sample.
    pub fn sideband(&mut self, kind: u32, misc: u16, fill: impl FnOnce(&mut Bytes) -> &mut Bytes) {
        let (pid, time, id) = (self.pid, self.time, id_of(self.event));
        let has_cpu =
            (self.events.get(self.event)).is_some_and(|e| e.sample_type & SAMPLE_CPU != 0);
        let cpu = &[0][..has_cpu.into()];
        self.record(kind, misc, |b| {
            fill(b).u32(pid).u32(pid).u64(time).words(cpu).u64(id)
        });
        self.time += 1;
    }

    /// `fill` writes the fields that the event asks for beyond the basics.
    pub fn sample(&mut self, ip: u64, fill: impl FnOnce(&mut Bytes) -> &mut Bytes) {
        let (pid, time, id) = (self.pid, self.time, id_of(self.event));
        let tid = self.thread.unwrap_or(pid);
        self.record(9, self.mode, |b| {
            fill(b.u64(id).u64(ip).u32(pid).u32(tid).u64(time))
        });
        self.time += 1;
    }

    pub fn mmap(
        &mut self,
        start: u64,
        len: u64,
        offset: u64,
        path: impl AsRef<[u8]>,
        build_id: &[u8],
    ) {
        self.mmap2(
            [start, len, offset],
            READ_AND_EXECUTE,
            path.as_ref(),
            build_id,
        );
    }

    /// What `perf record -d` adds.
    pub fn mmap_data(&mut self, start: u64, len: u64, path: &str) {
        self.mmap2([start, len, 0], READ_AND_WRITE, path.as_bytes(), &[]);
    }

    fn mmap2(&mut self, extent: [u64; 3], protection: u32, path: &[u8], build_id: &[u8]) {
        let pid = self.pid;
        let (major, minor, inode) = self.inode;
        let mut identity = self.records.part(|b| match build_id.len() {
            0 => b.u32(major).u32(minor).u64(inode),
            len => b.raw(&[len as u8, 0, 0, 0]).raw(build_id),
        });
        identity.resize(24, 0);
        let misc = self.mode | u16::from(!build_id.is_empty()) << 14;
        self.sideband(10, misc, |b| {
            b.u32(pid).u32(pid).words(&extent);
            b.raw(&identity).u32(protection).u32(2).text(path)
        });
    }

    /// Later mappings are of the file that is at `path` now.
    pub fn use_inode_of(&mut self, path: impl AsRef<Path>) {
        let file = fs::metadata(path).unwrap();
        self.inode = (libc::major(file.dev()), libc::minor(file.dev()), file.ino());
    }

    /// Maps each file in the text of a `/proc/PID/maps`. Mappings of data are included, as they are by
    /// `perf record --call-graph dwarf`, because libunwind finds unwind information through them.
    pub fn map_files(&mut self, maps: &str) {
        for map in maps.lines().filter(|map| map.contains('/')) {
            let hex = |text| u64::from_str_radix(text, 16).unwrap();
            let words: Vec<_> = map.split_whitespace().collect();
            let (start, end) = words[0].split_once('-').unwrap();
            let protection = match words[1] {
                "r-xp" => READ_AND_EXECUTE,
                _ => READ_AND_WRITE,
            };
            self.use_inode_of(words[5]);
            let extent = [hex(start), hex(end) - hex(start), hex(words[2])];
            self.mmap2(extent, protection, words[5].as_bytes(), &[]);
        }
    }

    /// Claims this machine and its running kernel.
    pub fn made_here(&mut self) {
        for (bit, name) in [(3, "hostname"), (FEATURE_OSRELEASE, "osrelease")] {
            let value = fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap();
            self.feature(bit, |b| b.string(value.trim()));
        }
    }

    /// What perf reads from each file as it finishes.
    pub fn list_build_ids(&mut self, files: &[(&str, [u8; 20])]) {
        self.feature(2, |b| {
            files.iter().fold(b, |b, (path, id)| {
                let entry = b.part(|b| b.u32(u32::MAX).raw(id).u32(0).text(path));
                b.u32(0).u16(USER).u16(8 + entry.len() as u16).raw(&entry)
            })
        });
    }

    pub fn comm(&mut self, name: &str) {
        let pid = self.pid;
        self.sideband(3, 0, |b| b.u32(pid).u32(pid).text(name));
    }

    pub fn exec(&mut self, name: &str) {
        let pid = self.pid;
        self.sideband(3, 1 << 13, |b| b.u32(pid).u32(pid).text(name));
    }

    pub fn start_thread(&mut self, thread: u32) {
        let (pid, time) = (self.pid, self.time);
        self.sideband(7, 0, |b| b.u32(pid).u32(pid).u32(thread).u32(pid).u64(time));
    }

    pub fn exit(&mut self, thread: u32) {
        let (pid, time) = (self.pid, self.time);
        self.sideband(4, 0, |b| b.u32(pid).u32(1).u32(thread).u32(1).u64(time));
    }

    /// Forks, and goes on as the child.
    pub fn fork(&mut self, child: u32) {
        let (pid, time) = (self.pid, self.time);
        self.sideband(7, 0, |b| {
            b.u32(child).u32(pid).u32(child).u32(pid).u64(time)
        });
        self.pid = child;
    }

    pub fn finish_round(&mut self) {
        self.record(68, 0, |b| b);
    }

    fn attr_size(&self) -> u64 {
        ATTR_SIZE + 8 * u64::from(self.events.iter().any(|event| event.config3 != 0))
    }

    fn start(&self, header_size: u64) -> Bytes {
        let mut out = Bytes::new(self.records.big_endian);
        out.u64(u64::from_le_bytes(*b"PERFILE2")).u64(header_size);
        out
    }

    /// What a file with `data_size` bytes of records has before and after them.
    pub fn file_frame(&self, data_size: u64) -> (Vec<u8>, Vec<u8>) {
        let (events, entry_size) = (self.events.len() as u64, self.attr_size() + 16);
        let ids_offset = 104 + events * entry_size;
        let data_offset = ids_offset + events * 8;

        let mut head = self.start(104);
        head.words(&[entry_size, 104, events * entry_size]);
        head.words(&[data_offset, data_size, 0, 0]);
        head.words(&[self.features.keys().map(|bit| 1 << bit).sum(), 0, 0, 0]);
        for (index, event) in self.events.iter().enumerate() {
            let ids = [ids_offset + index as u64 * 8, 8];
            event.write_attr(&mut head, entry_size - 16).words(&ids);
        }
        head.words(&(0..self.events.len()).map(id_of).collect::<Vec<_>>());

        let mut tail = Bytes::new(head.big_endian);
        let mut offset = data_offset + data_size + 16 * self.features.len() as u64;
        for data in self.features.values() {
            tail.u64(offset).u64(data.len() as u64);
            offset += data.len() as u64;
        }
        self.features
            .values()
            .fold(&mut tail, |b, data| b.raw(data));
        (head.data, tail.data)
    }

    pub fn file(&self) -> Vec<u8> {
        let (head, tail) = self.file_frame(self.records.offset());
        [&head[..], &self.records.data, &tail].concat()
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut out = Self::new(self.records.big_endian, "", "", &[]);
        out.records = self.start(16);
        let attr_size = self.attr_size();
        for (index, event) in self.events.iter().enumerate() {
            out.record(64, 0, |b| event.write_attr(b, attr_size).u64(id_of(index)));
        }
        for (&bit, data) in &self.features {
            out.record(80, 0, |b| b.u64(bit).raw(data));
        }
        [&out.records.data[..], &self.records.data].concat()
    }

    /// Packs the records as `perf record -z` does, cutting the stream every `chunk` bytes.
    pub fn compress(&mut self, chunk: usize) {
        let plain = std::mem::take(&mut self.records.data);
        for part in zstd::encode_all(&plain[..], 1).unwrap().chunks(chunk) {
            let padding = &[0; 8][..part.len().wrapping_neg() % 8];
            self.record(83, 0, |b| b.u64(part.len() as u64).raw(part).raw(padding));
        }
    }
}
