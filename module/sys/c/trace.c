// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/trace_events.h>

#define trace_hook(event) \
	((struct pmn_hook){ (event)->overflow_handler_context, (event)->attr.sig_data })

static void trace_begins(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	fire_begin(trace_hook(event), preempt_count(), NULL);
}

static void trace_ends(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	fire_end(trace_hook(event), preempt_count(), instruction_pointer(regs), 0, 0);
}

struct perf_event *pmn_trace_new(const u64 *attr, int cpu, bool begins, void *handler)
{
	return create_event(attr, cpu, NULL, begins ? trace_begins : trace_ends, handler);
}

void pmn_trace_origin(struct perf_event *event, bool *dynamic, bool *kernel_probe)
{
#ifdef CONFIG_EVENT_TRACING
	*dynamic = event->tp_event->flags & TRACE_EVENT_FL_DYNAMIC;
	*kernel_probe = event->tp_event->flags & (TRACE_EVENT_FL_KPROBE | TRACE_EVENT_FL_FPROBE);
#endif
}
