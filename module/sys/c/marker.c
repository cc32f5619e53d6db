// SPDX-License-Identifier: GPL-2.0

#include <linux/pmu_notify.h>

int register_tracepoint_module_notifier(struct notifier_block *nb);
int unregister_tracepoint_module_notifier(struct notifier_block *nb);

const size_t pmn_tp_module_offset = offsetof(struct tp_module, mod);

struct pmn_listener {
	struct pmu_notify_listener listener;
	struct pmn_hook hook;
};

#define PMN_LISTENER_WORDS 5
static_assert(sizeof(struct pmn_listener) == PMN_LISTENER_WORDS * sizeof(long));

/* Guards every marker's list. */
static DEFINE_MUTEX(listeners_lock);

static void marker_hit(struct pmu_notify_listener *listener, unsigned long what)
{
	struct pmn_hook hook = container_of(listener, struct pmn_listener, listener)->hook;

	if (what == __PMU_NOTIFY_BEGIN)
		pmn_on_begin(hook, here(preempt_count()));
	else if (what == __PMU_NOTIFY_END)
		pmn_on_end(hook, here(preempt_count()));
	else
		pmn_on_mark(hook, here(preempt_count()), what);
}

static void marker_hit_with(struct pmu_notify_listener *listener, unsigned long what)
{
	struct pmn_hook hook = container_of(listener, struct pmn_listener, listener)->hook;

	if (what == __PMU_NOTIFY_BEGIN)
		pmn_on_begin_with(hook, here(preempt_count()), NULL);
	else if (what == __PMU_NOTIFY_END)
		pmn_on_end_with(hook, here(preempt_count()), &(struct pmn_exit){ .ip = _RET_IP_ });
	else
		pmn_on_mark(hook, here(preempt_count()), what);
}

void pmn_marker_link(struct pmu_notify_marker *marker, struct pmn_listener *self,
		     struct pmn_hook hook, bool details)
{
	guard(mutex)(&listeners_lock);
	*self = (struct pmn_listener){
		.listener.hit = details ? marker_hit_with : marker_hit, .hook = hook,
	};
	hlist_add_head_rcu(&self->listener.node, &marker->listeners);
	static_branch_inc(&marker->key);
}

void pmn_marker_unlink(struct pmu_notify_marker *marker, struct pmn_listener *self)
{
	guard(mutex)(&listeners_lock);
	static_branch_dec(&marker->key);
	hlist_del_rcu(&self->listener.node);
}
