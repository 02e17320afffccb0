/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that kernel::perf needs bindings for. */

#ifdef CONFIG_RUST_PERF
#include <linux/perf_event.h>
#include <linux/perf_handover.h>
#include <linux/perf_scope.h>
#include <linux/sched/clock.h>
#include <linux/syscore_ops.h>

#ifdef CONFIG_X86_64
/* <linux/nmi.h> brings this in only with ACPI. */
#include "../../arch/x86/include/asm/nmi.h"
#endif

const int RUST_CONST_HELPER_PERF_EV_CAP_READ_SCOPE = PERF_EV_CAP_READ_SCOPE;
#endif
