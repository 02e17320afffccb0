// SPDX-License-Identifier: GPL-2.0

//! Finds the debug data that compilers, `objcopy`, `dwz` and packages keep apart from a program.

use std::path::{Path, PathBuf};

use addr2line::gimli::{EndianSlice, Reader};
use object::{Object, ObjectKind, ObjectSection};

use super::contents::Contents;
use super::elf::Elf;
use super::lines::{Lines, SplitPlaces};
use super::options::{as_path, fetched, id_path, SymbolOptions};
use crate::dwarf::byte_order;

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The contents of `elf`, which was at the path `recorded`, and of its debug files.
pub(super) fn contents(options: &SymbolOptions, elf: &Elf, recorded: &Path) -> Contents {
    let debug = debug_file(options, elf, recorded);
    let with_dwarf = debug.iter().chain([elf]).find(|elf| {
        let file = elf.parsed();
        // The sections of a kernel module all start at 0, so an address has several lines.
        file.has_debug_symbols() && file.kind() != ObjectKind::Relocatable
    });
    let lines = with_dwarf.map(|found| {
        let program = options.under_symfs(recorded);
        let installed = installed_by_path(options, recorded);
        let stems = [
            &program,
            &installed,
            &elf.path,
            &found.path,
            &found.path.with_extension(""),
        ];
        let places = SplitPlaces {
            packages: stems.map(|stem| stem.with_added_extension("dwp")).into(),
            root: options.under_symfs(""),
            beside: program.with_file_name(""),
        };
        Lines::new(found.clone(), supplement(options, found), places)
    });
    Contents::of_elf(elf, debug.as_ref(), lines)
}

fn installed_by_path(options: &SymbolOptions, path: &Path) -> PathBuf {
    options
        .under_symfs(DEBUG_ROOT)
        .join(path.strip_prefix("/").unwrap_or(path))
}

fn by_build_id(options: &SymbolOptions, id: &[u8]) -> impl Iterator<Item = PathBuf> {
    let installed =
        id_path(id).map(|id| options.under_symfs(format!("{DEBUG_ROOT}/.build-id/{id}.debug")));
    [
        installed,
        options.cached(id, "debug"),
        fetched(id, "debuginfo"),
    ]
    .into_iter()
    .flatten()
}

/// Looks where gdb and perf do. A file with DWARF is better than one with only symbols.
fn debug_file(options: &SymbolOptions, elf: &Elf, recorded: &Path) -> Option<Elf> {
    let link = elf.parsed().gnu_debuglink().ok().flatten();
    let linked = link.map(|(name, _)| recorded.with_file_name(as_path(name)));
    let names = linked
        .into_iter()
        .chain([recorded.with_added_extension("debug"), recorded.into()]);
    let by_name = names.flat_map(|path| {
        let hidden = path
            .with_file_name(".debug")
            .join(path.file_name().unwrap_or_default());
        // Packages may still install under `/lib` what has moved to `/usr/lib`.
        let unmerged = path.strip_prefix("/usr").unwrap_or(&path);
        [
            options.under_symfs(&path),
            options.under_symfs(hidden),
            installed_by_path(options, &path),
            installed_by_path(options, unmerged),
        ]
    });

    let belongs = |debug: &Elf| match elf.build_id {
        Some(_) => debug.build_id == elf.build_id && debug.path != elf.path,
        None => link.is_some_and(|(_, crc)| crc == crc32(&debug.bytes)),
    };
    let by_id = elf.build_id.iter().flat_map(|id| by_build_id(options, id));
    let found = by_id
        .chain(by_name)
        .flat_map(|path| Elf::open(&path))
        .filter(belongs);
    found.min_by_key(|debug| !debug.parsed().has_debug_symbols())
}

/// The file that `dwz` moved shared data to.
fn supplement(options: &SymbolOptions, elf: &Elf) -> Option<Elf> {
    let file = elf.parsed();
    let (name, id) = file
        .gnu_debugaltlink()
        .ok()
        .flatten()
        .or_else(|| dwarf5_link(&file))?;
    let by_name = match as_path(name) {
        name if name.is_absolute() => options.under_symfs(name),
        name => elf.path.canonicalize().ok()?.with_file_name(name),
    };
    let mut candidates = by_build_id(options, id)
        .chain([by_name])
        .flat_map(|path| Elf::open(&path));
    candidates.find(|other| {
        other.has_build_id(id) || dwarf5_link(&other.parsed()).is_some_and(|link| link.1 == id)
    })
}

/// The name and the checksum in `.debug_sup`, which the supplement has too.
fn dwarf5_link<'a>(file: &object::File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    const VERSION_AND_FLAG: usize = 3;
    let data = file.section_by_name(".debug_sup")?.data().ok()?;
    let mut fields = EndianSlice::new(data.get(VERSION_AND_FLAG..)?, byte_order(file));
    let (name, len) = (
        fields.read_null_terminated_slice().ok()?,
        fields.read_uleb128().ok()?,
    );
    Some((
        name.slice(),
        fields.slice().get(..usize::try_from(len).ok()?)?,
    ))
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
