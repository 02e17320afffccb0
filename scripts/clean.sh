#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Frees the cache. It goes by name, since RUST_PMU_CACHE may hold other things too.
. "$(dirname "$0")/common.sh"

[ -d "$cache" ] || exit 0
lock "kernel build"
cd "$cache"
# The first release also made these.
rm -rf apt bindgen.log host linux.deb.d.log
rm -rf bench cargo cargo-tests commands debian{,13} home kdir-* "linux-source-$linux_series" manual \
	runs sysroot toolchain {linux,sysroot,toolchain}.part{,.debs} unsound {runner,setup}.log \
	{set-up,staging,"kernel build",{x86_64,powerpc}" userland build"}.lock
rmdir --ignore-fail-on-non-empty "$cache"
