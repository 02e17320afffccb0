// SPDX-License-Identifier: GPL-2.0

//! `make apply`, `unapply` and `patches`, on a tree with just the kernel files that they touch.

use std::{env, fs, path::PathBuf, process::Command};

struct Tree(PathBuf);

impl Tree {
    fn new(name: &str) -> Self {
        let tree = Self(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("a {name}")));

        let _ = fs::remove_dir_all(&tree.0);
        fs::create_dir_all(&tree.0).unwrap();
        tree.ok("{ echo Makefile; echo kernel/events/core.c; \
               sed -n 's|^--- a/||p' \"$RUST_PMU_TOP\"/patches/*.patch \
               \"$RUST_PMU_TOP\"/patches/*/*.patch; } | sort -u | \
             tar -C \"$RUST_PMU_LINUX\" -cT - | tar -x");
        tree
    }

    /// Runs a script in the tree, where `ours` is the project's make. Returns all that it printed.
    fn sh(&self, script: &str) -> Result<String, String> {
        let prelude = "exec 2>&1; ours() { make -sC \"$RUST_PMU_TOP\" KDIR=\"$PWD\" \"$@\"; }";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{prelude}; {script}")]);
        let output = shell.current_dir(&self.0).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();

        match output.status.success() {
            true => Ok(printed),
            false => Err(printed),
        }
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.sh(script).unwrap()
    }

    /// Every name, mode and content, the record of `make apply` and git's files aside.
    fn state(&self) -> String {
        self.ok(
            "find . \\( -name .git -o -name .rust-pmu.patch \\) -prune -o -printf '%p %m\\n' \
                 -type f -exec cksum {} + | sort",
        )
    }

    #[track_caller]
    fn assert_refused(&self, script: &str, cause: &str) {
        let before = self.state();
        let message = self.sh(script).unwrap_err();

        assert!(message.contains(cause), "{message}");
        assert_eq!(self.state(), before);
    }
}

#[test]
fn apply_repeats_and_unapply_restores() {
    let tree = Tree::new("round trip");
    tree.ok("echo '# mine' >>init/Kconfig");
    let clean = tree.state();

    tree.ok("ours apply; test -e rust/kernel/perf.rs; grep -q Kconfig.perf init/Kconfig");
    let applied = tree.state();
    assert!(tree.ok("ours apply").contains("up to date"));
    assert_eq!(tree.state(), applied);

    tree.ok("ours unapply; test ! -e .rust-pmu.patch; ours unapply");
    assert_eq!(tree.state(), clean);
}

#[test]
fn apply_replaces_an_earlier_release() {
    let (updated, fresh) = (Tree::new("updated"), Tree::new("fresh"));

    updated.ok("old=$(mktemp -d); trap 'rm -r \"$old\"' EXIT; \
         tar -C \"$RUST_PMU_TOP\" -c --exclude=.git --exclude=target . | tar -C \"$old\" -x; \
         echo 'Adds: COPYING rust/kernel/perf/gone.rs' >\"$old/patches/9999-gone.patch\"; \
         echo >>\"$old/rust/kernel/perf.rs\"; \
         RUST_PMU_TOP=$old ours apply; test -e rust/kernel/perf/gone.rs");
    updated.ok("ours apply");
    fresh.ok("ours apply");
    assert_eq!(updated.state(), fresh.state());
}

#[test]
fn another_version_is_refused() {
    let tree = Tree::new("version");

    tree.ok("sed -i 's/^PATCHLEVEL = .*/PATCHLEVEL = 1/' Makefile");
    tree.assert_refused("ours apply", "is Linux 7.1");
}

#[test]
fn conflicts_change_nothing() {
    let tree = Tree::new("conflict");

    tree.ok("echo mine >rust/kernel/perf.rs");
    tree.assert_refused("ours apply", "rust/kernel/perf.rs");

    tree.ok("rm rust/kernel/perf.rs; ours apply; echo '// mine' >>rust/kernel/perf/event.rs");
    tree.assert_refused("ours unapply", "rust/kernel/perf/event.rs");
    tree.assert_refused("ours apply", "rust/kernel/perf/event.rs");

    let tree = Tree::new("edit");
    tree.ok("sed -i '/ibs.o$/d' arch/x86/events/amd/Makefile");
    tree.assert_refused("ours apply", "arch/x86/events/amd/Makefile");
}

#[test]
fn the_series_is_apply_with_the_c_fixes_and_a_maintainer() {
    let (applied, patched) = (Tree::new("applied"), Tree::new("patched"));

    applied.ok("ours apply; export GIT_DIR=/dev/null; \
         git apply \"$RUST_PMU_TOP\"/patches/c-fixes/*.patch \"$RUST_PMU_TOP\"/patches/mail/*.patch");
    patched.ok(
        "git init -q; git config user.name test; git config user.email test; \
         git add .; git commit -qm base; ours patches OUT=\"$PWD/.git/series\"; \
         git am .git/series/*.patch",
    );
    assert_eq!(patched.state(), applied.state());

    let cover = patched.ok("cat .git/series/0000-cover-letter.txt");
    assert!(
        cover.contains("] perf: PMU drivers in Rust") && !cover.contains("***"),
        "{cover}"
    );
    for patch in patched.ok("grep -c '^+' .git/series/*.patch").lines() {
        let (_, added) = patch.rsplit_once(':').unwrap();
        assert!(added.parse::<usize>().unwrap() <= 600, "{patch}");
    }
}

#[test]
fn the_pages_for_linux_need_nothing_of_this_checkout() {
    let tree = Tree::new("pages");
    let pages = tree.ok("ours apply 2>/dev/null; cat Documentation/rust/perf/*.rst");
    let targets = "apply bench configs demo package patches run stress test";

    for link in pages.split(":doc:`").skip(1) {
        let page = link.split('`').next().unwrap();

        tree.ok(&format!("ls Documentation/rust/perf/{page}.rst"));
    }
    for target in targets.split(' ') {
        for start in ["``", "  "] {
            assert!(
                !pages.contains(&format!("{start}make {target}")),
                "make {target}"
            );
        }
    }
    for page in ["amd-ibs", "trace-imc", "sier-hazards", "writing-a-driver"] {
        tree.ok(&format!("ls Documentation/rust/perf/{page}.rst"));
    }
}

#[test]
fn an_earlier_result_is_neither_mixed_with_nor_overwritten() {
    let tree = Tree::new("earlier");

    for (target, file) in [
        ("patches", "0001-of-an-earlier-run.patch"),
        ("patches", "0000-cover-letter.txt"),
        ("package CONFIG=/dev/null", "linux-image-earlier.deb"),
    ] {
        tree.ok(&format!("rm -rf out; mkdir out; echo edited >out/{file}"));
        tree.assert_refused(&format!("ours {target} OUT=\"$PWD/out\""), file);
    }
}

#[test]
fn apply_leaves_no_file_of_ours_behind() {
    let tree = Tree::new("whole");

    tree.ok("ours apply");
    for (ours, theirs) in [
        ("arch", "arch"),
        ("include", "include"),
        ("kernel", "kernel"),
        ("rust", "rust"),
        ("samples", "samples"),
        ("tools/testing", "tools/testing"),
    ] {
        let differences = tree.ok(&format!(
            "diff -rq \"$RUST_PMU_TOP/{ours}\" {theirs} || true"
        ));
        let mut differences = differences.lines();

        assert_eq!(
            differences.find(|line| !line.starts_with(&format!("Only in {theirs}"))),
            None
        );
    }
}
