# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths, versions and small functions that every script shares.
set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${RUST_PMU_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rust-pmu}
linux_series=7.3
toolchain=$cache/toolchain

lines=
export CARGO_TARGET_DIR=$cache/cargo-tests RUST_PMU_CACHE=$cache
# Our own make variables, such as OUT, must not reach the kernel's makefiles.
unset MAKEFLAGS MFLAGS MAKELEVEL

# Each source tree has its own builds, so that KDIR= does not disturb the default ones.
if [ -n "${KDIR:-}" ]; then
	linux=$(realpath -m "$KDIR")
	work=$cache/kdir-$(cksum <<<"$linux" | cut -d' ' -f1)
else
	linux=$cache/linux-source-$linux_series
	work=$cache/debian
fi

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# use_toolchain ARGUMENT...: sets up, and starts the calling script again in the toolchain's root.
use_toolchain() {
	[ -z "${RUST_PMU_READY:-}" ] || return 0
	"$top/scripts/setup.sh"
	export RUST_PMU_READY=1
	[ "${TOOLCHAIN:-}" = host ] || exec "$top/scripts/enter.sh" "$toolchain" "$0" "$@"
}

# lock NAME: waits for other users of a part of the cache, and holds it until the script ends.
lock() {
	mkdir -p "$cache"
	exec 9>"$cache/$1.lock"
	flock -n 9 || { say "Waiting for another $1 to finish"; flock 9; }
}

# logged LOG COMMAND...: runs a long command, with a progress line every half minute. If $lines says
# about how many it will print, that gives a percentage.
logged() {
	local log=$1 ticks=0 share
	shift
	mkdir -p "$(dirname "$log")"
	"$@" >"$log" 2>&1 </dev/null &
	# Background jobs of a script ignore Ctrl-C.
	trap 'pkill -P $!; kill $!; exit 130' INT TERM
	while kill -0 $! 2>/dev/null; do
		sleep 0.2
		((++ticks % 150)) && continue
		share=${lines:+$(($(wc -l <"$log") * 100 / lines))}
		echo "    $((ticks / 5)) s${share:+, about $((share < 99 ? share : 99))%}:" \
			"$(tail -n 1 "$log" | cut -c 1-72)" >&2
	done
	trap - INT TERM
	wait $! || { tail -n 60 "$log" >&2; die "that step failed; its full log is $log"; }
}

# kernel_warnings LOG: shows them, and succeeds if there are any. rustc's complaints about POWER's
# target features are Linux's.
kernel_warnings() { grep -v -e target-feature -e 'warnings emitted' "$1" | grep -A 12 -i 'warning:'; }

check_linux() {
	local found
	[ -f "$1/kernel/events/core.c" ] || die "$1 is not a Linux source tree; set KDIR= to one"
	found=$(awk '/^(VERSION|PATCHLEVEL) =/ { printf "%s%s", dot, $3; dot = "." }' "$1/Makefile")
	[ "$found" = "$linux_series" ] ||
		die "$1 is Linux $found, which is not supported; use Linux $linux_series"
}

# apply_to_copy TREE: makes TREE a copy of Linux with the drivers, as make apply leaves a user's.
# A copy of Debian's source is kept, so that builds stay incremental.
apply_to_copy() {
	if [ -n "${KDIR:-}" ] || [ ! -e "$1/.rust-pmu.patch" ]; then
		rm -rf "$1"
		mkdir -p "$1"
		rsync -a --exclude=/.git --link-dest="$linux" "$linux/" "$1/"
	fi
	KDIR=$1 "$top/scripts/apply.sh" apply 2>"$1.log" || die "$(<"$1.log")"
}

# guest_cargo ARCH COMMAND [ARGUMENT...]: runs cargo on the static programs that run in a guest.
guest_cargo() {
	local target=x86_64-unknown-linux-gnu flags=-Ctarget-feature=+crt-static
	if [ "$1" = powerpc ]; then
		target=powerpc64le-unknown-linux-gnu
		flags+=$'\x1f'-Clinker=powerpc64le-linux-gnu-gcc
	fi
	CARGO_ENCODED_RUSTFLAGS=$flags cargo "$2" --locked --manifest-path "$top/tests/Cargo.toml" \
		--package pmu-test --target "$target" "${@:3}"
}
