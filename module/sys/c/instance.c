// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/sched/clock.h>

/*
 * struct Notes in instance.rs. Perf uses these two words only for an event that
 * has a frequency, which ours never do, and starts them at zero in every copy.
 */
static_assert(offsetofend(struct hw_perf_event, freq_time_stamp) ==
	      offsetof(struct hw_perf_event, freq_count_stamp));

u64 *pmn_instance_notes(struct perf_event *event)
{
	return &event->hw.freq_time_stamp;
}

u64 pmn_instance_count(struct perf_event *event)
{
	return local64_read(&event->count);
}

u64 pmn_instance_time(struct perf_event *event)
{
	guard(irqsave)();
	if (READ_ONCE(event->oncpu) != raw_smp_processor_id())
		return READ_ONCE(event->total_time_running);
	return event->total_time_running + local_clock() + compat_time_offset(event) -
	       event->tstamp;
}

void pmn_instances_lock(struct perf_event *event)
{
	mutex_lock(&event->child_mutex);
}

void pmn_instances_unlock(struct perf_event *event)
{
	mutex_unlock(&event->child_mutex);
}

/* What follows @instance among @event and its copies, which share one circular list. */
struct perf_event *pmn_instances_next(struct perf_event *event, struct perf_event *instance)
{
	struct perf_event *next = list_next_entry(instance, child_list);

	return next == event ? NULL : next;
}

u64 pmn_tick_nanoseconds(void)
{
	return TICK_NSEC;
}
