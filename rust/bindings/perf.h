/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that kernel::perf needs bindings for. */

#ifdef CONFIG_RUST_PERF
#include <linux/perf_event.h>
#include <linux/sched/clock.h>

#ifdef CONFIG_X86_64
#include <asm/nmi.h>
#endif
#endif
