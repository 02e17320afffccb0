#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the reference of the kernel crate, and fails on a warning.
. "$(dirname "$0")/common.sh"

use_toolchain "$@"
build=$("$top/scripts/kernel.sh" x86_64 test rustdoc)
! kernel_warnings "$build/build.log" || die "rustdoc has warnings"
echo "$build/Documentation/output/rust/rustdoc/kernel/perf/index.html"
