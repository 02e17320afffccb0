#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Gets whatever is missing of the toolchain, QEMU, Linux and the guests' programs.
# Each step moves its result into place last, so an interrupted one is simply done again.
. "$(dirname "$0")/common.sh"

packages=(rustc-web cargo-web rust-web-src rust-web-clippy rustfmt-web
	clang-22 lld-22 llvm-22 libclang-22-dev gcc g++ libc6-dev gcc-powerpc64le-linux-gnu
	libc6-dev-ppc64el-cross flex bison bc libelf-dev libssl-dev zlib1g-dev pkg-config python3
	cpio rsync xz-utils git procps shellcheck ca-certificates debian-archive-keyring
	binutils bolt-22 golang-go linux-perf)
qemu_packages=(qemu-system-x86 qemu-system-ppc)
bindgen_version=0.72.1

installed() { [ "$(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }
installed_version() { dpkg-query -Wf '${Version}' "$1"; }
as_root() { if ((EUID)); then sudo "$@"; else "$@"; fi; }

# use_suites NAME SUITE...: points $apt at private lists, from the machine's own Debian mirror.
use_suites() {
	local dir=$cache/apt/$1 suite label mirror
	mkdir -p "$dir"/{lists/partial,archives/partial,none}
	for suite in "${@:2}"; do
		label=Debian
		[[ $suite != *-security ]] || label=Debian-Security
		# shellcheck disable=SC2016 # apt expands these.
		mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 'Component: main' |
			awk -v want="${label/Debian/bookworm}" 'tolower(want) == $1 && !seen++ { print $2 }')
		[ -n "$mirror" ] || die "apt has no $label source for bookworm; add one and run again"
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >"$dir/sources.list"
	apt=(apt-get -q -o "Dir::Etc::sourcelist=$dir/sources.list" -o "Dir::Etc::sourceparts=$dir/none"
		-o "Dir::State::lists=$dir/lists" -o "Dir::Cache=$dir" -o "APT::Sandbox::User=$(id -un)"
		-o APT::Architectures::=amd64 -o APT::Architectures::=ppc64el)
	logged "$dir/update.log" "${apt[@]}" --error-on=any update
}

# unpack DIR PACKAGE...: downloads packages and unpacks them into DIR without installing them.
unpack() {
	local archive
	rm -rf "$1" "$1.part"
	mkdir -p "$1.part"
	(cd "$1.part" && logged "$1.log" "${apt[@]}" download "${@:2}")
	for archive in "$1.part"/*.deb; do
		dpkg-deb -x "$archive" "$1.part"
		rm "$archive"
	done
	mv "$1.part" "$1"
}

install_packages() {
	local package missing=() install=(install -y --no-remove --no-install-recommends)
	for package in "${packages[@]}"; do
		installed "$package" || missing+=("$package")
	done
	for package in "${qemu_packages[@]}"; do
		installed "$package" && dpkg --compare-versions "$(installed_version "$package")" ge 1:10 ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	for package in rustc cargo rust-src rust-clippy rustfmt rustup; do
		! installed "$package" ||
			die "Debian's $package package conflicts with rustc-web; remove it and run again"
	done
	say "Installing with apt, whose sources stay as they are: ${missing[*]}"
	((!EUID)) || sudo true || die "installing needs root; run as root or set up sudo"
	use_suites host bookworm bookworm-security bookworm-backports
	apt=(as_root env DEBIAN_FRONTEND=noninteractive "${apt[@]}")
	logged "$cache/apt/install.log" as_root dpkg --configure -a
	logged "$cache/apt/install.log" "${apt[@]}" "${install[@]}" "${packages[@]}"
	logged "$cache/apt/install.log" "${apt[@]}" "${install[@]}" -t bookworm-backports "${qemu_packages[@]}"
}

get_bindgen() {
	[ ! -x "$cache/host/bin/bindgen" ] || return 0
	say "Building bindgen $bindgen_version into $cache/host"
	logged "$cache/bindgen.log" env CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
		cargo install --locked --force --root "$cache/host" "bindgen-cli@$bindgen_version"
}

get_linux() {
	local package=linux-source-$linux_series deb=$cache/linux.deb.d
	[ -z "${KDIR:-}" ] && [ ! -d "$linux" ] || return 0
	say "Downloading Debian's $package into $cache"
	use_suites linux trixie-backports
	"${apt[@]}" download --print-uris "$package" >/dev/null ||
		die "Debian no longer has $package; get Linux $linux_series yourself and pass KDIR=path"
	unpack "$deb" "$package"
	logged "$deb.log" tar -C "$deb" -xf "$deb/usr/src/$package.tar.xz"
	mv "$deb/$package" "$linux"
	rm -rf "$deb"
}

get_guest_packages() {
	local rust stamp=$cache/sysroot/rust-version
	rust=$(installed_version rustc-web)
	[ "$(cat "$stamp" 2>/dev/null)" != "$rust" ] || return 0
	say "Downloading the guests' shell and libraries into $cache/sysroot"
	use_suites host bookworm bookworm-security bookworm-backports
	"${apt[@]}" download --print-uris "libstd-rust-web-dev:ppc64el=$rust" >/dev/null ||
		die "Debian no longer has Rust $rust; upgrade rustc-web and run again"
	unpack "$cache/sysroot/x86_64" busybox-static bash-static
	unpack "$cache/sysroot/powerpc" {busybox-static,libelf-dev,zlib1g-dev}:ppc64el \
		"libstd-rust-web-dev:ppc64el=$rust"
	echo "$rust" >"$stamp"
}

[ -z "${KDIR:-}" ] || check_linux "$linux"
if ! grep -qsx VERSION_CODENAME=bookworm /etc/os-release || [ "$(uname -m)" != x86_64 ]; then
	die "set-up needs Debian 12 on x86_64; on another system, run it in a debian:12 container"
fi
[[ $cache =~ ^/[^[:space:]:]*$ ]] ||
	die "Linux cannot be built in '$cache'; set RUST_PMU_CACHE to an absolute path without spaces or colons"
lock set-up
install_packages
get_bindgen
get_linux
get_guest_packages
