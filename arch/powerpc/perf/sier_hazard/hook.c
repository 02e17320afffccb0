// SPDX-License-Identifier: GPL-2.0
/* Lets sier_hazard_rust add raw data to the samples of the core PMU. */

#include <linux/export.h>
#include "hook.h"

sier_hazard_fn __rcu *sier_hazard_describe __read_mostly;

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
