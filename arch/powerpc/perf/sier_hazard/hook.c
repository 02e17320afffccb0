// SPDX-License-Identifier: GPL-2.0
/* Lets sier_hazard_rust add raw data to samples. core-book3s.c includes this file. */

#if IS_ENABLED(CONFIG_SIER_HAZARD_RUST)

#include "hook.h"

static sier_hazard_fn __rcu *sier_hazard_describe __read_mostly;

/* Returns the processor version, or 0 if no core PMU saves the SIER. */
u32 sier_hazard_pvr(void)
{
	return is_sier_available() ? mfspr(SPRN_PVR) : 0;
}
EXPORT_SYMBOL_FOR_MODULES(sier_hazard_pvr, "sier_hazard_rust");

/* With NULL, returns once no CPU runs the previous function. */
void sier_hazard_set(sier_hazard_fn *describe)
{
	rcu_assign_pointer(sier_hazard_describe, describe);
	if (!describe)
		synchronize_rcu();
}
EXPORT_SYMBOL_FOR_MODULES(sier_hazard_set, "sier_hazard_rust");

static __always_inline void sier_hazard_overflow(struct perf_event *event,
						 struct perf_sample_data *data,
						 struct pt_regs *regs)
{
	/* Interrupts are off, which makes this a read-side critical section. */
	sier_hazard_fn *describe = rcu_dereference_sched(sier_hazard_describe);
	struct perf_hazard_payload payload __aligned(4);
	struct perf_raw_record raw;

	/* perf_read_regs() saved the SIER in regs->dar. */
	if (describe && (event->attr.sample_type & PERF_SAMPLE_RAW) &&
	    describe(event->hw.config, regs->dar, &payload)) {
		raw.frag = (struct perf_raw_frag){ .data = &payload, .size = sizeof(payload) };
		perf_sample_save_raw_data(data, event, &raw);
	}
	perf_event_overflow(event, data, regs);
}

#else

#define sier_hazard_overflow perf_event_overflow

#endif
