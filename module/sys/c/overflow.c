// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>

/* Beside PMU_NOTIFY_SAMPLE_*, and placed so that one shift moves the task's two there. */
#define PMN_OVERFLOW_IN_GUEST	BIT(29)
#define PMN_OVERFLOW_RESUMED	BIT(30)
#define PMN_OVERFLOW_EXITING	BIT(31)

/* struct Overflow in overflow.rs. */
struct pmn_overflow {
	u64 ip;
	u64 address;
	u32 pid;
	u32 tid;
	u32 cpu;
	u32 flags;
	struct task_struct *task;
	struct perf_event *event;
	struct pt_regs *regs;
};

void pmn_on_overflow(void *counter, const struct pmn_overflow *overflow);

/*
 * Interrupts stay off throughout. Disabling or releasing an event interrupts
 * its CPU, so once either returns, no callback is under way and none will be.
 */
static void overflow_handler(struct perf_event *event, struct perf_sample_data *data,
			     struct pt_regs *regs)
{
	struct task_struct *task = current;
	struct pmn_overflow overflow = {
		.ip = instruction_pointer(regs),
		.address = data->sample_flags & PERF_SAMPLE_ADDR ? data->addr : 0,
		.pid = task->tgid,
		.tid = task->pid,
		.cpu = raw_smp_processor_id(),
		.flags = (user_mode(regs) ? 0 : PMU_NOTIFY_SAMPLE_KERNEL) |
			 (compat_ip_is_exact(regs) ? PMU_NOTIFY_SAMPLE_EXACT : 0) |
			 (event->hw.interrupts == ~0ULL ? PMU_NOTIFY_SAMPLE_THROTTLED : 0) |
			 (*pmn_instance_notes(event) & 1 ? PMN_OVERFLOW_RESUMED : 0) |
			 (task->flags & PF_VCPU ? PMN_OVERFLOW_IN_GUEST : 0) |
			 (task->flags & PF_EXITING ? PMN_OVERFLOW_EXITING : 0),
		.task = task,
		.event = event,
		.regs = regs,
	};

	guard(irqsave)();
	if (likely(event->state == PERF_EVENT_STATE_ACTIVE))
		pmn_on_overflow(event->overflow_handler_context, &overflow);
}

bool pmn_context_may_lock(void)
{
	return !IS_ENABLED(CONFIG_PREEMPT_RT) && !in_nmi();
}

bool pmn_is_user_address(u64 address)
{
	/* riscv looks in the mm for the length of a tag. */
	return current->mm && untagged_addr(address) < TASK_SIZE_MAX;
}

void pmn_overflow_postpone(struct perf_event *event, u64 events)
{
	local64_add(events, &event->hw.period_left);
}

unsigned int pmn_kernel_stack(unsigned long *frames, unsigned int room)
{
#ifdef CONFIG_STACKTRACE
	return stack_trace_save(frames, room, 0);
#else
	return 0;
#endif
}

u64 pmn_interrupted_ip(struct pt_regs *regs)
{
	return compat_interrupted_ip(regs);
}

unsigned int pmn_user_regs_saved(struct pt_regs *regs)
{
	return compat_user_regs_saved(regs);
}

/* The current task's saved user IP and frame pointer. False if it has none. */
bool pmn_user_frame(u64 *ip, u64 *frame)
{
	struct pt_regs *regs = task_pt_regs(current);

	if (current->flags & (PF_KTHREAD | PF_USER_WORKER) || !current->mm || !user_mode(regs))
		return false;
	*ip = instruction_pointer(regs);
	*frame = compat_is_32bit(regs) ? 0 : frame_pointer(regs);
	return true;
}

/* Moves to the caller of the user frame at *@frame. */
bool pmn_user_caller(u64 *ip, u64 *frame)
{
	u64 saved[2];

	if (copy_from_user_nofault(saved, (void __user *)(*frame + COMPAT_FRAME_OFFSET),
				   sizeof(saved)))
		return false;
	*frame = saved[0];
	*ip = compat_return_address(saved[1]);
	return true;
}
