#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# files.sh DIRECTORY ROOT: makes ROOT what a guest needs to have DIRECTORY in /tmp: a copy, and the
# libraries of its programs. They are this machine's, so this runs outside the toolchain's root.
. "$(dirname "$0")/common.sh"

# A guest's files are in its memory, twice while it boots.
most_mib=256
[ -d "$1" ] || die "FILES=$1 is not a directory"
size=$(du -slLm --apparent-size -- "$1" | cut -f 1) || die "cannot read all of FILES=$1"
((size <= most_mib)) || die "FILES=$1 has $size MiB, and a guest takes $most_mib"

rm -rf "$2"
mkdir -p "$2"
cp -rLT -- "$1" "$2/tmp"
# ldd fails for scripts, and for programs that are static or for another processor.
find "$2/tmp" -type f -executable -exec ldd {} \; 2>/dev/null |
	sed -n 's|^[^/]*\(/.*\) (0x.*|\1|p' | sort -u | while read -r library; do
	[[ $library == "$2"/* ]] || cp -L --parents "$library" "$2"
done
chmod -R u+w,a+rX "$2"
