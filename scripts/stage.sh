#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Keeps a copy of Linux in the cache with the overlay and the models on it. Only files whose
# contents changed are touched, so that builds stay incremental.
. "$(dirname "$0")/common.sh"
. "$top/scripts/series.sh"

check_linux "$linux"
[ ! -e "$linux/.config" ] || die "$linux has been built in; run 'make mrproper' there or use a clean tree"
[ ! -e "$linux/.rust-pmu.patch" ] || die "$linux has the drivers applied; run 'make unapply KDIR=$linux' first"
lock staging
rm -rf "$work/overlay"
mkdir -p "$work/overlay" "$work/tree"
copy_edited_files "$linux" "$work/overlay" "${all_patches[@]}"
for patch in "${all_patches[@]}"; do
	add_patch "$work/overlay" "$patch"
done

# A user's tree may change between runs. Debian's does not.
(cd "$work/overlay" && find . -type f | cut -c 2- | sort) >"$work/ours.new"
if [ -n "${KDIR:-}" ] || ! cmp -s "$work/ours.new" "$work/ours"; then
	rsync -a --delete --exclude=/.git --exclude-from="$work/ours.new" --link-dest="$linux" \
		"$linux/" "$work/tree/" >/dev/null
fi
rsync -rcE "$work/overlay/" "$work/tree/"
mv "$work/ours.new" "$work/ours"
