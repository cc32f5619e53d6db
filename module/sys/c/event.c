// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/sched/clock.h>

/* struct Options in event.rs. */
struct pmn_options {
	bool enabled;
	bool enable_on_exec;
	bool remove_on_exec;
	bool threads;
	bool children;
	bool addresses;
	bool user_stacks;
};

/* The attr is built here from the fields that the ABI allows; the user's never gets this far. */
struct perf_event *pmn_event_new(const struct pmu_notify_event *spec,
				 const struct pmn_options *options, int cpu,
				 struct task_struct *task, void *counter)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = spec->type,
		.config = spec->config,
		.config1 = spec->config1,
		.config2 = spec->config2,
		.config3 = spec->config3,
		.bp_type = spec->bp_type,
		.precise_ip = spec->precise_ip,
		.sample_period = spec->period,
		.exclude_user = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_USER),
		.exclude_kernel = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_KERNEL),
		.exclude_hv = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_HV),
		.exclude_idle = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_IDLE),
		.exclude_host = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_HOST),
		.exclude_guest = !!(spec->exclude & PMU_NOTIFY_EXCLUDE_GUEST),
		.exclude_callchain_kernel = 1,
		/* The module walks them itself, but some events forbid that. */
		.exclude_callchain_user = !options->user_stacks,
		.pinned = 1,
		/* Else PEBS batches its records, and bypasses the callback. */
		.wakeup_events = 1,
		.disabled = !options->enabled,
		.enable_on_exec = options->enable_on_exec,
		.remove_on_exec = options->remove_on_exec,
		.inherit = options->threads,
		.inherit_thread = options->threads && !options->children,
		.sample_type = options->addresses ? PERF_SAMPLE_ADDR : 0,
	};

	/* Else perf swaps siblings' events at a context switch, part-used periods and all. */
	if (attr.inherit)
		attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_TID;

	return perf_event_create_kernel_counter(&attr, cpu, task,
						counter ? overflow_handler : NULL, counter);
}

bool pmn_event_on_core_pmu(struct perf_event *event)
{
	return event->pmu->task_ctx_nr == perf_hw_context && !has_aux(event);
}

bool pmn_event_can_interrupt(struct perf_event *event)
{
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
}

u64 pmn_event_period(struct perf_event *event)
{
	return event->hw.sample_period;
}

bool pmn_event_evicted(struct perf_event *event)
{
	return READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR;
}

bool pmn_event_detached(struct perf_event *event)
{
	return !(READ_ONCE(event->attach_state) & PERF_ATTACH_CONTEXT);
}

/* The event of @task, created or inherited, whose callback goes to @counter. */
struct perf_event *pmn_event_find(struct task_struct *task, void *counter)
{
	struct perf_event_context *ctx;
	struct perf_event *event;

	guard(rcu)();
	ctx = rcu_dereference(task->perf_event_ctxp);
	if (!ctx)
		return NULL;
	guard(raw_spinlock_irqsave)(&ctx->lock);
	list_for_each_entry(event, &ctx->event_list, event_entry)
		if (event->overflow_handler_context == counter)
			return event;
	return NULL;
}

void pmn_on_instance(void *counter, struct perf_event *event, bool execs);

/* Tells of each of our events on the current task. */
void pmn_each_own_instance(bool execs)
{
	struct perf_event_context *ctx;
	struct perf_event *event;

	guard(rcu)();
	guard(irqsave)();
	ctx = rcu_dereference(current->perf_event_ctxp);
	if (!ctx)
		return;
	list_for_each_entry_rcu(event, &ctx->event_list, event_entry)
		if (event->overflow_handler == overflow_handler)
			pmn_on_instance(event->overflow_handler_context, event, execs);
}

/* @event or its inherited copy, if the current task has either. */
struct perf_event *pmn_event_own_copy(struct perf_event *event)
{
	struct perf_event *own;

	guard(rcu)();
	own = pmn_event_find(current, event->overflow_handler_context);
	return own && (own == event || own->parent == event) ? own : NULL;
}

/*
 * As perf_event_read_local(), which is not exported, for the
 * current task's own event. Interrupts are off, and this is not an NMI.
 */
bool pmn_event_read_own(struct perf_event *event, struct pmu_notify_value *value)
{
	int state = event->state;
	u64 delta = 0;

	/* Below ERROR, an exec has taken it away. */
	if (event->hw.target != current || state < PERF_EVENT_STATE_ERROR)
		return false;

	if (state == PERF_EVENT_STATE_ACTIVE && !(event->hw.state & PERF_HES_STOPPED))
		event->pmu->read(event);
	if (state >= PERF_EVENT_STATE_INACTIVE)
		delta = local_clock() + compat_time_offset(event) - event->tstamp;
	*value = (struct pmu_notify_value) {
		.count = local64_read(&event->count),
		.time_enabled = event->total_time_enabled + delta,
		.time_running = event->total_time_running,
		.state = state == PERF_EVENT_STATE_ERROR ? PMU_NOTIFY_VALUE_EVICTED : 0,
	};
	if (state == PERF_EVENT_STATE_ACTIVE)
		value->time_running += delta;
	return true;
}

#define PMN_PEEK_LIVE		0
#define PMN_PEEK_PAUSED		1
#define PMN_PEEK_ABSENT		2

/*
 * Perf calls a clock active before it has noted the starting time, and a read in
 * between would add the whole time since the last stop, or since boot, for good.
 * It starts and stops events only under the context's lock.
 */
static inline bool clock_is_changing(struct perf_event *event)
{
	return event->orig_type == PERF_TYPE_SOFTWARE &&
	       event->attr.config <= PERF_COUNT_SW_TASK_CLOCK &&
	       raw_spin_is_locked(&event->ctx->lock);
}

/* The count alone, in any context with interrupts off: an NMI can land in the middle of perf. */
unsigned int pmn_event_peek(struct perf_event *event, u64 *count)
{
	int state = READ_ONCE(event->state);
	unsigned int result = PMN_PEEK_PAUSED;

	if (state < PERF_EVENT_STATE_INACTIVE)
		return PMN_PEEK_ABSENT;
	if (state == PERF_EVENT_STATE_ACTIVE) {
		if (READ_ONCE(event->oncpu) != raw_smp_processor_id() || clock_is_changing(event))
			return PMN_PEEK_ABSENT;
		if (!(event->hw.state & PERF_HES_STOPPED) &&
		    (is_software_event(event) || event->hw.idx >= 0)) {
			event->pmu->read(event);
			result = PMN_PEEK_LIVE;
		}
	}
	*count = local64_read(&event->count);
	return result;
}
