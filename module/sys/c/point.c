// SPDX-License-Identifier: GPL-2.0

#include <linux/preempt.h>
#include <linux/sched/task_stack.h>
#include <linux/trace_recursion.h>
#include <asm/syscall.h>

/* Whom a point tells. */
struct pmn_hook {
	void *handler;
	unsigned long region;
};

/* @level is 0 in a task, 1 in a softirq, 2 in an interrupt and 3 in an NMI. */
struct pmn_here {
	unsigned long cpu;
	unsigned long level;
};

/* A function's first arguments. */
struct pmn_entry {
	u64 arguments[6];
};

/* @ip is where the code goes on. A function has a @retval, and a @frame if the stack lacks @ip. */
struct pmn_exit {
	u64 ip;
	u64 retval;
	u64 frame;
};

bool pmn_on_begin(struct pmn_hook hook, struct pmn_here here);
void pmn_on_end(struct pmn_hook hook, struct pmn_here here);
/* The same two for a hook that wants details. Only a function has an @entry. */
bool pmn_on_begin_with(struct pmn_hook hook, struct pmn_here here, const struct pmn_entry *entry);
void pmn_on_end_with(struct pmn_hook hook, struct pmn_here here, const struct pmn_exit *exit);
void pmn_on_mark(struct pmn_hook hook, struct pmn_here here, u64 ip);

/* @count is the preempt count of the code that was probed. It costs the same in each context. */
static __always_inline struct pmn_here here(unsigned long count)
{
	unsigned long level = count & HARDIRQ_MASK ? 2 : !!(count & SOFTIRQ_OFFSET);

	/* An NMI counts as an interrupt too. */
	return (struct pmn_here){ raw_smp_processor_id(), level + !!(count & NMI_MASK) };
}

/* On arm64 a pt_regs and an ftrace_regs both start with them. */
#define entry_of(argument, regs)								\
	(IS_ENABLED(CONFIG_ARM64) ? (struct pmn_entry *)(regs) :				\
	 &(struct pmn_entry){ { argument(regs, 0), argument(regs, 1), argument(regs, 2),	\
				argument(regs, 3), argument(regs, 4), argument(regs, 5) } })

static __always_inline bool fire_begin(struct pmn_hook hook, unsigned long count,
				       const struct pmn_entry *entry)
{
	guard(irqsave)();
	return pmn_on_begin_with(hook, here(count), entry);
}

static __always_inline void fire_end(struct pmn_hook hook, unsigned long count, u64 ip, u64 retval,
				     u64 frame)
{
	guard(irqsave)();
	pmn_on_end_with(hook, here(count), &(struct pmn_exit){ ip, retval, frame });
}

__rust_safe struct pmn_entry pmn_syscall_arguments(void)
{
	unsigned long all[6];

	syscall_get_arguments(current, task_pt_regs(current), all);
	return (struct pmn_entry){ { all[0], all[1], all[2], all[3], all[4], all[5] } };
}

__rust_safe u64 pmn_user_stack_pointer(void)
{
	return user_stack_pointer(task_pt_regs(current));
}

/* The return address in the record that links to @frame, which lies further up this stack. */
u64 pmn_address_below(u64 frame)
{
#ifdef CONFIG_ARM64
	u64 *record = __builtin_frame_address(0);

	while (record[0] > (u64)record && record[0] < frame)
		record = (u64 *)record[0];
	return ptrauth_strip_kernel_insn_pac(record[1]);
#else
	return 0;
#endif
}

/* Whether the current task was in a callback of ftrace, or at @ip in this module. */
__rust_safe bool pmn_is_probing(u64 ip)
{
#ifdef CONFIG_TRACING
	if (current->trace_recursion & (BIT(TRACE_BRANCH_BIT) - 1))
		return true;
#endif
	return within_module_core(ip, THIS_MODULE);
}

struct pmn_here pmn_here(void)
{
	return here(preempt_count());
}
