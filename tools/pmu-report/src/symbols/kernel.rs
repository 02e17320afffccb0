// SPDX-License-Identifier: GPL-2.0

//! Finds the symbols of the recorded kernel, and refuses those of another.

use std::fs;
use std::path::Path;
use std::rc::Rc;

use anyhow::{ensure, Context, Result};

use super::elf::Elf;
use super::lists;
use super::search::Search;
use super::table::Symbols;
use crate::recording::{Arch, Header};

pub(super) const KERNEL_NAME: &str = "[kernel.kallsyms]";
const PAGE_MASK: u64 = 0xfff;
const LARGEST_KERNEL: u64 = 1 << 30;

/// Where the kernel lay, unless the addresses were hidden from perf.
pub(super) struct KernelMapping {
    /// A symbol and its address, which tell how far the kernel was moved.
    pub(super) anchor: (String, u64),
    pub(super) end: u64,
}

/// What the recording says about its kernel.
pub(super) struct RecordedKernel<'a> {
    pub(super) header: &'a Header,
    pub(super) build_id: Option<&'a [u8]>,
    pub(super) mapping: Option<&'a KernelMapping>,
}

pub(super) struct KernelSymbols {
    pub(super) symbols: Rc<Symbols>,
    /// How far the recorded addresses lie above those of `symbols`.
    pub(super) moved_by: u64,
    /// A kallsyms of the recording's own boot also places the modules.
    pub(super) covers_modules: bool,
}

impl RecordedKernel<'_> {
    pub(super) fn symbols(&self, search: &Search) -> Result<KernelSymbols> {
        if let Some(path) = &search.options.kallsyms {
            return self.check_kallsyms(path).context("ignored --kallsyms");
        }
        // Only a build ID proves that symbols found on this machine are the recorded kernel's.
        let id = self.build_id.filter(|_| search.options.vmlinux.is_none());
        let lists = id.into_iter().flat_map(|id| {
            let is_running = search.options.symfs.is_none()
                && fs::read("/sys/kernel/notes")
                    .is_ok_and(|notes| notes.windows(id.len()).any(|window| window == id));
            [
                is_running.then(|| "/proc/kallsyms".into()),
                search.cached(id, "kallsyms"),
            ]
        });
        let listed = (lists.flatten()).find_map(|path| self.check_kallsyms(&path).ok());
        listed.map_or_else(|| self.vmlinux(search), Ok)
    }

    /// The kernel's image, which alone has lines.
    pub(super) fn vmlinux(&self, search: &Search) -> Result<KernelSymbols> {
        if let Some(path) = &search.options.vmlinux {
            return self
                .check_vmlinux(search, path)
                .context("ignored --vmlinux");
        }
        let release = self.header.kernel_release.as_deref().unwrap_or("");
        let installed = [
            format!("/boot/vmlinux-{release}"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
        ];
        let found = self.build_id.and_then(|id| {
            let installed = installed.iter().map(|path| search.under_symfs(path));
            let mut candidates = search.cached(id, "elf").into_iter().chain(installed);
            candidates.find_map(|path| self.check_vmlinux(search, &path).ok())
        });
        found.context(
            "nothing here is known to be the recorded kernel; \
             name a copy of its /proc/kallsyms with --kallsyms, or its image with --vmlinux",
        )
    }

    fn check_kallsyms(&self, path: &Path) -> Result<KernelSymbols> {
        let symbols = lists::kallsyms(path)?;
        let moved_by = self.place(&symbols)?;
        Ok(KernelSymbols {
            symbols: Rc::new(symbols),
            moved_by,
            covers_modules: moved_by == 0,
        })
    }

    fn check_vmlinux(&self, search: &Search, path: &Path) -> Result<KernelSymbols> {
        let elf = Elf::open(path)?;
        ensure!(
            elf.matches(self.build_id),
            "its build ID differs from the recorded kernel's"
        );
        let symbols = search.symbols(&elf, KERNEL_NAME);
        Ok(KernelSymbols {
            moved_by: self.place(&symbols)?,
            symbols,
            covers_modules: false,
        })
    }

    /// How far the recorded kernel lay above `symbols`, if they can be its own.
    fn place(&self, symbols: &Symbols) -> Result<u64> {
        let first = (symbols.functions.first_address()).context("it has no functions")?;
        let fits_arch = match (self.mapping, self.header.arch()) {
            (Some(mapping), _) => {
                arch_with_kernel_at(first) == arch_with_kernel_at(mapping.anchor.1)
            }
            (None, None | Some(Arch::Other)) => true,
            (None, Some(arch)) => arch_with_kernel_at(first).is_none_or(|listed| listed == arch),
        };
        ensure!(
            fits_arch,
            "its code starts at {first:#x}, as on another architecture"
        );

        let Some(KernelMapping {
            anchor: (anchor, start),
            end,
        }) = self.mapping
        else {
            return Ok(0);
        };
        let Some(&listed) = symbols.landmarks.get(anchor) else {
            return Ok(0);
        };
        let moved_by = start.wrapping_sub(listed);
        ensure!(
            moved_by & PAGE_MASK == 0,
            "it is of another kernel: {anchor} is at {listed:#x}, and was at {start:#x}"
        );

        // perf ends the mapping at one of these, or else at a page or at the top of memory.
        let ends = ["_etext", "_edata"].map(|name| symbols.landmarks.get(name));
        let size = end.wrapping_sub(*start);
        let tells_size = size < LARGEST_KERNEL && !matches!(end & PAGE_MASK, 0 | PAGE_MASK);
        ensure!(
            !tells_size || ends[0].is_none() || ends.contains(&Some(&end.wrapping_sub(moved_by))),
            "it is of another kernel: the recorded one has {size} bytes"
        );
        Ok(moved_by)
    }
}

/// Each 64-bit architecture keeps its kernel in a range of its own.
fn arch_with_kernel_at(address: u64) -> Option<Arch> {
    match address >> 28 {
        0xf_ffff_fff8.. => Some(Arch::X86),
        0xf_ff00_0000.. => Some(Arch::Arm64),
        0xc_0000_0000..0xd_0000_0000 => Some(Arch::Power),
        _ => None,
    }
}
