// SPDX-License-Identifier: GPL-2.0

//! Follows the recorded processes, and what they and the kernel have mapped.

use std::cell::Cell;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

use linux_perf_event_reader::CpuMode;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::identity::RecordedFile;
use super::images::{ImageId, ImageKind, Images};
use super::jit::Origin;
use super::kernel::{KernelMapping, KERNEL_NAME};
use super::mappings::{Mapping, Mappings};
use crate::recording::{FileId, Mapped, Task, Thread};

/// A process is still sampled for a moment after its exit, so this many keep their mappings.
const LINGERING: usize = 64;
const HINTS: usize = 1024;
const HINT_STEP: u64 = 1 << 16;
/// How the names start of memory that is no file's. JIT compilers put their code there.
const ANONYMOUS: [&str; 7] = [
    "//anon",
    "[anon",
    "[heap]",
    "/anon_hugepage",
    "/dev/zero",
    "/memfd:",
    "/SYSV",
];

#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    /// Data is among them only if perf recorded with `-d`. Linux records no unmapping.
    pub(super) mappings: Mappings,
    /// The code of files, even where anonymous memory has taken its place.
    pub(super) programs: Mappings,
    /// The process's own image for each kind of anonymous memory with code.
    pub(super) jits: Vec<ImageId>,
}

#[derive(Default)]
struct Process {
    name: Option<Rc<str>>,
    origin: Origin,
    threads: FxHashSet<i32>,
    space: Option<Box<AddressSpace>>,
}

pub(super) struct Tasks {
    processes: FxHashMap<i32, Process>,
    /// Of the threads that were given one, or whose parents were.
    thread_names: FxHashMap<i32, Rc<str>>,
    exited: VecDeque<i32>,
    /// Counts the records that were followed.
    version: u64,
    /// What was last found for some PIDs and addresses, and in which version.
    hints: Vec<Cell<Option<(u64, i32, Mapping)>>>,
    /// Modules, and code that the kernel has generated.
    pub(super) additions: Mappings,
    pub(super) kernel: Option<KernelMapping>,
    pub(super) kernel_build_id: Option<Vec<u8>>,
}

impl Tasks {
    pub(super) fn new() -> Self {
        Self {
            processes: FxHashMap::default(),
            thread_names: FxHashMap::default(),
            exited: VecDeque::new(),
            version: 0,
            hints: vec![Cell::new(None); HINTS],
            additions: Mappings::default(),
            kernel: None,
            kernel_build_id: None,
        }
    }

    pub(super) fn name(&self, pid: i32) -> Option<&Rc<str>> {
        self.processes.get(&pid)?.name.as_ref()
    }

    pub(super) fn thread_name(&self, tid: i32) -> Option<&Rc<str>> {
        self.thread_names.get(&tid)
    }

    pub(super) fn origin(&self, pid: i32) -> Origin {
        self.processes
            .get(&pid)
            .map(|process| process.origin)
            .unwrap_or_default()
    }

    pub(super) fn space(&self, pid: i32) -> Option<&AddressSpace> {
        self.processes.get(&pid)?.space.as_deref()
    }

    #[inline]
    pub(super) fn mapping(&self, pid: i32, address: u64) -> Option<Mapping> {
        let hint = &self.hints[FxBuildHasher.hash_one((pid, address / HINT_STEP)) as usize % HINTS];
        match hint.get() {
            Some((version, of, mapping))
                if (version, of) == (self.version, pid) && mapping.contains(address) =>
            {
                Some(mapping)
            }
            _ => {
                let mapping = self.space(pid)?.mappings.get(address)?;
                hint.set(Some((self.version, pid, mapping)));
                Some(mapping)
            }
        }
    }

