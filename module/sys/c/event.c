// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/sizes.h>

void perf_event_enable(struct perf_event *event);
void perf_event_disable(struct perf_event *event);
int perf_event_period(struct perf_event *event, u64 value);
u64 perf_event_read_value(struct perf_event *event, u64 *enabled, u64 *running);
int perf_event_release_kernel(struct perf_event *event);

/* Beside PMU_NOTIFY_SAMPLE_*, and placed so that one shift moves the task's two there. */
#define PMN_OVERFLOW_IN_GUEST	BIT(29)
#define PMN_OVERFLOW_RESUMED	BIT(30)
#define PMN_OVERFLOW_EXITING	BIT(31)

struct pmn_overflow {
	u64 ip;
	u64 address;	/* The event's data address, or 0. */
	u32 cpu;
	u32 flags;
	u64 in_nmi;	/* 0 if not. */
	struct task_struct *task;
	struct perf_event *event;
	struct pt_regs *regs;
};

void pmn_on_overflow(void *handler, const struct pmn_overflow *overflow);
void pmn_on_parting(void *handler, struct perf_event *event, bool execs);

/* Perf uses these two words only with a frequency, and starts them at zero in every copy. */
u64 *pmn_event_notes(struct perf_event *event)
{
	static_assert(offsetofend(struct hw_perf_event, freq_time_stamp) ==
		      offsetof(struct hw_perf_event, freq_count_stamp));
	return &event->hw.freq_time_stamp;
}

/*
 * Interrupts stay off throughout. Disabling or releasing an event interrupts
 * its CPU, so once either returns, no callback is under way and none will be.
 */
static void overflow_handler(struct perf_event *event, struct perf_sample_data *data,
			     struct pt_regs *regs)
{
	struct task_struct *task = current;
	struct pmn_overflow overflow = {
		.ip = instruction_pointer(regs),
		.address = data->sample_flags & PERF_SAMPLE_ADDR ? data->addr : 0,
		.cpu = raw_smp_processor_id(),
		.flags = (user_mode(regs) ? 0 : PMU_NOTIFY_SAMPLE_KERNEL) |
#ifdef CONFIG_X86
			 (regs->flags & PERF_EFLAGS_EXACT ? PMU_NOTIFY_SAMPLE_EXACT : 0) |
#endif
			 (event->hw.interrupts == ~0ULL ? PMU_NOTIFY_SAMPLE_THROTTLED : 0) |
			 (*pmn_event_notes(event) & 1 ? PMN_OVERFLOW_RESUMED : 0) |
			 (task->flags & PF_VCPU ? PMN_OVERFLOW_IN_GUEST : 0) |
			 (task->flags & PF_EXITING ? PMN_OVERFLOW_EXITING : 0),
		.in_nmi = nmi_count(),
		.task = task,
		.event = event,
		.regs = regs,
	};

	guard(irqsave)();
	if (likely(event->state == PERF_EVENT_STATE_ACTIVE))
		pmn_on_overflow(event->overflow_handler_context, &overflow);
}

/* @words are the start of an attr. Perf makes a copy. */
static struct perf_event *create_event(const u64 *words, int cpu, struct task_struct *task,
				       perf_overflow_handler_t callback, void *context)
{
	struct perf_event_attr attr = {};

	memcpy(&attr, words, PERF_ATTR_SIZE_VER8);
	return perf_event_create_kernel_counter(&attr, cpu, task, callback, context);
}

struct perf_event *pmn_event_new(const u64 *attr, int cpu, struct task_struct *task, void *handler)
{
	return create_event(attr, cpu, task, handler ? overflow_handler : NULL, handler);
}

bool pmn_event_on_core_pmu(struct perf_event *event)
{
	return event->pmu->task_ctx_nr == perf_hw_context && !has_aux(event);
}

bool pmn_event_can_interrupt(struct perf_event *event)
{
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
}

struct pmn_event_fields {
	u64 period;
	u64 count;
	bool evicted;
	bool detached;
	struct perf_event *parent;	/* The event that this is a copy of, or NULL. */
	struct perf_event *next;	/* An event and its copies form a ring, */
	struct mutex *ring_lock;	/* which the event's own lock guards. */
};

struct pmn_event_fields pmn_event_fields(struct perf_event *event)
{
	return (struct pmn_event_fields) {
		.period = event->hw.sample_period,
		.count = local64_read(&event->count),
		.evicted = READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR,
		.detached = !(READ_ONCE(event->attach_state) & PERF_ATTACH_CONTEXT),
		.parent = event->parent,
		/* Only a caller who holds the lock uses it. */
		.next = data_race(list_next_entry(event, child_list)),
		.ring_lock = &event->child_mutex,
	};
}

void pmn_event_postpone(struct perf_event *event, u64 events)
{
	local64_add(events, &event->hw.period_left);
}

/* Under RCU: the event of @task, created or inherited, whose callback goes to @handler. */
struct perf_event *pmn_event_find(struct task_struct *task, void *handler)
{
	struct perf_event_context *ctx = rcu_dereference(task->perf_event_ctxp);
	struct perf_event *event;

	if (!ctx)
		return NULL;
	guard(raw_spinlock_irqsave)(&ctx->lock);
	list_for_each_entry(event, &ctx->event_list, event_entry)
		if (event->overflow_handler_context == handler)
			return event;
	return NULL;
}

/* Under RCU, with interrupts off: tells of each of our events on the current task. */
void pmn_events_part(bool execs)
{
	struct perf_event_context *ctx = rcu_dereference(current->perf_event_ctxp);
	struct perf_event *event;

	if (!ctx)
		return;
	list_for_each_entry_rcu(event, &ctx->event_list, event_entry)
		if (event->overflow_handler == overflow_handler)
			pmn_on_parting(event->overflow_handler_context, event, execs);
}

/* Since perf last brought an event's times up to date. Its context is active on this CPU. */
static inline u64 time_since_update(struct perf_event *event)
{
	struct perf_event_context *ctx = event->ctx;

#ifdef HAVE_PERF_TIME_CTX
	return local_clock() + ctx->time.offset - event->tstamp -
	       (event->attr.exclude_guest ? ctx->timeguest.time : 0);
#else
	return local_clock() + ctx->timeoffset - event->tstamp;
#endif
}

/* Interrupts are off. */
u64 pmn_event_running_time(struct perf_event *event)
{
	if (READ_ONCE(event->oncpu) != raw_smp_processor_id())
		return READ_ONCE(event->total_time_running);
	return event->total_time_running + time_since_update(event);
}

/* As perf_event_read_local(), which is not exported. Interrupts are off, and not by an NMI. */
__flatten bool pmn_event_read_own(struct perf_event *event, struct pmu_notify_value *value)
{
	int state = event->state;
	s64 count;
	u64 delta;

	/* Below ERROR, an exec has taken it away. */
	if (event->hw.target != current || state < PERF_EVENT_STATE_ERROR)
		return false;
	count = count_by_register(event, 0, 0, SZ_16M);
	if (count < 0) {
		if (!pmn_event_fold(event))
			return false;
		count = local64_read(&event->count);
	}
	delta = state >= PERF_EVENT_STATE_INACTIVE ? time_since_update(event) : 0;
	*value = (struct pmu_notify_value) {
		.count = count,
		.time_enabled = event->total_time_enabled + delta,
		.time_running = event->total_time_running,
		.state = state == PERF_EVENT_STATE_ERROR ? PMU_NOTIFY_VALUE_EVICTED : 0,
	};
	if (state == PERF_EVENT_STATE_ACTIVE)
		value->time_running += delta;
	return true;
}
