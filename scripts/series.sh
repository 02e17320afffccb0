# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Reads patches/. A patch has the edits to existing kernel files and, after its "---" line,
# one "Adds: OURS [THEIRS]" line for each file or directory of ours that belongs with them.

product_patches=("$top"/patches/*.patch)
all_patches=("${product_patches[@]}" "$top"/patches/models/*.patch)

# edited_files PATCH...: the existing kernel files that the patches change.
edited_files() { sed -n 's|^--- a/||p' "$@" | sort -u; }

# copy_edited_files TREE DIR PATCH...
copy_edited_files() {
	edited_files "${@:3}" | tar -C "$1" -cT - | tar -C "$2" -x
}

# Keeps git from treating the directory as part of a repository further up.
git_in() { GIT_CEILING_DIRECTORIES=$(dirname "$1") git -C "$1" "${@:2}"; }

# add_patch DIR PATCH: applies a patch and copies in the files that go with it.
add_patch() {
	local ours theirs
	git_in "$1" apply --allow-empty "$2" ||
		die "$(basename "$2") conflicts with an edit to the file above; undo that edit or use a clean tree"
	sed -n 's/^Adds: //p' "$2" | while read -r ours theirs; do
		mkdir -p "$(dirname "$1/${theirs:-$ours}")"
		cp -rT "$top/$ours" "$1/${theirs:-$ours}"
	done
}
