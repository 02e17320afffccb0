// SPDX-License-Identifier: GPL-2.0
/* Hooks for trace_imc_rust. imc-pmu.c includes this file, which needs its static variables. */

#if IS_ENABLED(CONFIG_TRACE_IMC_RUST)

#include <linux/perf_handover.h>
#include "handover.h"

struct trace_imc_core {
	raw_spinlock_t lock;	/* The scheduler takes it. */
	unsigned int users;
};

static DEFINE_PER_CPU(struct trace_imc_core, trace_imc_cores) = {
	.lock = __RAW_SPIN_LOCK_UNLOCKED(trace_imc_cores.lock),
};

static struct imc_pmu *imc_pmus[IMC_DOMAIN_TRACE + 1];

/* Under imc_global_refc.lock. Its own count drops whenever a CPU goes offline. */
static unsigned long trace_imc_claims;

static void imc_pmu_registered(struct imc_pmu *pmu)
{
	smp_store_release(&imc_pmus[pmu->domain], pmu); /* Pairs with imc_pmu_of(). */
}

static struct pmu *imc_pmu_of(int domain)
{
	struct imc_pmu *pmu = smp_load_acquire(&imc_pmus[domain]); /* See imc_pmu_registered(). */

	return pmu ? &pmu->pmu : NULL;
}

int trace_imc_withdraw(struct trace_imc_loan *loan)
{
	struct pmu *pmu = imc_pmu_of(IMC_DOMAIN_TRACE);

	if (!pmu)
		return -ENODEV;

	loan->groups = pmu->attr_groups;
	loan->buffer_size = trace_imc_mem_size;
	loan->arch_31 = cpu_has_feature(CPU_FTR_ARCH_31);
	return perf_pmu_withdraw(pmu);
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_withdraw, "trace_imc_rust");

void trace_imc_restore(void)
{
	unsigned int cpu;

	/* The C driver takes a buffer for empty only if it starts with a zero. */
	for_each_possible_cpu(cpu) {
		if (per_cpu(trace_imc_mem, cpu))
			WRITE_ONCE(*per_cpu(trace_imc_mem, cpu), 0);
	}
	perf_pmu_restore(imc_pmu_of(IMC_DOMAIN_TRACE));
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_restore, "trace_imc_rust");

static bool imc_domain_in_use(int domain)
{
	struct pmu *pmu = imc_pmu_of(domain);

	return pmu && perf_pmu_in_use(pmu);
}

int trace_imc_claim(void)
{
	guard(spinlock)(&imc_global_refc.lock);

	if (imc_global_refc.id && imc_global_refc.id != IMC_DOMAIN_TRACE)
		return -EBUSY;

	/* Once a CPU has gone offline, the id can be cleared while events remain. */
	if (imc_domain_in_use(IMC_DOMAIN_CORE) || imc_domain_in_use(IMC_DOMAIN_THREAD))
		return -EBUSY;

	imc_global_refc.id = IMC_DOMAIN_TRACE;
	trace_imc_claims++;
	return 0;
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_claim, "trace_imc_rust");

void trace_imc_unclaim(void)
{
	guard(spinlock)(&imc_global_refc.lock);

	if (!--trace_imc_claims) {
		imc_global_refc.id = 0;
		imc_global_refc.refc = 0;
	}
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_unclaim, "trace_imc_rust");

/*
 * Thread IMC's hotplug callback comes next, and writes LDBAR back. If that rewinds a thread which
 * still traces, it overwrites records that no event has read yet.
 */
static void trace_imc_cpu_leaving(void)
{
	lockdep_assert_held(&imc_global_refc.lock);

	if (trace_imc_claims)
		mtspr(SPRN_LDBAR, 0);
}

void *trace_imc_buffer(void)
{
	return __this_cpu_read(trace_imc_mem);
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_buffer, "trace_imc_rust");

void trace_imc_set_ldbar(u64 value)
{
	mtspr(SPRN_LDBAR, value);
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_set_ldbar, "trace_imc_rust");

static struct trace_imc_core *trace_imc_this_core(void)
{
	return per_cpu_ptr(&trace_imc_cores, cpu_first_thread_sibling(smp_processor_id()));
}

unsigned int *trace_imc_lock_core(void)
{
	struct trace_imc_core *core = trace_imc_this_core();

	raw_spin_lock(&core->lock);
	return &core->users;
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_lock_core, "trace_imc_rust");

void trace_imc_unlock_core(void)
{
	raw_spin_unlock(&trace_imc_this_core()->lock);
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_unlock_core, "trace_imc_rust");

int trace_imc_switch_core(bool on)
{
	int cpu = get_hard_smp_processor_id(smp_processor_id());
	s64 rc = on ? opal_imc_counters_start(OPAL_IMC_COUNTERS_TRACE, cpu) :
		      opal_imc_counters_stop(OPAL_IMC_COUNTERS_TRACE, cpu);

	if (!rc)
		return 0;

	DO_ONCE_LITE(printk_deferred, KERN_ERR "trace-imc: firmware cannot %s the engine: %lld\n",
		     on ? "start" : "stop", rc);
	return -EIO;
}
EXPORT_SYMBOL_FOR_MODULES(trace_imc_switch_core, "trace_imc_rust");

#else

static void imc_pmu_registered(struct imc_pmu *pmu)
{
}

static void trace_imc_cpu_leaving(void)
{
}

#endif
