#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# package-config.sh TREE BUILD: turns BUILD/given.config into a configuration that has the driver,
# and prints what it had to change. With BUILD/given.lsmod, it keeps only the modules listed there.
. "$(dirname "$0")/common.sh"

tree=$1 build=$2
configure() { logged "$build/config.log" make -C "$tree" "O=$build" "$@"; }
options() { grep -v '^#' "$top/scripts/package-options.tsv"; }

# value FILE OPTION UNSET: the last word counts, as it does for Kconfig.
value() { { echo "$3" && sed -n "s/^CONFIG_$2=//p" "$1"; } | tail -n 1; }

force_options() {
	options | awk -F '\t' '{ print "CONFIG_" $1 "=" $2 }' >>"$build/.config"
	# DEBUG_INFO only follows this choice, which not every configuration offers.
	echo CONFIG_DEBUG_INFO_NONE=y >>"$build/.config"
	configure olddefconfig
}

cp "$build/given.config" "$build/.config"
configure rustavailable
force_options
if [ -e "$build/given.lsmod" ]; then
	configure "LSMOD=$build/given.lsmod" localmodconfig
	force_options
fi

while IFS=$'\t' read -r option wanted why; do
	# An option that takes text is absent if nothing uses it.
	[[ $wanted == \"* ]] && unset=$wanted || unset=n
	[ "$(value "$build/.config" "$option" "$unset")" = "$wanted" ] ||
		die "this configuration rules out CONFIG_$option=$wanted ($why). See what that" \
			"depends on, with / in: make -C $tree O=$build menuconfig"
	given=$(value "$build/given.config" "$option" "$unset")
	[ "$given" = "$wanted" ] || echo "CONFIG_$option: $given -> $wanted ($why)"
done < <(options)
