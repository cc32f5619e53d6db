// SPDX-License-Identifier: GPL-2.0

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/security.h>

__rust_safe struct task_struct *pmn_current(void)
{
	return current;
}

struct task_struct *pmn_task_find(pid_t pid)
{
	guard(rcu)();
	return get_pid_task(find_vpid(pid), PIDTYPE_PID);
}

void pmn_task_get(struct task_struct *task)
{
	get_task_struct(task);
}

void pmn_task_put(struct task_struct *task)
{
	put_task_struct(task);
}

bool pmn_task_exiting(struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_EXITING;
}

bool pmn_task_same_process(struct task_struct *a, struct task_struct *b)
{
	return same_thread_group(a, b);
}

u64 pmn_task_execs(struct task_struct *task)
{
	return READ_ONCE(task->self_exec_id);
}

/* Under RCU: the thread of @task's process that follows @thread, or the first. */
struct task_struct *pmn_task_next_thread(struct task_struct *task, struct task_struct *thread)
{
	if (thread)
		return __next_thread(thread);
	return list_first_or_null_rcu(&task->signal->thread_head, struct task_struct, thread_node);
}

int pmn_task_lock_exec(struct task_struct *task)
{
	return down_read_killable(&task->signal->exec_update_lock);
}

void pmn_task_unlock_exec(struct task_struct *task)
{
	up_read(&task->signal->exec_update_lock);
}

/* The caller's pid namespace, or NULL for the initial one. */
struct pid_namespace *pmn_pid_ns_get(void)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	return ns == &init_pid_ns ? NULL : get_pid_ns(ns);
}

void pmn_pid_ns_put(struct pid_namespace *ns)
{
	put_pid_ns(ns);
}

pid_t pmn_pid_ns_current(struct pid_namespace *ns, bool process)
{
	return process ? task_tgid_nr_ns(current, ns) : task_pid_nr_ns(current, ns);
}

/* Without an audit record: most callers do not need the capability. */
bool pmn_caller_perfmon(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_PERFMON) ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

bool pmn_caller_may_see_kernel(void)
{
	return !compat_allow_kernel();
}

bool pmn_locked_down(void)
{
	return security_locked_down(LOCKDOWN_PERF);
}

u32 pmn_caller_uid(void)
{
	return __kuid_val(current_uid());
}

unsigned long pmn_caller_memlock(void)
{
	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return RLIM_INFINITY;
	return rlimit(RLIMIT_MEMLOCK);
}
