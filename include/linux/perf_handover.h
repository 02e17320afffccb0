/* SPDX-License-Identifier: GPL-2.0 */
/* Lets a second driver serve a PMU that stays registered. */
#ifndef _LINUX_PERF_HANDOVER_H
#define _LINUX_PERF_HANDOVER_H

#include <linux/perf_event.h>

#ifdef CONFIG_RUST_PERF

/**
 * struct perf_handover - who serves a PMU
 * @entry: in the list of PMUs that are on offer
 * @pmu: the registered PMU
 * @owner: the callbacks of the driver that registered it
 * @server: those of the driver that it is handed to, or NULL
 * @destroy: what the serving driver sets as the destructor of its events
 * @events: how many events exist, from before ->event_init() until after @destroy
 * @merged: a bit for each sysfs group of @server that went into a directory of @owner
 * @created: a bit for each that has a directory of its own
 */
struct perf_handover {
	struct list_head entry;
	struct pmu *pmu;
	struct pmu owner;
	const struct pmu *server;
	void (*destroy)(struct perf_event *event);
	atomic_t events;
	unsigned long merged;
	unsigned long created;
};

int perf_handover_register(struct pmu *pmu, const char *name);
struct perf_handover *perf_handover_begin(const char *name, const struct pmu *server);
void perf_handover_end(struct perf_handover *handover);

#else

static inline int perf_handover_register(struct pmu *pmu, const char *name)
{
	return perf_pmu_register(pmu, name, -1);
}

#endif

#endif /* _LINUX_PERF_HANDOVER_H */
