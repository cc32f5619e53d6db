// SPDX-License-Identifier: GPL-2.0

#include <linux/cpuhotplug.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>

void pmn_on_fork(struct task_struct *parent, struct task_struct *child);
void pmn_on_exec_begin(void);
void pmn_on_exec(struct task_struct *task);
void pmn_on_exit(struct task_struct *task);
void pmn_on_refresh(bool cpus);

/* Unlike sched_process_fork, task_newtask also sees io_uring's workers. */
static void probe_fork(void *data, struct task_struct *child, u64 clone_flags)
{
	pmn_on_fork(current, child);
}

static void probe_exec_begin(void *data, struct task_struct *task, struct linux_binprm *bprm)
{
	pmn_on_exec_begin();
}

static void probe_exec(void *data, struct task_struct *task, pid_t old_pid,
		       struct linux_binprm *bprm)
{
	pmn_on_exec(task);
}

static void probe_exit(void *data, COMPAT_EXIT_PROTO)
{
	pmn_on_exit(task);
}

/* These tracepoints are not exported, so they are found by name. */
static struct task_hook {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint;
} task_hooks[] = {
	{ "task_newtask", probe_fork },
	{ "sched_prepare_exec", probe_exec_begin },
	{ "sched_process_exec", probe_exec },
	{ "sched_process_exit", probe_exit },
};

static void find_task_hook(struct tracepoint *tracepoint, void *data)
{
	struct task_hook *hook = data;

	if (!strcmp(tracepoint->name, hook->name))
		hook->tracepoint = tracepoint;
}

static void remove_task_hooks(int count)
{
	while (count--)
		tracepoint_probe_unregister(task_hooks[count].tracepoint, task_hooks[count].probe,
					    NULL);
}

int pmn_task_hooks_add(void)
{
	for (int i = 0; i < ARRAY_SIZE(task_hooks); i++) {
		struct task_hook *hook = &task_hooks[i];
		int err = -ENOENT;

		if (!hook->tracepoint)
			for_each_kernel_tracepoint(find_task_hook, hook);
		if (hook->tracepoint)
			err = tracepoint_probe_register(hook->tracepoint, hook->probe, NULL);
		if (err) {
			remove_task_hooks(i);
			return err;
		}
	}
	return 0;
}

void pmn_task_hooks_remove(void)
{
	remove_task_hooks(ARRAY_SIZE(task_hooks));
}

void pmn_wait_for_probes(void)
{
	tracepoint_synchronize_unregister();
}

static void refresh_cpus(struct work_struct *work)
{
	pmn_on_refresh(true);
}

static void refresh_threads(struct work_struct *work)
{
	pmn_on_refresh(false);
}

/* Two, because any user's exec can hold up the second for as long as they like. */
static DECLARE_WORK(cpus_work, refresh_cpus);
static DECLARE_WORK(threads_work, refresh_threads);

void pmn_refresh_soon(void)
{
	queue_work(system_highpri_wq, &threads_work);
}

/* Creating an event can take the hotplug lock, which this callback runs under. */
static int cpu_came_online(unsigned int cpu)
{
	queue_work(system_highpri_wq, &cpus_work);
	return 0;
}

int pmn_hotplug_add(void)
{
	return cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "pmu_notify:online",
					 cpu_came_online, NULL);
}

void pmn_hotplug_remove(int state)
{
	cpuhp_remove_state_nocalls(state);
	disable_work_sync(&cpus_work);
	disable_work_sync(&threads_work);
}
