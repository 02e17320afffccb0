#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# setup.sh [linux]: gets whatever is missing of Linux, the toolchain and the guests' programs, or
# Linux alone. Each step puts its result in place last, so an interrupted one is simply done again.
. "$(dirname "$0")/common.sh"
. "$top/scripts/debian.sh"

packages=(
	# Kernels and guests
	make rustc-web cargo-web rust-web-src clang-22 lld-22 llvm-22 libclang1-22 gcc libc6-dev
	gcc-powerpc64le-linux-gnu libc6-dev-ppc64el-cross flex bison bc libelf-dev libssl-dev
	zlib1g-dev pkgconf python3 cpio rsync xz-utils git procps bubblewrap qemu-system-{x86,ppc}
	# Tests and linters
	g++ bolt-22 golang-go linux-perf rust-web-clippy rustfmt-web shellcheck bsdutils curl
	# make package
	libdw-dev debhelper e2fsprogs gawk hostname kmod lz4 openssl zstd
)
suites=(bookworm bookworm-security)
# The package of Linux that was last tested, where Debian keeps it for good.
archived_linux="d86f5a6e20a9a19b0c6d35f32c0fba4eb3f4bacf58e316675b0381ffcf2116c7 ${RUST_PMU_ARCHIVE:-https://snapshot.debian.org}/file/acb2a14462ea7f873c146193c97426c75ea3f545"

check_programs() {
	local need missing=()
	for need in ar:binutils awk:gawk curl:curl find:findutils flock:util-linux tar:tar xz:xz-utils; do
		command -v "${need%:*}" >/dev/null || missing+=("${need%:*} (package ${need#*:})")
	done
	((!${#missing[@]})) || die "install these programs and run again: ${missing[*]}"
}

get_linux() {
	local package=linux-source-$linux_series part=$cache/linux.part list
	list=$(index amd64 trixie-backports | pick "$package") || list=$archived_linux
	rm -rf "$part"
	unpack "$part" "$list"
	tar -C "$part" --no-same-owner --checkpoint=20000 -xf "$part/usr/src/$package.tar.xz"
	mv "$part/$package" "$linux"
	rm -r "$part"
}

# add_bindgen ROOT: clang 22 needs bindgen 0.72, which Debian 14 has, with a newer C library.
add_bindgen() {
	local home=/usr/lib/bindgen
	local libraries=$home/usr/lib/x86_64-linux-gnu
	unpack "$1$home" "$(index amd64 forky | pick bindgen libc6 libgcc-s1)"
	printf '#!/bin/sh\nexec %s --library-path %s %s "$@"\n' "$libraries/ld-linux-x86-64.so.2" \
		"$libraries" "$home/usr/bin/bindgen" >"$1/usr/bin/bindgen"
	chmod +x "$1/usr/bin/bindgen"
}

get_toolchain() {
	local part=$toolchain.part amd64
	amd64=$({
		index amd64 "${suites[@]}" &&
			index amd64 bookworm-backports | awk -F '\t' '$3 ~ /^qemu( |$)/ || $1 == "seabios"'
	})
	rm -rf "$part" "$toolchain"
	unpack_root "$part" "$amd64" "${packages[@]}"
	unpack "$part" "$(index ppc64el "${suites[@]}" | pick libstd-rust-web-dev)"
	add_bindgen "$part"
	echo "${packages[*]}" >"$part/packages"
	mv "$part" "$toolchain"
}

get_guest_programs() {
	local part=$cache/sysroot.part
	rm -rf "$part"
	unpack "$part/x86_64" "$(index amd64 "${suites[@]}" | pick busybox-static bash-static)"
	unpack "$part/powerpc" "$(index ppc64el "${suites[@]}" | pick busybox-static libelf-dev zlib1g-dev)"
	mv "$part" "$cache/sysroot"
}

lacks_linux() { [ -z "${KDIR:-}" ] && [ ! -d "$linux" ]; }
lacks_guest_programs() { [ ! -d "$cache/sysroot" ]; }
lacks_toolchain() { [ "${TOOLCHAIN:-}" != host ] && ! grep -qsxF "${packages[*]}" "$toolchain/packages"; }

# step PART WORDS
step() {
	"lacks_$1" || return 0
	say "Downloading $2 into $cache"
	logged "$cache/setup.log" "get_$1"
}

[ "$(uname -sm)" = "Linux x86_64" ] || die "the toolchain runs only on x86_64 Linux"
[ "${TOOLCHAIN:-host}" = host ] || die "TOOLCHAIN= takes only 'host', for this machine's own"
[[ $cache =~ ^/[^[:space:]:]*$ ]] ||
	die "Linux cannot be built in '$cache'; set RUST_PMU_CACHE to an absolute path without spaces or colons"
[ -z "${KDIR:-}" ] || check_linux "$linux"
check_programs
lock set-up

step linux "Linux $linux_series"
[ "${1:-}" != linux ] || exit 0
step guest_programs "the guests' shell"
step toolchain "the compilers and QEMU"
