# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
set -e

# show UNIT ROWS: prints one pass through the table.
show() {
	perf record -q -e "ibs_$1//" -c 1000000 -R workload 90
	perf report -D | grep -E '^(ibs_|Ibs|ic_ibs)' | awk -v rows="$2" \
		'/^ibs_(op|fetch)_ctl/ { if (++seen <= rows) print "" } seen <= rows'
}

echo
echo '=== Captures from real AMD processors, replayed through the Rust driver: perf report -D'
echo 'They are credited in tests/samples/ibs-captures.tsv.'
modprobe amd_ibs_rust
show op 12
show fetch 11
