// SPDX-License-Identifier: GPL-2.0
/*
 * Lends the IBS hardware to the Rust driver. ../ibs.c includes this file, for
 * access to its PMUs. APIC set-up and the suspend hooks stay in force meanwhile.
 */

#if IS_ENABLED(CONFIG_AMD_IBS_RUST)

#include <linux/perf_handover.h>

#include "shims.h"

static DEFINE_MUTEX(handover_lock);
static bool handed_over;

int amd_ibs_hand_over(void)
{
	int ret;

	guard(mutex)(&handover_lock);

	if (!perf_ibs_fetch.pcpu || !perf_ibs_op.pcpu)
		return -ENODEV;
	if (handed_over || perf_pmu_in_use(&perf_ibs_op.pmu))
		return -EBUSY;

	ret = perf_pmu_withdraw(&perf_ibs_fetch.pmu);
	if (ret)
		return ret;

	ret = perf_pmu_withdraw(&perf_ibs_op.pmu);
	if (ret) {
		perf_pmu_restore(&perf_ibs_fetch.pmu);
		return ret;
	}

	unregister_nmi_handler(NMI_LOCAL, "perf_ibs");
	handed_over = true;
	return 0;
}
EXPORT_SYMBOL_FOR_MODULES(amd_ibs_hand_over, "amd_ibs_rust");

/* forward_event_to_ibs() sends cycles:p to the type that it finds here. */
void amd_ibs_forward_precise_to(int type)
{
	WRITE_ONCE(perf_ibs_op.pmu.type, type);
}
EXPORT_SYMBOL_FOR_MODULES(amd_ibs_forward_precise_to, "amd_ibs_rust");

void amd_ibs_hand_back(void)
{
	guard(mutex)(&handover_lock);

	WRITE_ONCE(perf_ibs_op.pmu.type, PERF_TYPE_WITHDRAWN);
	register_nmi_handler(NMI_LOCAL, perf_ibs_nmi_handler, 0, "perf_ibs");
	perf_pmu_restore(&perf_ibs_fetch.pmu);
	perf_pmu_restore(&perf_ibs_op.pmu);
	handed_over = false;
}
EXPORT_SYMBOL_FOR_MODULES(amd_ibs_hand_back, "amd_ibs_rust");

#endif
