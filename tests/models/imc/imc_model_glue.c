// SPDX-License-Identifier: GPL-2.0
/* The parts of the trace-IMC model that Rust has no bindings for. */

#include <linux/hrtimer.h>
#include <linux/of.h>
#include <linux/of_fdt.h>
#include <linux/percpu.h>
#include <asm/irq_regs.h>
#include <asm/smp.h>
#include <asm/time.h>
#include "imc_model.h"

static DEFINE_PER_CPU(struct hrtimer, imc_model_timers);

static enum hrtimer_restart imc_model_expired(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();
	u64 delay;

	/* The timers of an offline CPU move to another. */
	if (timer != this_cpu_ptr(&imc_model_timers) || !regs)
		return HRTIMER_NORESTART;

	delay = imc_model_tick(regs->nip, regs->msr);
	if (!delay)
		return HRTIMER_NORESTART;

	hrtimer_set_expires(timer, ktime_add_ns(ktime_get(), delay));
	return HRTIMER_RESTART;
}

/* A timer that is still pending keeps its time, so that short time slices get samples too. */
void imc_model_arm(u64 delay)
{
	struct hrtimer *timer = this_cpu_ptr(&imc_model_timers);

	if (!hrtimer_is_queued(timer))
		hrtimer_start(timer, delay, HRTIMER_MODE_REL_PINNED_HARD);
}

u32 imc_model_cpu_of(u64 hard_cpu)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		if (get_hard_smp_processor_id(cpu) == hard_cpu)
			break;
	}
	return cpu;
}

u64 imc_model_timebase(void)
{
	return get_tb();
}

void *imc_model_memory(u64 address)
{
	return __va(address);
}

/* This runs before the device tree appears in sysfs, and before OPAL's devices are made. */
static int __init imc_model_add_nodes(void)
{
	struct device_node *root;
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		hrtimer_setup(per_cpu_ptr(&imc_model_timers, cpu), imc_model_expired,
			      CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);

	if (!cpu_has_feature(CPU_FTR_ARCH_300))
		return 0;

	if (!of_fdt_unflatten_tree(__dtb_imc_model_nodes_begin, NULL, &root))
		return -ENOMEM;

	root->child->parent = of_root;
	root->child->sibling = of_root->child;
	of_root->child = root->child;
	return 0;
}
early_initcall(imc_model_add_nodes);
