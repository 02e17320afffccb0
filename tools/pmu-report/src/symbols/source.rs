// SPDX-License-Identifier: GPL-2.0

//! Source files: whose they are, and what a line of one says.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

/// The parts of a path that show a header of the system or the kernel, or a standard library.
const SYSTEM_PLACES: [&str; 13] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/include/linux/",
    "/include/asm/",
    "/include/asm-generic/",
    "/library/core/src/",
    "/library/alloc/src/",
    "/library/std/src/",
    "/rust/deps/",
    "/vendor/hashbrown",
];
/// The C and C++ runtimes. Their debug data has relative paths, which say nothing.
const STANDARD_LIBRARIES: [&str; 9] = [
    "ld",
    "libc",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libgomp",
    "libm",
    "libpthread",
    "libstdc++",
];
const LARGEST_FILE: u64 = 64 << 20;
const MOST_LINES: usize = 2 << 20;

pub(super) fn is_system(path: &str) -> bool {
    path.starts_with("/rustc/") || SYSTEM_PLACES.iter().any(|place| path.contains(place))
}

pub(super) fn is_standard_library(file_name: &str) -> bool {
    let stem = file_name.split(['.', '-']).next();
    file_name.contains(".so") && stem.is_some_and(|stem| STANDARD_LIBRARIES.contains(&stem))
}

/// The files that were quoted. Many rows may quote one, and it may have all of a program.
#[derive(Default)]
pub(super) struct Sources(RefCell<FxHashMap<PathBuf, Vec<Box<[u8]>>>>);

impl Sources {
    /// Gives `None` if the file has changed since `program` was made.
    pub(super) fn text(&self, file: &Path, number: u32, program: &Path) -> Option<String> {
        let (source, program) = (fs::metadata(file).ok()?, fs::metadata(program).ok()?);
        if !source.is_file() || source.modified().ok()? > program.modified().ok()? {
            return None;
        }
        let mut files = self.0.borrow_mut();
        let lines = (files.entry(file.into())).or_insert_with(|| lines(file).unwrap_or_default());
        let words = String::from_utf8_lossy(lines.get(number.checked_sub(1)? as usize)?);
        Some(Vec::from_iter(words.split_whitespace()).join(" ")).filter(|text| !text.is_empty())
    }
}

fn lines(file: &Path) -> io::Result<Vec<Box<[u8]>>> {
    let lines = BufReader::new(File::open(file)?.take(LARGEST_FILE)).split(b'\n');
    lines
        .take(MOST_LINES)
        .map(|line| Ok(line?.into()))
        .collect()
}
