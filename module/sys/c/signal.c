// SPDX-License-Identifier: GPL-2.0

#include <linux/sched/signal.h>
#include <linux/user_namespace.h>

#define PMN_SIGNAL_UNHEARD	BIT(0)
#define PMN_SIGNAL_PENDING	BIT(1)

/* What becomes of @signal if it is sent to the current task now. It takes no lock. */
unsigned int pmn_signal_outlook(int signal)
{
	struct task_struct *task = current;
	__sighandler_t handler;

	if (task->flags & PF_EXITING || task->in_execve || sigismember(&task->blocked, signal))
		return PMN_SIGNAL_UNHEARD;
	handler = READ_ONCE(task->sighand->action[signal - 1].sa.sa_handler);
	if (handler == SIG_IGN || (handler == SIG_DFL && (sig_kernel_ignore(signal) ||
						task->signal->flags & SIGNAL_UNKILLABLE)))
		return PMN_SIGNAL_UNHEARD;
	return sigismember(&task->pending.signal, signal) ? PMN_SIGNAL_PENDING : 0;
}

/* Whether the current task's user may queue no more siginfo. Interrupts are off. */
bool pmn_signal_queue_full(void)
{
	return (unsigned long)get_rlimit_value(current_real_cred()->ucounts,
					       UCOUNT_RLIMIT_SIGPENDING) >=
	       rlimit(RLIMIT_SIGPENDING);
}

/*
 * siglock sleeps under PREEMPT_RT, so lockdep objects to it in a hard interrupt.
 * There, pmn_context_may_lock() sends every signal through a threaded irq_work.
 */
static DEFINE_WAIT_OVERRIDE_MAP(not_rt_map, LD_WAIT_CONFIG);
DEFINE_LOCK_GUARD_0(not_rt, lock_map_acquire_try(&not_rt_map), lock_map_release(&not_rt_map))

bool pmn_signal_queued(struct task_struct *task, int signal, int id, u32 tag, u32 tag_mask)
{
	struct sighand_struct *sighand;
	struct sigqueue *queued;

	if (!sigismember(&task->pending.signal, signal))
		return false;

	/* As lock_task_sighand(), which is not exported. */
	guard(not_rt)();
	guard(rcu)();
	sighand = rcu_dereference(task->sighand);
	if (!sighand)
		return false;
	guard(spinlock_irqsave)(&sighand->siglock);
	if (sighand != rcu_access_pointer(task->sighand))
		return false;
	list_for_each_entry(queued, &task->pending.list, list) {
		kernel_siginfo_t *info = &queued->info;

		if (info->si_signo == signal && info->si_code == SI_TIMER && info->si_tid == id &&
		    (info->si_errno & tag_mask) == tag)
			return true;
	}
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

#define PMN_USER_OUTSIDE	0
#define PMN_USER_IN_SYSCALL	1
#define PMN_USER_SLEEPS		2
#define PMN_USER_FRAGILE	3

/* Why the current task, a user one, is in the kernel, and where it will go back to. */
unsigned int pmn_user_entry(u64 *ip)
{
	struct pt_regs *regs = task_pt_regs(current);
	int nr = compat_syscall_nr(regs);

	*ip = instruction_pointer(regs);
	if (nr < 0)
		return compat_enters_fragile_syscall(regs) ? PMN_USER_FRAGILE : PMN_USER_OUTSIDE;
	if (compat_syscall_is_fragile(nr))
		return PMN_USER_FRAGILE;
	return task_is_running(current) ? PMN_USER_IN_SYSCALL : PMN_USER_SLEEPS;
}
