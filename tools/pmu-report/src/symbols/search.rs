// SPDX-License-Identifier: GPL-2.0

//! Finds the files that hold the symbols of a mapping.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use clap::Args;

use super::elf::{Elf, Segment};
use super::kallsyms;
use super::table::SymbolTable;
use crate::output::Warnings;

#[derive(Args)]
#[command(next_help_heading = "Symbols")]
pub(crate) struct SymbolOptions {
    /// Look for the recorded programs and libraries under this directory
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// Take kernel symbols from this image
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// Take kernel and module symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
}

/// What the recording says about its kernel.
pub(super) struct RecordedKernel {
    pub(super) release: Option<String>,
    pub(super) build_id: Option<Vec<u8>>,
    /// A symbol and its address at the time, which tell how far the kernel was moved.
    pub(super) anchor: Option<(String, u64)>,
}

pub(super) struct Symbols {
    pub(super) table: Rc<SymbolTable>,
    placement: Placement,
}

/// How a position in an image becomes an address in its table.
enum Placement {
    /// The position is an offset in the file.
    Segments(Vec<Segment>),
    /// The position is a run-time address, this far above the table's.
    Moved(u64),
}

impl Symbols {
    pub(super) fn address_of(&self, position: u64) -> Option<u64> {
        match &self.placement {
            Placement::Segments(segments) => segments.iter().find_map(|s| s.address_of(position)),
            Placement::Moved(distance) => Some(position.wrapping_sub(*distance)),
        }
    }
}

struct KernelSymbols {
    table: Rc<SymbolTable>,
    moved_by: u64,
    /// A kallsyms of the recording's own boot also places the modules.
    covers_modules: bool,
}

pub(super) struct Search<'a> {
    options: &'a SymbolOptions,
    warnings: &'a Warnings,
    kernel: OnceCell<Option<KernelSymbols>>,
}

impl<'a> Search<'a> {
    /// Checks the options now, so that a mistake shows even if no sample would need them.
    pub(super) fn new(options: &'a SymbolOptions, warnings: &'a Warnings) -> Result<Self> {
        if let Some(dir) = &options.symfs {
            ensure!(dir.is_dir(), "--symfs {}: not a directory", dir.display());
        }
        for (flag, path) in [
            ("vmlinux", &options.vmlinux),
            ("kallsyms", &options.kallsyms),
        ] {
            if let Some(path) = path {
                fs::metadata(path).with_context(|| format!("--{flag} {}", path.display()))?;
            }
        }
        Ok(Self {
            options,
            warnings,
            kernel: OnceCell::new(),
        })
    }

    /// The symbols of a program or a library.
    pub(super) fn program(&self, path: &str, build_id: Option<&[u8]>) -> Option<Symbols> {
        let elf = self.recorded_elf(path, build_id)?;
        // A separate debug file has the full table, but its segments have no file offsets.
        let debug = elf.build_id.as_deref().and_then(|id| {
            let name = format!("/usr/lib/debug/.build-id/{}.debug", id_path(id)?);
            Elf::load(&self.under_symfs(&name), None).ok()
        });
        let debug = debug.filter(|debug| !debug.table.is_empty());
        Some(Symbols {
            table: Rc::new(debug.map_or(elf.table, |debug| debug.table)),
            placement: Placement::Segments(elf.segments),
        })
    }

    pub(super) fn kernel(&self, recorded: &RecordedKernel) -> Option<Symbols> {
        let kernel = self.kernel_symbols(recorded)?;
        Some(Symbols {
            table: kernel.table.clone(),
            placement: Placement::Moved(kernel.moved_by),
        })
    }

    /// The symbols of a module that was loaded at `base`.
    pub(super) fn module(
        &self,
        path: &str,
        build_id: Option<&[u8]>,
        base: u64,
        recorded: &RecordedKernel,
    ) -> Option<Symbols> {
        match self.kernel_symbols(recorded) {
            Some(kernel) if kernel.covers_modules => self.kernel(recorded),
            _ => Some(Symbols {
                table: Rc::new(self.recorded_elf(path, build_id)?.table),
                placement: Placement::Moved(base),
            }),
        }
    }

