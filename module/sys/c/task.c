// SPDX-License-Identifier: GPL-2.0

#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/security.h>

/* The last fields that Rust reads of each, to check that its bindings agree with this compiler. */
const size_t pmn_exec_id_offset = offsetof(struct task_struct, self_exec_id);
const size_t pmn_exec_lock_offset = offsetof(struct signal_struct, exec_update_lock);

__rust_safe struct task_struct *pmn_current(void)
{
	return current;
}

/* Under RCU: the thread of @task's process that follows @thread, or the first. */
struct task_struct *pmn_task_next_thread(struct task_struct *task, struct task_struct *thread)
{
	if (thread)
		return __next_thread(thread);
	return list_first_or_null_rcu(&task->signal->thread_head, struct task_struct, thread_node);
}

/* The caller's pid namespace, or NULL for the initial one. */
__rust_safe struct pid_namespace *pmn_pid_ns_get(void)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	return ns == &init_pid_ns ? NULL : get_pid_ns(ns);
}

void pmn_pid_ns_put(struct pid_namespace *ns)
{
	put_pid_ns(ns);
}

/* Without an audit record: most callers do not need the capability. */
bool pmn_caller_capable(int capability)
{
	return ns_capable_noaudit(&init_user_ns, capability);
}

__rust_safe bool pmn_caller_may_see_kernel(void)
{
#ifdef HAVE_ALLOW_KERNEL_ATTR
	return !perf_allow_kernel(&(struct perf_event_attr){ .size = PERF_ATTR_SIZE_VER8 });
#else
	return !perf_allow_kernel();
#endif
}

__rust_safe bool pmn_locked_down(void)
{
	return security_locked_down(LOCKDOWN_PERF);
}
