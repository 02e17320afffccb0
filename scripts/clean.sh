#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Frees the cache. It goes by name, since RUST_PMU_CACHE may hold other things too.
. "$(dirname "$0")/common.sh"

[ -d "$cache" ] || exit 0
lock "kernel build"
cd "$cache"
rm -rf apt bench cargo cargo-tests commands debian host ibs-recipes kdir-* linux.deb.d{,.part,.log} \
	"linux-source-$linux_series" runs sysroot unsound {bindgen,runner}.log \
	{set-up,staging,"kernel build",{x86_64,powerpc}" userland build"}.lock
rmdir --ignore-fail-on-non-empty "$cache"