    /// Takes the file at its recorded path, or else the copy that `perf record` kept of it.
    fn recorded_elf(&self, path: &str, build_id: Option<&[u8]>) -> Option<Elf> {
        let in_place = path.starts_with('/').then(|| self.under_symfs(path));
        let cached = ["elf", "vdso"].map(|name| self.cached(build_id?, name));
        let mut stale = false;
        for candidate in in_place.into_iter().chain(cached.into_iter().flatten()) {
            match Elf::load(&candidate, None) {
                Ok(elf) if elf.matches(build_id) => return Some(elf),
                Ok(_) => stale = true,
                Err(_) => {}
            }
        }
        if stale {
            self.warnings.add(format!(
                "{path} is not the file that was recorded: its build ID differs"
            ));
        }
        None
    }

    fn kernel_symbols(&self, recorded: &RecordedKernel) -> Option<&KernelSymbols> {
        let search = || {
            let given = match (&self.options.kallsyms, &self.options.vmlinux) {
                (Some(path), _) => from_kallsyms(path, recorded).context("--kallsyms"),
                (None, Some(path)) => from_vmlinux(path, recorded).context("--vmlinux"),
                (None, None) => return self.installed_kernel(recorded),
            };
            given
                .inspect_err(|error| self.warnings.add(format!("ignored {error:#}")))
                .ok()
        };
        self.kernel.get_or_init(search).as_ref()
    }

    /// Only a build ID proves that symbols found on this machine are those of the recorded kernel.
    fn installed_kernel(&self, recorded: &RecordedKernel) -> Option<KernelSymbols> {
        let id = recorded.build_id.as_deref()?;
        let is_running = self.options.symfs.is_none()
            && fs::read("/sys/kernel/notes")
                .is_ok_and(|notes| notes.windows(id.len()).any(|window| window == id));
        let lists = [
            is_running.then(|| "/proc/kallsyms".into()),
            self.cached(id, "kallsyms"),
        ];

        let release = recorded.release.as_deref().unwrap_or("");
        let images = [
            format!("/boot/vmlinux-{release}"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
        ];
        let images = images.iter().map(|path| self.under_symfs(path));

        (lists.iter().flatten())
            .find_map(|path| from_kallsyms(path, recorded).ok())
            .or_else(|| {
                (self.cached(id, "elf").into_iter().chain(images))
                    .find_map(|path| from_vmlinux(&path, recorded).ok())
            })
    }

    fn under_symfs(&self, path: &str) -> PathBuf {
        let root = self.options.symfs.as_deref().unwrap_or(Path::new("/"));
        root.join(path.trim_start_matches('/'))
    }

    /// A file in perf's build-ID cache.
    fn cached(&self, build_id: &[u8], name: &str) -> Option<PathBuf> {
        let home = self.options.symfs.clone().or_else(env::home_dir)?;
        Some(home.join(format!(".debug/.build-id/{}/{name}", id_path(build_id)?)))
    }
}

/// A build ID as `ab/cdef`.
fn id_path(build_id: &[u8]) -> Option<String> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{first:02x}/{rest}"))
}

impl RecordedKernel {
    fn anchor_name(&self) -> Option<&str> {
        self.anchor.as_ref().map(|(name, _)| name.as_str())
    }

    fn moved_from(&self, anchor_in_table: Option<u64>) -> u64 {
        match (&self.anchor, anchor_in_table) {
            (Some((_, recorded)), Some(in_table)) => recorded.wrapping_sub(in_table),
            _ => 0,
        }
    }
}

fn from_kallsyms(path: &Path, recorded: &RecordedKernel) -> Result<KernelSymbols> {
    let (table, anchor) = kallsyms::load(path, recorded.anchor_name())?;
    let moved_by = recorded.moved_from(anchor);
    Ok(KernelSymbols {
        table: Rc::new(table),
        moved_by,
        covers_modules: moved_by == 0,
    })
}

fn from_vmlinux(path: &Path, recorded: &RecordedKernel) -> Result<KernelSymbols> {
    let elf = Elf::load(path, recorded.anchor_name())?;
    ensure!(
        elf.matches(recorded.build_id.as_deref()),
        "its build ID differs from the recorded kernel's"
    );
    Ok(KernelSymbols {
        table: Rc::new(elf.table),
        moved_by: recorded.moved_from(elf.anchor),
        covers_modules: false,
    })
}
