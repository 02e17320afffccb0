/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LINUX_PERF_SCOPE_H
#define _LINUX_PERF_SCOPE_H

struct pmu;

int perf_scope_owner(const struct pmu *pmu, int cpu);

#endif /* _LINUX_PERF_SCOPE_H */
