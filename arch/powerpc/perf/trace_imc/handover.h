/* SPDX-License-Identifier: GPL-2.0 */
/* What the C driver lends to trace_imc_rust. hardware.rs repeats these declarations. */
#ifndef _POWERPC_PERF_TRACE_IMC_HANDOVER_H
#define _POWERPC_PERF_TRACE_IMC_HANDOVER_H

#include <linux/sysfs.h>
#include <linux/types.h>

struct trace_imc_loan {
	const struct attribute_group **groups;
	size_t buffer_size;
	bool arch_31;
};

int trace_imc_withdraw(struct trace_imc_loan *loan);
void trace_imc_restore(void);
int trace_imc_claim(void);
void trace_imc_unclaim(void);

/* These act on the current CPU, and need interrupts off. */
void *trace_imc_buffer(void);
void trace_imc_set_ldbar(u64 value);
unsigned int *trace_imc_lock_core(void);
void trace_imc_unlock_core(void);
int trace_imc_switch_core(bool on);

#endif /* _POWERPC_PERF_TRACE_IMC_HANDOVER_H */
