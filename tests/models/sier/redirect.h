/* SPDX-License-Identifier: GPL-2.0 */
/* Forced into core-book3s.c, to send its reads of the SIER to the model. */

#include <linux/perf_event.h>
#include <linux/sched.h>
#include <asm/interrupt.h>

u64 sier_model_read(bool marked, bool user);

static noinline __maybe_unused u64 sier_model_register(void)
{
	struct pt_regs *entry = current->thread.regs;

	return sier_model_read(mfspr(SPRN_MMCRA) & MMCRA_SAMPLE_ENABLE,
			       entry && TRAP(entry) == INTERRUPT_PERFMON);
}

#undef mfspr
#define mfspr(spr) ({								\
	unsigned long value;							\
										\
	if ((spr) == SPRN_SIER)							\
		value = sier_model_register();					\
	else									\
		asm volatile("mfspr %0," __stringify(spr) : "=r" (value));	\
	value;									\
})
