// SPDX-License-Identifier: GPL-2.0

//! Says why samples lack names or lines, and which names may be wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::images::{Image, ImageKind, Images, Placed};
use crate::output::Warnings;
use crate::recording::Header;

/// The most files that a warning names.
const NAMED: usize = 5;

pub(super) fn warn(header: &Header, images: &Images, warnings: &Warnings) {
    warn_of_missing_functions(images, warnings);

    let tell = |applies: &dyn Fn(&Image, &Placed) -> bool, before: &str, after: &str| {
        let affected = images.iter().filter(
            |image| matches!(image.placed.get(), Some(Ok(placed)) if applies(image, placed)),
        );
        let names = Vec::from_iter(BTreeSet::from_iter(affected.map(|image| &*image.name)));
        if !names.is_empty() {
            let more = if names.len() > NAMED { " and more" } else { "" };
            let names = names[..names.len().min(NAMED)].join(", ");
            warnings.add(format!("{before} {names}{more}; {after}"));
        }
    };
    tell(
        &|image, _| image.lacks_lines.get(),
        "no source lines for",
        "compile with -g, install the debug file, or name the kernel's with --vmlinux",
    );
    tell(
        &|_, placed| {
            placed
                .contents
                .lines
                .as_ref()
                .is_some_and(|l| l.lacks_split_unit.get())
        },
        "no inlined functions or fields for parts of",
        "put the .dwp or the .dwo files beside the program",
    );
    tell(
        &|_, placed| !placed.is_proven,
        "nothing proves that these are the recorded files:",
        "link with --build-id, and record with --buildid-mmap",
    );
    let maps_data = header.events.iter().any(|event| event.maps_data);
    tell(
        &|image, placed| image.holds_data.get() && !placed.contents.is_executable && !maps_data,
        "the names of variables are right only if the program did not unload",
        "`perf record -d` would tell",
    );
    tell(
        &|image, placed| {
            matches!(image.kind, ImageKind::Jit { .. }) && placed.contents.functions.has_rivals()
        },
        "a JIT compiler reused addresses in",
        "its map has no times, so all samples there have the last name",
    );
}

/// For the files with the most such samples.
fn warn_of_missing_functions(images: &Images, warnings: &Warnings) {
    let mut samples = BTreeMap::<_, u64>::new();
    for image in images
        .iter()
        .filter(|image| image.samples_without_function.get() != 0)
    {
        let cause = match (image.placed.get(), image.kind) {
            (Some(Err(error)), _) => format!("{error:#}"),
            (Some(Ok(placed)), ImageKind::Program) if placed.contents.is_stripped => {
                "it is stripped; install its debug file".into()
            }
            (_, ImageKind::Kernel) => {
                "they lie outside its symbols, as a module loaded later does".into()
            }
            _ => continue,
        };
        *samples.entry((&image.name, cause)).or_default() += image.samples_without_function.get();
    }
    let mut causes = Vec::from_iter(samples);
    causes.sort_by_key(|&(_, samples)| Reverse(samples));
    for ((name, cause), samples) in causes.iter().take(NAMED) {
        warnings.add(format!(
            "{name}: no function for {samples} of its samples: {cause}"
        ));
    }
    if let more @ 1.. = causes.len().saturating_sub(NAMED) {
        warnings.add(format!("more files that lack symbols: {more}"));
    }
}
