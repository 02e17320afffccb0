// SPDX-License-Identifier: GPL-2.0

//! Finds the files that hold the symbols of a program, a library or JIT code.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs, str};

use anyhow::{bail, ensure, Context, Result};
use clap::Args;
use object::{Object, ObjectKind};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::elf::Elf;
use super::lines::Lines;
use super::lists;
use super::table::Symbols;

const DEBUG_ROOT: &str = "/usr/lib/debug";

#[derive(Args, Clone)]
#[command(next_help_heading = "Symbols")]
pub(crate) struct SymbolOptions {
    /// Look for the recorded programs and libraries under this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) symfs: Option<PathBuf>,
    /// Take kernel symbols and lines from this image
    #[arg(long, value_name = "FILE")]
    pub(super) vmlinux: Option<PathBuf>,
    /// Take kernel and module symbols from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub(super) kallsyms: Option<PathBuf>,
}

pub(super) struct Search<'a> {
    pub(super) options: &'a SymbolOptions,
    /// By size and a hash of the build ID, or else of the contents: containers and build trees
    /// show one program under many paths.
    loaded: RefCell<FxHashMap<(usize, u64), Rc<Symbols>>>,
}

impl<'a> Search<'a> {
    /// Checks the options now, so that a mistake shows even if no sample would need them.
    pub(super) fn new(options: &'a SymbolOptions) -> Result<Self> {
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
            loaded: RefCell::default(),
        })
    }

    /// Takes the file at its recorded path, or else the copy that `perf record` kept of it.
    pub(super) fn program(&self, path: &str, build_id: Option<&[u8]>) -> Result<Rc<Symbols>> {
        let in_place = path.starts_with('/').then(|| self.under_symfs(path));
        let cached = ["elf", "vdso"].map(|name| self.cached(build_id?, name));
        let mut cause = "it was not found".into();
        for candidate in in_place.into_iter().chain(cached.into_iter().flatten()) {
            match Elf::open(&candidate) {
                Ok(elf) if elf.matches(build_id) => return Ok(self.symbols(&elf, path)),
                Ok(_) => {
                    cause = "it is not the file that was recorded: its build ID differs".into()
                }
                Err(error) if candidate.exists() => cause = format!("it cannot be read: {error}"),
                Err(_) => {}
            }
        }
        bail!("{cause}; --symfs DIR names a root that has the recorded file")
    }

    pub(super) fn jit(&self, pid: i32) -> Result<Rc<Symbols>> {
        let path = self.under_symfs(&format!("/tmp/perf-{pid}.map"));
        let advice = || format!("a JIT compiler would name its code in {}", path.display());
        Ok(Rc::new(lists::perf_map(&path).with_context(advice)?))
    }

    /// The symbols of `elf`, which was at `recorded_path`, and of its debug file.
    pub(super) fn symbols(&self, elf: &Elf, recorded_path: &str) -> Rc<Symbols> {
        let identity = FxBuildHasher.hash_one(elf.build_id.as_deref().unwrap_or(&elf.bytes));
        let load = || {
            let debug = self.debug_file(elf, recorded_path);
            let lines = debug.iter().chain([elf]).find_map(|elf| self.lines(elf));
            Rc::new(Symbols {
                lines,
                ..elf.symbols(debug.as_ref())
            })
        };
        let mut loaded = self.loaded.borrow_mut();
        Rc::clone(
            loaded
                .entry((elf.bytes.len(), identity))
                .or_insert_with(load),
        )
    }

    /// Looks where gdb does, and in perf's cache.
    fn debug_file(&self, elf: &Elf, recorded_path: &str) -> Option<Elf> {
        let by_id = (elf.build_id.iter())
            .flat_map(|id| [self.installed_debug_file(id), self.cached(id, "debug")])
            .flatten();

        let link = elf.parsed().gnu_debuglink().ok().flatten();
        let dir = recorded_path.rsplit_once('/').map_or("", |(dir, _)| dir);
        let name = link.and_then(|(name, _)| str::from_utf8(name).ok());
        let by_link = name.into_iter().flat_map(|name| {
            [
                format!("{dir}/{name}"),
                format!("{dir}/.debug/{name}"),
                format!("{DEBUG_ROOT}{dir}/{name}"),
            ]
        });

        let belongs = |debug: &Elf| match elf.build_id {
            Some(_) => debug.build_id == elf.build_id && debug.path != elf.path,
            None => link.is_some_and(|(_, crc)| crc == crc32(&debug.bytes)),
        };
        let candidates = by_id.chain(by_link.map(|path| self.under_symfs(&path)));
        candidates.flat_map(|path| Elf::open(&path)).find(belongs)
    }

    fn lines(&self, elf: &Elf) -> Option<Lines> {
        let file = elf.parsed();
        // The sections of a kernel module all start at 0, so an address has several lines.
        if !file.has_debug_symbols() || file.kind() == ObjectKind::Relocatable {
            return None;
        }
        let link = file.gnu_debugaltlink().ok().flatten();
        let supplement = link.and_then(|(name, id)| {
            let by_name = match str::from_utf8(name).ok()? {
                name if name.starts_with('/') => self.under_symfs(name),
                name => elf.path.canonicalize().ok()?.with_file_name(name),
            };
            let mut candidates = self.installed_debug_file(id).into_iter().chain([by_name]);
            candidates.find(|path| Elf::open(path).is_ok_and(|elf| elf.matches(Some(id))))
        });
        Some(Lines::new(elf.path.clone(), supplement))
    }

    pub(super) fn under_symfs(&self, path: &str) -> PathBuf {
        let root = self.options.symfs.as_deref().unwrap_or(Path::new("/"));
        root.join(path.trim_start_matches('/'))
    }

    fn installed_debug_file(&self, build_id: &[u8]) -> Option<PathBuf> {
        Some(self.under_symfs(&format!(
            "{DEBUG_ROOT}/.build-id/{}.debug",
            id_path(build_id)?
        )))
    }

    /// A file in perf's build-ID cache.
    pub(super) fn cached(&self, build_id: &[u8], name: &str) -> Option<PathBuf> {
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

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
