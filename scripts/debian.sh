# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Unpacks Debian's packages into the cache, on any Linux. None is installed, and none of their
# scripts runs. TLS vouches for the mirror's index, and the index for each file.

mirror=${RUST_PMU_MIRROR:-https://deb.debian.org/debian}

download() { curl --proto '=https,file' --fail --location --no-progress-meter --retry 3 "$@"; }

# index ARCH SUITE...: prints a row for each package, of name, version, source, URL, checksum,
# dependencies and other names. Of two rows with one name, the later is the newer.
index() {
	local suite base
	for suite in "${@:2}"; do
		base=$mirror
		[[ $suite != *-security ]] || base=$mirror-security
		download "$base/dists/$suite/main/binary-$1/Packages.xz" | xz -d |
			awk -v base="$base" -v OFS='\t' '
			/^[A-Z]/ { field[$1] = substr($0, length($1) + 2) }
			/^$/ {
				print field["Package:"], field["Version:"], field["Source:"],
					base "/" field["Filename:"], field["SHA256:"],
					field["Pre-Depends:"] "," field["Depends:"], field["Provides:"]
				split("", field)
			}' || die "cannot read the index of $suite at $base; RUST_PMU_MIRROR names another mirror"
	done | LC_ALL=C sort -t $'\t' -k 1,1 -k 2,2V
}

# pick [--with-dependencies] PACKAGE...: reads an index, and prints each package's checksum and URL.
pick() {
	awk -F '\t' -v wanted="$*" '
		function names(list, parts) {
			gsub(/\([^)]*\)|:any| /, "", list)
			return split(list, parts, ",")
		}
		{
			file[$1] = $5 " " $4
			needs[$1] = $6
			for (i = names($7, aliases); i; i--)
				provider[aliases[i]] = $1
		}
		END {
			last = split(wanted, queue, " ")
			deep = queue[1] == "--with-dependencies"
			for (at = 1 + deep; at <= last; at++) {
				name = queue[at]
				sub(/\|.*/, "", name)
				if (!(name in file) && name in provider)
					name = provider[name]
				if (name == "" || seen[name]++)
					continue
				if (!(name in file)) {
					print "Debian has no package " name >"/dev/stderr"
					exit 1
				}
				print file[name]
				for (i = deep * names(needs[name], parts); i; i--)
					queue[++last] = parts[i]
			}
		}'
}

# unpack DIR LIST: gets the files of a list from pick, and unpacks them into DIR. Those that an
# interrupted run has left are not fetched again.
unpack() {
	local debs=$1.debs sum url missing=()
	mkdir -p "$1" "$debs"
	while read -r sum url; do
		echo "$sum  $debs/$sum" | sha256sum --check --status 2>/dev/null ||
			missing+=(--output "$debs/$sum" "$url")
	done <<<"$2"
	((!${#missing[@]})) || download --parallel --parallel-max 8 --fail-early \
		--write-out 'got %{url_effective}\n' "${missing[@]}" || return
	while read -r sum url; do
		echo "$sum  $debs/$sum" | sha256sum --check --status || die "$url has the wrong checksum"
	done <<<"$2"

	# shellcheck disable=SC2016 # The shell that xargs starts expands these.
	awk '{ print NR, $1 }' <<<"$2" | xargs -n 2 -P "$(nproc)" bash -o pipefail -c \
		'echo "unpacking $3 of $2" && ar p "$0/$4" data.tar.xz | tar -C "$1" -xJ --no-same-owner \
		--keep-directory-symlink --exclude=./usr/share/{doc,info,locale,man}' \
		"$debs" "$1" "$(wc -l <<<"$2")" || return
	rm -r "$debs"
}

# unpack_root DIR INDEX PACKAGE...: makes a root for enter.sh, with a shell and these packages.
unpack_root() {
	local name list
	list=$(pick --with-dependencies bash dash coreutils diffutils findutils grep gzip libc-bin mawk \
		sed tar debianutils util-linux "${@:3}" <<<"$2") || return
	mkdir -p "$1"/{etc,usr/{bin,sbin,lib,lib64}}
	for name in bin sbin lib lib64; do ln -sfT "usr/$name" "$1/$name"; done
	unpack "$1" "$list" || return
	# What the packages' scripts would have done.
	for name in awk:mawk cc:gcc c++:g++ which:which.debianutils; do
		ln -sf "${name#*:}" "$1/usr/bin/${name%:*}"
	done
}
