// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <linux/notifier.h>
#include <linux/pmu_notify.h>
#include <linux/slab.h>

#include "sites.h"

/* Calls @visit for each marker as its module comes and goes. */
struct marker_watch {
	struct notifier_block notifier;
	void (*visit)(struct marker_watch *watch, struct pmu_notify_marker *marker,
		      const struct pmu_notify_marker_name *name, bool coming);
};

static void watch_tracepoint(struct marker_watch *watch, struct tracepoint *tracepoint,
			     const char *module, bool coming)
{
	size_t prefix = str_has_prefix(tracepoint->name, __PMU_NOTIFY_PREFIX);
	struct pmu_notify_marker_name name;

	if (!prefix)
		return;
	strscpy_pad((char *)name.name, tracepoint->name + prefix, sizeof(name.name));
	strscpy_pad((char *)name.module, module, sizeof(name.module));
	watch->visit(watch, container_of(tracepoint, struct pmu_notify_marker, tracepoint), &name,
		     coming);
}

static void watch_builtin(struct tracepoint *tracepoint, void *watch)
{
	watch_tracepoint(watch, tracepoint, "vmlinux", true);
}

static int watch_module(struct notifier_block *notifier, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;

	for (unsigned int i = 0; i < module->num_tracepoints; i++)
		watch_tracepoint(container_of(notifier, struct marker_watch, notifier),
				 tracepoint_ptr_deref(&module->tracepoints_ptrs[i]), module->name,
				 state == MODULE_STATE_COMING);
	return NOTIFY_OK;
}

/* The kernel replays the modules that are loaded: as coming here, and as going at the end. */
static int watch_begin(struct marker_watch *watch)
{
	watch->notifier.notifier_call = watch_module;
	for_each_kernel_tracepoint(watch_builtin, watch);
	return register_tracepoint_module_notifier(&watch->notifier);
}

static void watch_end(struct marker_watch *watch)
{
	unregister_tracepoint_module_notifier(&watch->notifier);
}

struct marker_list {
	struct marker_watch watch;
	void *names;
};

void pmn_on_marker_listed(void *names, const struct pmu_notify_marker_name *name);

static void list_marker(struct marker_watch *watch, struct pmu_notify_marker *marker,
			const struct pmu_notify_marker_name *name, bool coming)
{
	if (coming)
		pmn_on_marker_listed(container_of(watch, struct marker_list, watch)->names, name);
}

int pmn_markers_list(void *names)
{
	struct marker_list list = { .watch.visit = list_marker, .names = names };
	int err = watch_begin(&list.watch);

	watch_end(&list.watch);
	return err;
}

/* A listener that follows one marker through its module's loading and unloading. */
struct pmn_listener {
	struct pmu_notify_listener listener;
	struct pmn_hook hook;
	struct marker_watch watch;
	struct pmu_notify_marker_name name;
	struct pmu_notify_marker *marker;
	unsigned int matches;
	bool closed;
	struct rcu_head rcu;
};

/* Guards every marker's list, and each listener's @marker, @matches and @closed. */
static DEFINE_MUTEX(listeners_lock);

static void marker_hit(struct pmu_notify_listener *listener, unsigned long what)
{
	struct pmn_hook *hook = &container_of(listener, struct pmn_listener, listener)->hook;

	if (what == __PMU_NOTIFY_BEGIN)
		pmn_on_begin(hook, here(preempt_count()));
	else if (what == __PMU_NOTIFY_END)
		pmn_on_end(hook, here(preempt_count()));
	else
		pmn_on_mark(hook, here(preempt_count()), what);
}

static void listener_link(struct pmn_listener *self, struct pmu_notify_marker *marker)
{
	WRITE_ONCE(self->marker, marker);
	hlist_add_head_rcu(&self->listener.node, &marker->listeners);
	static_branch_inc(&marker->key);
}

static void listener_unlink(struct pmn_listener *self)
{
	static_branch_dec(&self->marker->key);
	hlist_del_rcu(&self->listener.node);
	WRITE_ONCE(self->marker, NULL);
}

static void follow_marker(struct marker_watch *watch, struct pmu_notify_marker *marker,
			  const struct pmu_notify_marker_name *name, bool coming)
{
	struct pmn_listener *self = container_of(watch, struct pmn_listener, watch);

	if (memcmp(name->name, self->name.name, sizeof(name->name)) ||
	    (self->name.module[0] && memcmp(name->module, self->name.module, sizeof(name->module))))
		return;

	guard(mutex)(&listeners_lock);
	if (coming && !self->closed) {
		self->matches++;
		if (!self->marker)
			listener_link(self, marker);
	} else if (self->marker == marker) {
		listener_unlink(self);
		/* The node may go into another list next. */
		synchronize_rcu();
	}
}

void pmn_listener_free(struct pmn_listener *self)
{
	scoped_guard(mutex, &listeners_lock) {
		self->closed = true;
		if (self->marker)
			listener_unlink(self);
	}
	if (self->watch.visit)
		watch_end(&self->watch);
	kfree_rcu(self, rcu);
}

/* Without a name, it listens to the marker that is there for calibration. */
struct pmn_listener *pmn_listener_new(const struct pmn_hook *hook,
				      const struct pmu_notify_marker_name *name)
{
	struct pmn_listener *self = kzalloc(sizeof(*self), GFP_KERNEL_ACCOUNT);
	int err;

	if (!self)
		return NULL;
	self->listener.hit = marker_hit;
	self->hook = *hook;
	if (!name) {
		guard(mutex)(&listeners_lock);
		listener_link(self, &__pmu_notify_marker_calibration);
		return self;
	}
	self->name = *name;
	self->watch.visit = follow_marker;
	err = watch_begin(&self->watch);
	if (err) {
		pmn_listener_free(self);
		return ERR_PTR(err);
	}
	return self;
}

unsigned int pmn_listener_matches(struct pmn_listener *self)
{
	guard(mutex)(&listeners_lock);
	return self->matches;
}

bool pmn_listener_linked(struct pmn_listener *self)
{
	return READ_ONCE(self->marker);
}
