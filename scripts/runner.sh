#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Sets the machine up, then builds and starts tests/runner.
. "$(dirname "$0")/common.sh"

"$top/scripts/setup.sh"
logged "$cache/runner.log" cargo build --locked --manifest-path "$top/tests/Cargo.toml" \
	--package runner --package tracer
RUST_PMU_TOP=$top RUST_PMU_LINUX=$linux exec "$CARGO_TARGET_DIR/debug/runner" "$@"
