// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/trace_events.h>

/* The event holds the hook. Perf itself uses sig_data only with sigtrap. */
#define trace_hook(event) \
	((struct pmn_hook){ (event)->overflow_handler_context, (event)->attr.sig_data })

static void trace_begins(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	fire_begin(trace_hook(event), preempt_count());
}

static void trace_ends(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	fire_end(trace_hook(event), preempt_count());
}

struct perf_event *pmn_trace_new(struct pmn_hook hook, bool begins, u64 id, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_TRACEPOINT,
		.config = id,
		.sample_period = 1,
		/* One call for each hit, whatever the hit adds to the count. */
		.sample_type = PERF_SAMPLE_PERIOD,
		.pinned = 1,
		.sig_data = hook.region,
	};

	return perf_event_create_kernel_counter(&attr, cpu, NULL, begins ? trace_begins : trace_ends,
						hook.handler);
}

void pmn_trace_origin(struct perf_event *event, bool *dynamic, bool *kernel_probe)
{
#ifdef CONFIG_EVENT_TRACING
	*dynamic = event->tp_event->flags & TRACE_EVENT_FL_DYNAMIC;
	*kernel_probe = event->tp_event->flags & (TRACE_EVENT_FL_KPROBE | TRACE_EVENT_FL_FPROBE);
#endif
}
