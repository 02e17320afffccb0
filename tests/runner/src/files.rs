// SPDX-License-Identifier: GPL-2.0

//! Brings a directory of the user's into a guest.

use crate::build;
use anyhow::{ensure, Context, Result};
use std::{
    collections::BTreeSet,
    path::Path,
    process::{Command, Stdio},
};

/// A guest's files are in its memory, twice while it boots.
const MOST_MIB: u64 = 256;

/// Refuses a directory that cannot go into a guest.
pub fn check(directory: &Path) -> Result<()> {
    let shown = directory.display();
    ensure!(directory.is_dir(), "FILES={shown} is not a directory");

    let mut du = Command::new("du");
    let usage = build::output(du.args(["-slLm", "--apparent-size", "--"]).arg(directory))
        .with_context(|| format!("cannot read all of FILES={shown}"))?;
    let size: u64 = usage.split('\t').next().unwrap_or_default().parse()?;

    ensure!(
        size <= MOST_MIB,
        "FILES={shown} has {size} MiB, and a guest takes {MOST_MIB}"
    );
    Ok(())
}

/// Copies `directory` to `/tmp` in `root`, and this machine's libraries that its programs need.
pub fn copy(directory: &Path, root: &Path) -> Result<()> {
    let home = root.join("tmp");
    let mut cp = Command::new("cp");
    build::output(cp.args(["-rLT", "--"]).arg(directory).arg(&home))?;

    // ldd fails for scripts, and for programs that are static or for another processor.
    let mut ldd = Command::new("find");
    ldd.arg(&home).stderr(Stdio::null());
    ldd.args("-type f -executable -exec ldd {} ;".split(' '));
    let listing = String::from_utf8_lossy(&ldd.output()?.stdout).into_owned();
    let paths = listing.lines().filter_map(|line| {
        let (path, _address) = line.trim().rsplit_once(" (0x")?;

        Some(Path::new(path.rsplit(" => ").next()?))
    });

    for library in BTreeSet::from_iter(paths) {
        if library.is_absolute() && !library.starts_with(&home) {
            let mut cp = Command::new("cp");
            build::output(cp.args(["-L", "--parents"]).arg(library).arg(root))?;
        }
    }
    build::output(Command::new("chmod").args(["-R", "u+w,a+rX"]).arg(root)).map(drop)
}
