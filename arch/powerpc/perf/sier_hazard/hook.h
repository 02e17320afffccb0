/* SPDX-License-Identifier: GPL-2.0 */
/* What the core PMU offers to sier_hazard_rust. hardware.rs repeats these declarations. */
#ifndef _POWERPC_PERF_SIER_HAZARD_HOOK_H
#define _POWERPC_PERF_SIER_HAZARD_HOOK_H

#include <asm/perf_hazard.h>

/* Returns whether it wrote the payload. Runs in the PMU interrupt, which may be an NMI. */
typedef bool sier_hazard_fn(u64 event_code, u64 sier, struct perf_hazard_payload *payload);

u32 sier_hazard_pvr(void);
void sier_hazard_set(sier_hazard_fn *describe);

#endif /* _POWERPC_PERF_SIER_HAZARD_HOOK_H */
