// SPDX-License-Identifier: GPL-2.0

//! The symbols in text files: a copy of `/proc/kallsyms`, or a JIT compiler's `perf-PID.map`.

use std::fs;
use std::path::Path;

use anyhow::{ensure, Result};

use super::table::{Symbol, SymbolTable, Symbols, LANDMARKS};

/// How far the last symbol of the kernel or of a module is taken to reach.
const LAST_SYMBOL_SIZE: u64 = 4096;

fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

struct Entry<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: Option<&'a str>,
}

fn parse_entry(line: &str) -> Option<Entry<'_>> {
    let mut words = line.split_whitespace();
    let address = hex(words.next()?)?;
    let kind = words.next().filter(|kind| kind.len() == 1)?;
    Some(Entry {
        address,
        is_code: matches!(kind, "t" | "T" | "w" | "W"),
        name: words.next()?,
        module: words.next(),
    })
}

pub(super) fn kallsyms(path: &Path) -> Result<Symbols> {
    let text = read_text(path)?;
    let mut entries: Vec<_> = text.split(['\n', '\r']).filter_map(parse_entry).collect();
    ensure!(!entries.is_empty(), "not in the format of /proc/kallsyms");
    entries.retain(|entry| entry.address != 0 && !entry.name.starts_with('$'));
    ensure!(
        !entries.is_empty(),
        "every address is zero; read /proc/kallsyms as root"
    );
    entries.sort_by_key(|entry| entry.address);

    // Below the code lie offsets into the data of each CPU, which are no addresses.
    let from_code = entries.iter().skip_while(|entry| !entry.is_code);
    let table = |is_code| {
        let wanted = from_code.clone().filter(|entry| entry.is_code == is_code);
        let symbols = wanted.map(|entry| {
            let next = entries.partition_point(|other| other.address <= entry.address);
            let end = match entries.get(next) {
                Some(next) if next.module == entry.module => next.address,
                _ => entry.address.saturating_add(LAST_SYMBOL_SIZE),
            };
            Symbol::new(entry.address, end, entry.name)
        });
        SymbolTable::new(symbols.collect())
    };
    let landmarks = (entries.iter()).filter(|e| e.module.is_none() && LANDMARKS.contains(&e.name));
    Ok(Symbols {
        functions: table(true),
        variables: table(false),
        landmarks: landmarks.map(|e| (e.name.into(), e.address)).collect(),
        ..Symbols::default()
    })
}

/// Each line has a start, a size and a name.
pub(super) fn perf_map(path: &Path) -> Result<Symbols> {
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    let text = read_text(path)?;
    // Where code was replaced, the later line wins.
    let functions = text.split(['\n', '\r']).rev().filter_map(|line| {
        let (start, rest) = line.trim().split_once(char::is_whitespace)?;
        let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
        let start = hex(start)?;
        Some(Symbol::new(
            start,
            start.checked_add(hex(size)?)?,
            name.trim_start(),
        ))
    });
    Ok(Symbols {
        functions: SymbolTable::new(functions.collect()),
        ..Symbols::default()
    })
}