    pub(super) fn follow(&mut self, task: Task, images: &mut Images) {
        self.version += 1;
        match task {
            Task::Map(mapped) => match mapped.mode {
                CpuMode::Kernel => self.map_in_kernel(mapped, images),
                CpuMode::GuestKernel | CpuMode::GuestUser => {}
                _ => self.map(mapped, images),
            },
            Task::Name {
                thread,
                name,
                is_exec,
            } => {
                let process = self.processes.entry(thread.pid).or_default();
                if is_exec {
                    let origin = Origin {
                        is_new: true,
                        ..process.origin
                    };
                    *process = Process {
                        origin,
                        ..Process::default()
                    };
                }
                process.threads.insert(thread.tid);
                let name = Rc::<str>::from(name);
                if thread.pid == thread.tid || process.name.is_none() {
                    process.name = Some(name.clone());
                }
                match thread.pid == thread.tid {
                    true => self.thread_names.remove(&thread.tid),
                    false => self.thread_names.insert(thread.tid, name),
                };
            }
            Task::Fork {
                child,
                parent,
                is_made_up,
            } => {
                if child.pid != parent.pid && !is_made_up {
                    self.fork(parent.pid, child.pid, images);
                }
                match self
                    .thread_name(parent.tid)
                    .filter(|_| !is_made_up)
                    .cloned()
                {
                    Some(name) => self.thread_names.insert(child.tid, name),
                    None => self.thread_names.remove(&child.tid),
                };
                let threads = &mut self.processes.entry(child.pid).or_default().threads;
                // Without a record of its own, the thread that forks is known only from here.
                threads.extend((child.pid == parent.pid).then_some(parent.tid));
                threads.insert(child.tid);
            }
            Task::Exit(thread) => self.exit(thread),
            Task::PidNamespace { pid, inode } => {
                self.processes.entry(pid).or_default().origin.pid_namespace = Some(inode);
            }
            Task::Generated {
                range,
                name,
                is_bpf,
            } => self.additions.insert(Mapping {
                start: range.start,
                end: range.end,
                image: images.add_generated(name, is_bpf),
                bias: range.start.wrapping_neg(),
                is_code: true,
            }),
            Task::Freed(range) => self.additions.remove(range),
        }
    }

    fn fork(&mut self, parent: i32, pid: i32, images: &mut Images) {
        let mut space = self.space(parent).cloned().map(Box::new);
        for jit in space.iter_mut().flat_map(|space| &mut space.jits) {
            *jit = images.add_jit(pid, images[*jit].library, Some(*jit));
        }
        let child = Process {
            name: self.name(parent).cloned(),
            origin: Origin {
                is_new: true,
                ..self.origin(parent)
            },
            threads: FxHashSet::default(),
            space,
        };
        self.processes.insert(pid, child);
    }

    fn exit(&mut self, Thread { pid, tid }: Thread) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        if process.threads.remove(&tid) && process.threads.is_empty() {
            process.threads.shrink_to_fit();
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

    fn map_in_kernel(&mut self, mapped: Mapped, images: &mut Images) {
        let (start, end) = (mapped.range.start, mapped.range.end);
        let Some(symbol) = mapped.path.strip_prefix(KERNEL_NAME.as_bytes()) else {
            let image = images.add(ImageKind::Module { base: start }, file_of(mapped));
            return self.additions.insert(Mapping {
                start,
                end,
                image,
                bias: 0,
                is_code: true,
            });
        };
        // The name ends in a symbol, and the offset is its address, or 0 if that was hidden.
        self.kernel = (mapped.offset != 0).then(|| KernelMapping {
            anchor: (String::from_utf8_lossy(symbol).into(), mapped.offset),
            end,
        });
        if let FileId::BuildId(id) = mapped.id {
            self.kernel_build_id = Some(id);
        }
    }

    fn map(&mut self, mapped: Mapped, images: &mut Images) {
        let (pid, is_code, range) = (mapped.pid, mapped.is_code, mapped.range.clone());
        let space = self
            .processes
            .entry(pid)
            .or_default()
            .space
            .get_or_insert_default();
        let mapping = |image, bias| Mapping {
            start: range.start,
            end: range.end,
            image,
            bias,
            is_code,
        };
        let is_anonymous = !matches!(mapped.id, FileId::BuildId(_))
            && ANONYMOUS
                .iter()
                .any(|name| mapped.path.starts_with(name.as_bytes()));

        if is_anonymous {
            let mut image = images.add_library(mapped.path);
            if is_code {
                let (library, jits) = (image, &mut space.jits);
                image = jits
                    .iter()
                    .copied()
                    .find(|&jit| images[jit].library == library)
                    .unwrap_or_else(|| {
                        jits.push(images.add_jit(pid, library, None));
                        jits[jits.len() - 1]
                    });
            }
            return space.mappings.insert(mapping(image, 0));
        }

        let bias = mapped.offset.wrapping_sub(range.start);
        let kind = match mapped.path {
            // That of a 32-bit process is another, and no process of ours has it.
            b"[vdso]" if range.start > u32::MAX.into() => ImageKind::Vdso,
            _ => ImageKind::Program,
        };
        let mapping = mapping(images.add(kind, file_of(mapped)), bias);
        space.mappings.insert(mapping);
        match is_code {
            true => space.programs.insert(mapping),
            false => space.programs.remove(range),
        }
    }
}

fn file_of(mapped: Mapped) -> RecordedFile {
    RecordedFile {
        path: mapped.path.into(),
        id: mapped.id,
        time: mapped.time,
    }
}
