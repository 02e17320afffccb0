// SPDX-License-Identifier: GPL-2.0

//! Follows the recorded processes, and what they and the kernel have mapped.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use linux_perf_event_reader::{CpuMode, EventRecord, Mmap2FileId, RawData};
use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::images::{ImageId, ImageKind, Images};
use super::kernel::{KernelMapping, KERNEL_NAME};

/// Marks the forks that perf makes up for running processes, whose own mappings follow.
const MISC_FORK_EXEC: u16 = 1 << 13;
const PROT_EXEC: u32 = 4;
/// A process is still sampled for a moment after its exit, so this many keep their mappings.
const LINGERING: usize = 64;
/// How the names start of the memory in which JIT compilers put their code.
const JIT_MEMORY: [&str; 7] = [
    "//anon",
    "[anon",
    "[heap]",
    "/anon_hugepage",
    "/dev/zero",
    "/memfd:",
    "/SYSV",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mapping {
    pub(super) image: ImageId,
    /// Added to an address, gives the position in the image.
    pub(super) bias: u64,
}

#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    pub(super) code: RangeMap<u64, Mapping>,
    /// Empty unless perf recorded with `-d`.
    pub(super) data: RangeMap<u64, Mapping>,
}

#[derive(Default)]
struct Process {
    name: Option<Rc<str>>,
    threads: FxHashSet<i32>,
    /// Shared after a fork, until one side maps something.
    space: Option<Rc<AddressSpace>>,
}

#[derive(Default)]
pub(super) struct Tasks {
    processes: FxHashMap<i32, Process>,
    exited: VecDeque<i32>,
    pub(super) modules: RangeMap<u64, Mapping>,
    pub(super) kernel: Option<KernelMapping>,
    pub(super) kernel_build_id: Option<Vec<u8>>,
}

/// What `MMAP` and `MMAP2` records have in common.
struct Mapped {
    mode: CpuMode,
    pid: i32,
    range: Range<u64>,
    offset: u64,
    is_code: bool,
    path: String,
    build_id: Option<Vec<u8>>,
}

impl Tasks {
    pub(super) fn name(&self, pid: i32) -> Option<&Rc<str>> {
        self.processes.get(&pid)?.name.as_ref()
    }

    #[inline]
    pub(super) fn space(&self, pid: i32) -> Option<&AddressSpace> {
        self.processes.get(&pid)?.space.as_deref()
    }

    pub(super) fn follow(&mut self, record: EventRecord, misc: u16, images: &mut Images) {
        macro_rules! mapped {
            ($map:ident, $is_code:expr, $build_id:expr) => {
                Mapped {
                    mode: $map.cpu_mode,
                    pid: $map.pid,
                    range: $map.address..$map.address.saturating_add($map.length),
                    offset: $map.page_offset,
                    is_code: $is_code,
                    path: text($map.path),
                    build_id: $build_id,
                }
            };
        }

        match record {
            EventRecord::Mmap(map) => self.map(mapped!(map, map.is_executable, None), images),
            EventRecord::Mmap2(map) => {
                let build_id = match map.file_id {
                    Mmap2FileId::BuildId(id) => Some(id),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                self.map(
                    mapped!(map, map.protection & PROT_EXEC != 0, build_id),
                    images,
                );
            }
            EventRecord::Comm(comm) => {
                let process = self.processes.entry(comm.pid).or_default();
                if comm.is_execve {
                    *process = Process::default();
                }
                process.threads.insert(comm.tid);
                if comm.pid == comm.tid || process.name.is_none() {
                    process.name = Some(text(comm.name).into());
                }
            }
            EventRecord::Fork(fork) => {
                if fork.pid != fork.ppid && misc & MISC_FORK_EXEC == 0 {
                    let parent = self.processes.get(&fork.ppid);
                    let child = Process {
                        name: parent.and_then(|parent| parent.name.clone()),
                        space: parent.and_then(|parent| parent.space.clone()),
                        threads: FxHashSet::default(),
                    };
                    self.processes.insert(fork.pid, child);
                }
                let threads = &mut self.processes.entry(fork.pid).or_default().threads;
                // Without a record of its own, the thread that forks is known only from here.
                threads.extend((fork.pid == fork.ppid).then_some(fork.ptid));
                threads.insert(fork.tid);
            }
            EventRecord::Exit(exit) => self.exit(exit.pid, exit.tid),
            _ => {}
        }
    }

    fn exit(&mut self, pid: i32, tid: i32) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        if process.threads.remove(&tid) && process.threads.is_empty() {
            self.exited.push_back(pid);
        }
        if self.exited.len() > LINGERING {
            let oldest = self.exited.pop_front();
            // Its number may have been given to a new process since.
            match oldest.and_then(|pid| self.processes.get_mut(&pid)) {
                Some(process) if process.threads.is_empty() => process.space = None,
                _ => {}
            }
        }
    }

    fn map(&mut self, mapped: Mapped, images: &mut Images) {
        let Mapped {
            pid,
            range,
            offset,
            path,
            build_id,
            ..
        } = mapped;
        match (mapped.mode, path.strip_prefix(KERNEL_NAME)) {
            // The name ends in a symbol, and the offset is its address, or 0 if that was hidden.
            (CpuMode::Kernel, Some(symbol)) => {
                self.kernel = (offset != 0).then(|| KernelMapping {
                    anchor: (symbol.into(), offset),
                    end: range.end,
                });
                self.kernel_build_id = build_id;
            }
            (CpuMode::GuestKernel | CpuMode::GuestUser, _) => {}
            _ if range.is_empty() => {}
            (CpuMode::Kernel, None) => {
                let image = images.add(ImageKind::Module { base: range.start }, path, build_id);
                self.modules.insert(range, Mapping { image, bias: 0 });
            }
            _ => {
                let is_jit = mapped.is_code
                    && build_id.is_none()
                    && JIT_MEMORY.iter().any(|name| path.starts_with(name));
                let (kind, bias) = match is_jit {
                    true => (ImageKind::Jit { pid }, 0),
                    false => (ImageKind::Program, offset.wrapping_sub(range.start)),
                };
                let image = images.add(kind, path, build_id);
                let process = self.processes.entry(pid).or_default();
                let AddressSpace { code, data } =
                    Rc::make_mut(process.space.get_or_insert_default());
                let (own, other) = if mapped.is_code {
                    (code, data)
                } else {
                    (data, code)
                };
                other.remove(range.clone());
                own.insert(range, Mapping { image, bias });
            }
        }
    }
}

fn text(bytes: RawData) -> String {
    String::from_utf8_lossy(&bytes.as_slice()).into_owned()
}
