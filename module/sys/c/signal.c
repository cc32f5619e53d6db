// SPDX-License-Identifier: GPL-2.0

#include <linux/sched/signal.h>
#include <linux/user_namespace.h>

/* The current task, or NULL while it execs or exits. */
__rust_safe struct task_struct *pmn_current_if_staying(void)
{
	return current->flags & PF_EXITING || current->in_execve ? NULL : current;
}

/* How many siginfos the current task's user has queued. Interrupts are off. */
unsigned long pmn_signals_pending(void)
{
	return get_rlimit_value(current_real_cred()->ucounts, UCOUNT_RLIMIT_SIGPENDING);
}

/*
 * siglock sleeps under PREEMPT_RT, so lockdep objects to it in a hard interrupt.
 * There, Overflow::may_lock() sends every signal through a threaded irq_work.
 */
static DEFINE_WAIT_OVERRIDE_MAP(not_rt_map, LD_WAIT_CONFIG);
DEFINE_LOCK_GUARD_0(not_rt, lock_map_acquire_try(&not_rt_map), lock_map_release(&not_rt_map))

bool pmn_signal_queued(struct task_struct *task, int signal, int id, u32 tag, u32 tag_mask)
{
	struct sighand_struct *sighand;
	struct sigqueue *queued;

	/* As lock_task_sighand(), which is not exported. */
	guard(not_rt)();
	guard(rcu)();
	sighand = rcu_dereference(task->sighand);
	if (!sighand)
		return false;
	guard(spinlock_irqsave)(&sighand->siglock);
	if (sighand != rcu_access_pointer(task->sighand))
		return false;
	list_for_each_entry(queued, &task->pending.list, list)
		if (queued->info.si_signo == signal && queued->info.si_code == SI_TIMER &&
		    queued->info.si_tid == id && (queued->info.si_errno & tag_mask) == tag)
			return true;
	return false;
}

int pmn_signal_send(struct task_struct *task, int signal, int id, u32 tag, int overrun, u64 ip)
{
	kernel_siginfo_t info;

	clear_siginfo(&info);
	info.si_signo = signal;
	info.si_errno = tag;
	info.si_code = SI_TIMER;
	info.si_tid = id;
	info.si_overrun = overrun;
	info.si_ptr = (void __user *)ip;
	guard(not_rt)();
	return send_sig_info(signal, &info, task);
}
