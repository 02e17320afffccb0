// SPDX-License-Identifier: GPL-2.0

//! The functions in a copy of `/proc/kallsyms`.

use std::path::Path;

use anyhow::{ensure, Result};

use super::table::SymbolTable;

/// How far the last symbol of the kernel or of a module is taken to reach.
const LAST_SYMBOL_SIZE: u64 = 4096;

struct Line<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: Option<&'a str>,
}

fn parse_line(line: &str) -> Option<Line<'_>> {
    let mut words = line.split_ascii_whitespace();
    Some(Line {
        address: u64::from_str_radix(words.next()?, 16).ok()?,
        is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
        name: words.next()?,
        module: words.next(),
    })
}

/// Returns the functions, and the address of the symbol `anchor_name`.
pub(super) fn load(path: &Path, anchor_name: Option<&str>) -> Result<(SymbolTable, Option<u64>)> {
    let text = std::fs::read_to_string(path)?;
    let mut lines: Vec<_> = text.lines().filter_map(parse_line).collect();
    ensure!(!lines.is_empty(), "not in the format of /proc/kallsyms");
    lines.retain(|line| line.address != 0 && !line.name.starts_with('$'));
    ensure!(
        !lines.is_empty(),
        "every address is zero; read /proc/kallsyms as root"
    );
    lines.sort_by_key(|line| line.address);

    let mut table = SymbolTable::default();
    for line in lines.iter().filter(|line| line.is_code) {
        let next = lines.get(lines.partition_point(|other| other.address <= line.address));
        let end = match next {
            Some(next) if next.module == line.module => next.address,
            _ => line.address.saturating_add(LAST_SYMBOL_SIZE),
        };
        table.push(line.address, end, line.name);
    }
    let anchor = lines.iter().find(|line| Some(line.name) == anchor_name);
    Ok((table.sorted(), anchor.map(|line| line.address)))
}
