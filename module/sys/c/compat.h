/* SPDX-License-Identifier: GPL-2.0 */
/* One face for what differs between kernels, and between architectures. */
#ifndef PMU_NOTIFY_COMPAT_H
#define PMU_NOTIFY_COMPAT_H

#include <linux/perf_event.h>

#include "features.h"

#ifdef HAVE_CPUID_API
#include <asm/cpuid/api.h>
#endif

/* Whether perf has stopped the whole PMU of an active event of this CPU, to reprogram it. */
static inline bool compat_pmu_disabled(struct perf_event *event)
{
#ifdef HAVE_CPC_DISABLE_COUNT
	return container_of(event->pmu_ctx, struct perf_cpu_pmu_context, epc)->pmu_disable_count;
#else
	return *this_cpu_ptr(event->pmu->pmu_disable_count);
#endif
}

/* Whether the trap of a kprobe counts as an NMI. */
#define COMPAT_TRAP_IS_NMI (!IS_ENABLED(CONFIG_ARM64))

#ifdef CONFIG_X86
#define compat_kprobe_emulates(kprobe) ((kprobe)->ainsn.emulate_op)
#else
#define compat_kprobe_emulates(kprobe) ((kprobe)->ainsn.api.handler)
#endif

#endif
