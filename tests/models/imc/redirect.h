/* SPDX-License-Identifier: GPL-2.0 */
/* Forced into the two C files that hold the hardware accesses of the drivers. */

#include <linux/perf_event.h>
#include <asm/cputhreads.h>
#include <asm/imc-pmu.h>
#include <asm/smp.h>
#include "imc_model.h"

#define opal_imc_counters_init			imc_model_init_buffer
#define opal_imc_counters_start(type, cpu)	imc_model_switch(type, cpu, true)
#define opal_imc_counters_stop(type, cpu)	imc_model_switch(type, cpu, false)

/* LDBAR is the only register that they use. Any other fails the build. */
#undef mfspr
#undef mtspr
#define mfspr(spr)		(BUILD_BUG_ON_ZERO((spr) != SPRN_LDBAR) + imc_model_read_ldbar())
#define mtspr(spr, v)		imc_model_write_ldbar(BUILD_BUG_ON_ZERO((spr) != SPRN_LDBAR) + (v))

#ifdef CONFIG_TRACE_IMC_MODEL_LOADS
#undef be64_to_cpu
#define be64_to_cpu(load)	(imc_model_loading(), __be64_to_cpu(load))
#endif
