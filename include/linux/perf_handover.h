/* SPDX-License-Identifier: GPL-2.0 */
/* Lets a second driver serve a PMU that stays registered. */
#ifndef _LINUX_PERF_HANDOVER_H
#define _LINUX_PERF_HANDOVER_H

#include <linux/perf_event.h>

#ifdef CONFIG_PERF_HANDOVER

struct perf_handover;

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
