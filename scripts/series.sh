# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Reads patches/. A patch has the edits to existing kernel files and, after its "---" line,
# one "Adds: OURS [THEIRS]" line for each file or directory of ours that belongs with them.

c_fixes=("$top"/patches/c-fixes/*.patch)
base_patches=("$top"/patches/*.patch)
handover_patches=("$top"/patches/handover/*.patch)
product_patches=("${base_patches[@]}" "${handover_patches[@]}")
model_patches=("$top"/patches/models/*.patch)
all_patches=("${product_patches[@]}" "${model_patches[@]}")

# edited_files PATCH...: the existing kernel files that the patches change.
edited_files() { sed -n 's|^--- a/||p' "$@" | sort -u; }

# copy_edited_files TREE DIR PATCH...
copy_edited_files() {
	edited_files "${@:3}" | tar -C "$1" -cT - | tar -C "$2" -x
}

# Git's settings, and any repository around a directory, must not change the result.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
command -v git >/dev/null || die "git is missing; install it and run again"

# apply_diff DIR [OPTION...] FILE: changes all or nothing.
apply_diff() { GIT_DIR=/dev/null git -C "$1" apply --whitespace=nowarn "${@:2}"; }

# scratch_repository: sets $scratch to a new repository that goes away with the script.
scratch_repository() {
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	git init -q "$scratch"
}

# snapshot: prints a name for what $scratch holds now.
snapshot() { git -C "$scratch" add -Af . && git -C "$scratch" write-tree; }

# add_patch DIR PATCH: applies a patch and copies in the files that go with it.
add_patch() {
	local ours theirs
	! grep -q ^diff "$2" || apply_diff "$1" "$2" ||
		die "$(basename "$2") conflicts with an edit to the file above; undo that edit or use a clean tree"
	sed -n 's/^Adds: //p' "$2" | while read -r ours theirs; do
		mkdir -p "$(dirname "$1/${theirs:-$ours}")"
		cp -rT "$top/$ours" "$1/${theirs:-$ours}"
	done
}
