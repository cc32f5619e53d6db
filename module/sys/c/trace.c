// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/trace_events.h>

/* kCFI forbids a probe that fits every tracepoint, so a perf event stands in for one. */
struct pmn_trace {
	struct pmn_hook hook;
	struct perf_event *event;
	struct rcu_head rcu;
};

static void traced_first(struct perf_event *event, struct perf_sample_data *data,
			 struct pt_regs *regs)
{
	fire_begin(event->overflow_handler_context, preempt_count());
}

static void traced_last(struct perf_event *event, struct perf_sample_data *data,
			struct pt_regs *regs)
{
	fire_end(event->overflow_handler_context, preempt_count());
}

struct pmn_trace *pmn_trace_new(const struct pmn_hook *hook, enum pmn_role role, u64 id, int cpu)
{
	struct pmn_trace *trace __free(kfree) = kzalloc(sizeof(*trace), GFP_KERNEL_ACCOUNT);
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_TRACEPOINT,
		.config = id,
		.sample_period = 1,
		/* One call for each hit, whatever the hit adds to the count. */
		.sample_type = PERF_SAMPLE_PERIOD,
		.pinned = 1,
	};

	if (!trace)
		return NULL;
	trace->hook = *hook;
	trace->event = perf_event_create_kernel_counter(&attr, cpu, NULL,
							role == PMN_ROLE_BEGIN ? traced_first :
										 traced_last,
							&trace->hook);
	return IS_ERR(trace->event) ? ERR_CAST(trace->event) : no_free_ptr(trace);
}

static bool trace_has_flags(struct pmn_trace *trace, int any)
{
#ifdef CONFIG_EVENT_TRACING
	return trace->event->tp_event->flags & any;
#else
	return false;
#endif
}

bool pmn_trace_is_dynamic(struct pmn_trace *trace)
{
	return trace_has_flags(trace, TRACE_EVENT_FL_DYNAMIC);
}

bool pmn_trace_is_kernel_probe(struct pmn_trace *trace)
{
	return trace_has_flags(trace, TRACE_EVENT_FL_KPROBE | TRACE_EVENT_FL_FPROBE);
}

bool pmn_trace_detached(struct pmn_trace *trace)
{
	return pmn_event_detached(trace->event);
}

void pmn_trace_free(struct pmn_trace *trace)
{
	perf_event_release_kernel(trace->event);
	kfree_rcu(trace, rcu);
}
