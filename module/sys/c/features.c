// SPDX-License-Identifier: GPL-2.0
/*
 * What differs between kernels. Kbuild compiles this file once per CHECK_X, and
 * defines HAVE_X in features.h for each that compiles.
 */
#include <linux/perf_event.h>
#include <linux/uprobes.h>
#include <trace/events/sched.h>

#if !defined(CONFIG_PERF_EVENTS) || !defined(CONFIG_TRACEPOINTS) || !defined(CONFIG_EVENTFD)
#error "pmu_notify needs a kernel with CONFIG_PERF_EVENTS, CONFIG_TRACEPOINTS and CONFIG_EVENTFD"
#endif

#if !defined(CONFIG_X86_64) && !defined(CONFIG_ARM64) && \
	!(defined(CONFIG_RISCV) && defined(CONFIG_64BIT))
#error "pmu_notify supports x86_64, arm64 and riscv64"
#endif

#ifdef CHECK_PERF_TIME_CTX
static_assert(sizeof_field(struct perf_event_context, timeguest.time));
#endif

#ifdef CHECK_EXIT_GROUP_DEAD
void check(void (*probe)(void *, struct task_struct *, bool))
{
	check_trace_callback_type_sched_process_exit(probe);
}
#endif

#ifdef CHECK_ALLOW_KERNEL_ATTR
int check(struct perf_event_attr *attr)
{
	return perf_allow_kernel(attr);
}
#endif

#ifdef CHECK_UPROBE_SESSION
static_assert(sizeof_field(struct uprobe_consumer, id));
#endif

#ifdef CHECK_CPC_DISABLE_COUNT
static_assert(sizeof_field(struct perf_cpu_pmu_context, pmu_disable_count));
#endif
