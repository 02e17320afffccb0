/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lets a C driver withdraw a PMU while another driver serves it under the same name.
 */
#ifndef _LINUX_PERF_HANDOVER_H
#define _LINUX_PERF_HANDOVER_H

#include <linux/delay.h>
#include <linux/perf_event.h>

/* A type that no PMU has. The one that a withdrawn PMU had may go to any other. */
#define PERF_TYPE_WITHDRAWN	INT_MAX

#define PERF_RESTORE_TRIES	20

static inline bool perf_pmu_in_use(struct pmu *pmu)
{
	guard(spinlock)(&pmu->events_lock);
	return !list_empty(&pmu->events);
}

static inline void perf_pmu_unmapped_nop(struct perf_event *event, struct mm_struct *mm)
{
}

/* Unregisters a PMU, or returns -EBUSY if it has events. */
static inline int perf_pmu_withdraw(struct pmu *pmu)
{
	int ret;

	/* Unregistering hides the PMU for a while, even if it then fails. */
	if (perf_pmu_in_use(pmu))
		return -EBUSY;

	/* With this callback the core refuses, rather than revokes, an event that raced with us. */
	if (!pmu->event_unmapped)
		WRITE_ONCE(pmu->event_unmapped, perf_pmu_unmapped_nop);

	ret = perf_pmu_unregister(pmu);
	if (!ret)
		WRITE_ONCE(pmu->type, PERF_TYPE_WITHDRAWN);
	return ret;
}

/* Registers a withdrawn PMU again. Callers cannot fail, so this waits out a lack of memory. */
static inline int perf_pmu_restore(struct pmu *pmu)
{
	int tries = PERF_RESTORE_TRIES;
	int ret;

	for (;;) {
		/* The core frees these and leaves them dangling. */
		pmu->dev = NULL;
		pmu->cpu_pmu_context = NULL;

		ret = perf_pmu_register(pmu, pmu->name, -1);
		if (!ret || !--tries)
			break;
		msleep(50);
	}

	if (ret) {
		WRITE_ONCE(pmu->type, PERF_TYPE_WITHDRAWN);
		pr_err("perf: cannot restore the %s PMU: %pe\n", pmu->name, ERR_PTR(ret));
	}
	return ret;
}

#endif /* _LINUX_PERF_HANDOVER_H */
