// SPDX-License-Identifier: GPL-2.0

#include <linux/capability.h>
#include <linux/hardirq.h>
#include <linux/percpu.h>
#include <linux/perf_event.h>

#ifdef CONFIG_RUST_PERF

__rust_helper void __percpu *rust_helper___alloc_percpu(size_t size, size_t align)
{
	return __alloc_percpu(size, align);
}

__rust_helper void *rust_helper_possible_cpu_ptr(void __percpu *ptr, unsigned int cpu)
{
	return cpu_possible(cpu) ? per_cpu_ptr(ptr, cpu) : NULL;
}

__rust_helper void *rust_helper_raw_cpu_ptr(void __percpu *ptr)
{
	return raw_cpu_ptr(ptr);
}

__rust_helper void rust_helper_local64_add(s64 value, local64_t *local)
{
	local64_add(value, local);
}

__rust_helper bool rust_helper_perfmon_capable(void)
{
	return perfmon_capable();
}

__rust_helper bool rust_helper_user_mode(struct pt_regs *regs)
{
	return user_mode(regs);
}

__rust_helper void rust_helper_perf_fetch_caller_regs(struct pt_regs *regs)
{
	perf_fetch_caller_regs(regs);
}

/* Counts the events of this one's PMU in the group that it is about to join. */
__rust_helper unsigned int rust_helper_perf_event_group_peers(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	unsigned int peers;

	if (leader == event)
		return 0;

	peers = leader->pmu == event->pmu;
	for_each_sibling_event(sibling, leader)
		peers += sibling->pmu == event->pmu;
	return peers;
}

#ifdef CONFIG_X86_64
__rust_helper void rust_helper_perf_sample_save_callchain(struct perf_sample_data *data,
							  struct perf_event *event,
							  struct pt_regs *regs)
{
	perf_sample_save_callchain(data, event, regs);
}

__rust_helper void rust_helper_inc_perf_irq_stat(void)
{
	inc_perf_irq_stat();
}
#endif

#endif /* CONFIG_RUST_PERF */
