// SPDX-License-Identifier: GPL-2.0

#include <linux/sched/signal.h>
#include <linux/tracepoint.h>

void pmn_on_switch(void *tracker, struct pmn_here here, struct task_struct *next, bool dead);
void pmn_on_family_fork(void *family, u32 parent, u32 child);
void pmn_on_family_exec(void *family, u32 process);
void pmn_on_family_member(void *family, u32 process);

/* The scheduler switches with interrupts off. */
static void probe_switch(void *tracker, bool preempt, struct task_struct *prev,
			 struct task_struct *next, unsigned int prev_state)
{
	pmn_on_switch(tracker, here(0), next, READ_ONCE(prev->__state) == TASK_DEAD);
}

static void probe_family_fork(void *family, struct task_struct *parent, struct task_struct *child)
{
	if (thread_group_leader(child))
		pmn_on_family_fork(family, parent->tgid, child->tgid);
}

static void probe_family_exec(void *family, struct task_struct *task, pid_t old_pid,
			      struct linux_binprm *bprm)
{
	pmn_on_family_exec(family, task->tgid);
}

enum pmn_news {
	PMN_NEWS_SWITCH,
	PMN_NEWS_FORK,
	PMN_NEWS_EXEC,
};

struct task_hook {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint;
};

static void find_task_hook(struct tracepoint *tracepoint, void *data)
{
	struct task_hook *hook = data;

	if (!strcmp(tracepoint->name, hook->name))
		hook->tracepoint = tracepoint;
}

/* In the order of enum pmn_news. */
static struct task_hook sched_hooks[] = {
	{ "sched_switch", probe_switch },
	{ "sched_process_fork", probe_family_fork },
	{ "sched_process_exec", probe_family_exec },
};

/* Its priority puts it last, so a region that ends at sched_switch is still the old task's. */
int pmn_sched_hook_add(enum pmn_news news, void *data)
{
	struct task_hook *hook = &sched_hooks[news];

	for_each_kernel_tracepoint(find_task_hook, hook);
	if (!hook->tracepoint)
		return -ENOENT;
	return tracepoint_probe_register_prio(hook->tracepoint, hook->probe, data, 0);
}

void pmn_sched_hook_remove(enum pmn_news news, void *data)
{
	tracepoint_probe_unregister(sched_hooks[news].tracepoint, sched_hooks[news].probe, data);
}

__rust_safe bool pmn_caller_killed(void)
{
	return fatal_signal_pending(current);
}

u32 pmn_task_process(struct task_struct *task)
{
	return task->tgid;
}

u32 pmn_task_thread(struct task_struct *task)
{
	return task->pid;
}

void pmn_family_gather(void *family, u32 root)
{
	struct task_struct *process, *up;

	guard(rcu)();
	for_each_process(process) {
		for (up = process; up->tgid && up->tgid != root;)
			up = rcu_dereference(up->real_parent);
		if (up->tgid)
			pmn_on_family_member(family, process->tgid);
	}
}
