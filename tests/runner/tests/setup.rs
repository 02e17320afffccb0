// SPDX-License-Identifier: GPL-2.0

//! `scripts/setup.sh`, on a mirror of Debian in a directory.

use std::{fs, path::PathBuf, process::Command};

/// `publish SUITE NAME VERSION [FIELD]` adds a package whose one file says its version.
const PRELUDE: &str = r#"
    exec 2>&1
    unset KDIR
    export RUST_PMU_CACHE=$PWD/cache RUST_PMU_MIRROR=file://$PWD/debian RUST_PMU_ARCHIVE=file://$PWD
    setup() { "$RUST_PMU_TOP/scripts/setup.sh" linux; }
    publish() {
        mkdir -p $2 data/usr/src debian/dists/$1/main/binary-amd64
        echo $3 >$2/version
        tar -cJf data/usr/src/$2.tar.xz $2
        tar -C data -cJf data.tar.xz ./usr/src/$2.tar.xz
        ar rc debian/$2_$3.deb data.tar.xz
        printf 'Package: %s\nVersion: %s\nFilename: %s\nSHA256: %.64s\n%s\n\n' $2 $3 $2_$3.deb \
            "$(sha256sum debian/$2_$3.deb)" "${4:-Section: misc}" >>$1
        xz <$1 >debian/dists/$1/main/binary-amd64/Packages.xz
    }
"#;

/// Returns what a script prints in an empty directory.
fn run(name: &str, script: &str) -> String {
    let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("setup-{name}"));
    let mut shell = Command::new("bash");

    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    shell.args(["-c", &format!("{PRELUDE}{script}")]);
    String::from_utf8(shell.current_dir(directory).output().unwrap().stdout).unwrap()
}

#[test]
fn the_newest_source_is_unpacked() {
    let printed = run(
        "newest",
        "for version in 7.3.9-1 7.3.10-1 7.3.10-1~rc; do
             publish trixie-backports linux-source-7.3 $version
         done
         setup 2>/dev/null; cat cache/linux-source-7.3/version",
    );

    assert_eq!(printed, "7.3.10-1\n");
}

#[test]
fn a_damaged_download_is_refused_and_fetched_again_next_time() {
    let printed = run(
        "damaged",
        "publish trixie-backports linux-source-7.3 1
         cp debian/*.deb whole; echo >>debian/linux-source-7.3_1.deb
         setup || ls cache/linux-source-7.3
         cp whole debian/*.deb; setup && echo got $(cat cache/linux-source-7.3/version)",
    );

    assert!(
        printed.contains("_1.deb has the wrong checksum"),
        "{printed}"
    );
    assert!(printed.contains("No such file"), "{printed}");
    assert!(printed.ends_with("got 1\n"), "{printed}");
}

#[test]
fn a_source_that_debian_dropped_comes_from_the_archive_and_is_verified() {
    let printed = run(
        "dropped",
        "publish trixie-backports linux-source-7.4 1
         mkdir file; cp debian/*.deb file/acb2a14462ea7f873c146193c97426c75ea3f545
         setup",
    );

    assert!(printed.contains("f545 has the wrong checksum"), "{printed}");
}

#[test]
fn dependencies_are_followed_through_choices_and_other_names() {
    let printed = run(
        "dependencies",
        "publish main top 1 'Depends: first (>= 1:2.0) | second, alias:any'
         publish main first 1 'Pre-Depends: top'
         publish main second 1
         publish main real 1 'Provides: other, alias (= 1)'
         . \"$RUST_PMU_TOP/scripts/common.sh\"; . \"$top/scripts/debian.sh\"
         index amd64 main | pick --with-dependencies top | sed 's|.*/||' | sort",
    );

    assert_eq!(printed, "first_1.deb\nreal_1.deb\ntop_1.deb\n");
}

#[test]
fn a_missing_program_is_named_with_its_package() {
    let printed = run(
        "missing",
        "mkdir bin; ln -s $(which awk curl dirname find flock tar uname) bin
         PATH=$PWD/bin setup",
    );

    assert!(
        printed.contains("ar (package binutils) xz (package xz-utils)"),
        "{printed}"
    );
}
