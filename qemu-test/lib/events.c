// SPDX-License-Identifier: MIT OR Apache-2.0
/* The events that tests count. */
#include <linux/hw_breakpoint.h>

#include "machine.h"
#include "monitor.h"

struct pmu_notify_event event_user(uint32_t type, uint64_t config, uint64_t period)
{
	return (struct pmu_notify_event){
		.type = type,
		.config = config,
		.period = period,
		.exclude = PMU_NOTIFY_EXCLUDE_KERNEL | PMU_NOTIFY_EXCLUDE_HV,
	};
}

struct pmu_notify_event event_faults(uint64_t period)
{
	return event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, period);
}

struct pmu_notify_event event_cycles(uint64_t period)
{
	return event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, period);
}

struct pmu_notify_event event_instructions(uint64_t period)
{
	return event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, period);
}

struct pmu_notify_event event_clock(uint64_t period)
{
	return event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, period);
}

struct pmu_notify_event event_time(uint64_t period)
{
	return have_cycles() ? event_cycles(period) : event_clock(period);
}

struct pmu_notify_event event_dtlb_misses(uint64_t period)
{
	return event_user(PERF_TYPE_HW_CACHE,
			  PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_READ << 8 |
				  PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
			  period);
}

struct pmu_notify_event event_writes(const volatile long *watched, uint64_t period)
{
	struct pmu_notify_event event = event_user(PERF_TYPE_BREAKPOINT, 0, period);

	event.bp_type = HW_BREAKPOINT_W;
	event.config1 = (uintptr_t)watched;
	event.config2 = sizeof(*watched);
	return event;
}

struct pmu_notify_event with_kernel(struct pmu_notify_event event)
{
	event.exclude = 0;
	return event;
}

struct pmu_notify_event event_switches(uint64_t period)
{
	return with_kernel(event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, period));
}

struct pmu_notify_event event_tracepoint(const char *name, uint64_t period)
{
	long id = read_number("/sys/kernel/tracing/events/%s/id", name);

	return with_kernel(event_user(PERF_TYPE_TRACEPOINT, id, period));
}
