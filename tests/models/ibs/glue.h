/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _IBS_MODEL_GLUE_H
#define _IBS_MODEL_GLUE_H

#include <linux/types.h>

/* In glue.rs. The first two return false for a register that is not modelled. */
bool ibs_model_read(u32 msr, bool by_rust, u64 *value);
bool ibs_model_write(u32 msr, u64 value);
void ibs_model_tick(u64 ip, u64 sp);
u64 ibs_model_next_tick(void);
bool ibs_model_unclaimed_nmi(void);

/* In glue.c. */
u32 ibs_model_caps(void);
u32 ibs_model_family_and_model(void);
bool ibs_model_in_nmi(void);
void ibs_model_raise_nmi(unsigned int cpu);
void ibs_model_reschedule(void);
void ibs_model_restart_in_overflow(unsigned int fd, u64 period);

#endif /* _IBS_MODEL_GLUE_H */
