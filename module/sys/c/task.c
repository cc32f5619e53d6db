// SPDX-License-Identifier: GPL-2.0

#include <linux/cgroup.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/security.h>

/* Rust reads no field past these, and checks that its bindings agree with this compiler. */
const size_t pmn_exec_id_offset = offsetof(struct task_struct, self_exec_id);
const size_t pmn_exec_lock_offset = offsetof(struct signal_struct, exec_update_lock);
const size_t pmn_actions_offset = offsetof(struct sighand_struct, action);
const size_t pmn_tracepoints_offset = offsetof(struct module, tracepoints_ptrs);

__rust_safe struct task_struct *pmn_current(void)
{
	return current;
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

/* Interrupts are off. */
u64 pmn_current_cgroup(void)
{
#ifdef CONFIG_CGROUPS
	return cgroup_id(task_dfl_cgroup(current));
#else
	return 0;
#endif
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

__rust_safe bool pmn_locked_down(bool kprobes)
{
	return security_locked_down(kprobes ? LOCKDOWN_KPROBES : LOCKDOWN_PERF);
}
