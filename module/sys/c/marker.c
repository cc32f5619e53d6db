// SPDX-License-Identifier: GPL-2.0

#include <linux/pmu_notify.h>

void pmn_on_tracepoint(void *watch, struct tracepoint *tracepoint, const char *module, bool coming);
int unregister_tracepoint_module_notifier(struct notifier_block *nb);

static void watch_builtin(struct tracepoint *tracepoint, void *watch)
{
	pmn_on_tracepoint(watch, tracepoint, "vmlinux", true);
}

static int watch_module(struct notifier_block *watch, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;

	for (unsigned int i = 0; i < module->num_tracepoints; i++)
		pmn_on_tracepoint(watch, tracepoint_ptr_deref(&module->tracepoints_ptrs[i]),
				  module->name, state == MODULE_STATE_COMING);
	return NOTIFY_OK;
}

int pmn_watch_begin(struct notifier_block *watch)
{
	*watch = (struct notifier_block){ .notifier_call = watch_module };
	for_each_kernel_tracepoint(watch_builtin, watch);
	return register_tracepoint_module_notifier(watch);
}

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

void pmn_marker_link(struct pmu_notify_marker *marker, struct pmn_listener *self,
		     struct pmn_hook hook)
{
	guard(mutex)(&listeners_lock);
	*self = (struct pmn_listener){ .listener.hit = marker_hit, .hook = hook };
	hlist_add_head_rcu(&self->listener.node, &marker->listeners);
	static_branch_inc(&marker->key);
}

void pmn_marker_unlink(struct pmu_notify_marker *marker, struct pmn_listener *self)
{
	guard(mutex)(&listeners_lock);
	static_branch_dec(&marker->key);
	hlist_del_rcu(&self->listener.node);
}
