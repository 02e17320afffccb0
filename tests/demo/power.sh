# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
set -e

echo
echo '=== POWER9 model: stock perf profiles a workload through the Rust trace-IMC driver'
modprobe trace_imc_rust
perf record -q -e trace_imc/trace_cycles/ -o /out/imc.data workload
perf report -i /out/imc.data --stdio -q --sort dso,sym | grep . | head -n 8
grep PMI /proc/interrupts

echo
echo '=== POWER9: real PMU interrupts, with hazards from a table of constructed SIER values'
modprobe sier_hazard_rust
perf record -q -e r1011e:u -c 1000000 -R -o /out/hazards.data workload
cp /proc/kallsyms /out
