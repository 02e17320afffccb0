# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
set -e

echo
echo '=== Zen 4 model: stock perf profiles a workload through the Rust driver'
echo 'The addresses are real. The model makes up the rest of each sample.'
modprobe amd_ibs_rust
dmesg | grep 'amd_ibs_rust: serving'
perf record -q -e ibs_op// -c 200000 -R -o /out/ibs.data workload
perf report -i /out/ibs.data --stdio -q --sort dso,sym | grep . | head -n 8
cp /proc/kallsyms /out
