// SPDX-License-Identifier: GPL-2.0
/* Probes on many functions at once. */
#include <linux/fprobe.h>
#include <linux/ftrace.h>
#include <linux/random.h>

#if defined(CONFIG_KRETPROBES) && defined(CONFIG_FPROBE) && defined(CONFIG_HAVE_FTRACE_GRAPH_FUNC)

unsigned long pmn_on_lookup(const void *members, u64 ip);
void pmn_on_before_call(void *handler, struct pmn_here here);
u64 pmn_on_call(void *handler, struct pmn_here here, u64 ip);
void pmn_on_return(void *handler, struct pmn_here here, u64 word);

struct pmn_fprobes {
	struct fprobe fprobe;
	struct ftrace_ops herald;
	void *handler;
	const void *members;
	/*
	 * A task that has slept through one fprobe's end returns to any other at the same address,
	 * with the first one's data or with none. A word of another's makes no sense under our key.
	 */
	u64 key;
};

#define fprobes_of(pointer, member) container_of(pointer, struct pmn_fprobes, member)

__rust_safe struct pmn_fprobes *pmn_fprobes_new(void)
{
	struct pmn_fprobes *all = kzalloc(sizeof(*all), GFP_KERNEL_ACCOUNT);

	if (all) {
		all->fprobe.entry_data_size = sizeof(u64);
		all->key = get_random_u64();
	}
	return all;
}

static int member_entered(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			  struct ftrace_regs *regs, void *data)
{
	struct pmn_fprobes *all = fprobes_of(fprobe, fprobe);
	unsigned long region = pmn_on_lookup(all->members, ip);

	*(u64 *)data = region ^ all->key;
	return fire_entry((struct pmn_hook){ all->handler, region }, regs);
}

static void member_returned(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			    struct ftrace_regs *regs, void *data)
{
	struct pmn_fprobes *all = fprobes_of(fprobe, fprobe);

	if (data)
		fire_return((struct pmn_hook){ all->handler, *(u64 *)data ^ all->key }, caller, regs);
}

int pmn_fprobes_arm_members(struct pmn_fprobes *all, void *handler, const void *members,
			    unsigned long *addresses, int count)
{
	all->handler = handler;
	all->members = members;
	all->fprobe.entry_handler = member_entered;
	all->fprobe.exit_handler = member_returned;
	return register_fprobe_ips(&all->fprobe, addresses, count);
}

/* Lockdep would walk the stack each time, through functions that are probed in their turn. */
DEFINE_LOCK_GUARD_0(untraced_irqsave, raw_local_irq_save(_T->flags),
		    raw_local_irq_restore(_T->flags), unsigned long flags)

static void callee_comes(unsigned long ip, unsigned long caller, struct ftrace_ops *herald,
			 struct ftrace_regs *regs)
{
	guard(untraced_irqsave)();
	pmn_on_before_call(fprobes_of(herald, herald)->handler, here(preempt_count()));
}

static int callee_entered(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			  struct ftrace_regs *regs, void *data)
{
	struct pmn_fprobes *all = fprobes_of(fprobe, fprobe);
	u64 word;

	guard(untraced_irqsave)();
	word = pmn_on_call(all->handler, here(preempt_count()), ip);
	*(u64 *)data = word ^ all->key;
	return !word;
}

static void callee_returned(struct fprobe *fprobe, unsigned long ip, unsigned long caller,
			    struct ftrace_regs *regs, void *data)
{
	struct pmn_fprobes *all = fprobes_of(fprobe, fprobe);

	guard(untraced_irqsave)();
	if (data)
		pmn_on_return(all->handler, here(preempt_count()), *(u64 *)data ^ all->key);
}

int pmn_fprobes_arm_callees(struct pmn_fprobes *all, void *handler)
{
	all->handler = handler;
	all->fprobe.entry_handler = callee_entered;
	all->fprobe.exit_handler = callee_returned;
	return register_fprobe(&all->fprobe, "*", NULL);
}

/* Ftrace calls the newest first. This one has no filter, so the way to it never varies. */
int pmn_fprobes_add_herald(struct pmn_fprobes *all)
{
	all->herald.func = callee_comes;
	all->herald.flags = FTRACE_OPS_FL_RCU;
	return register_ftrace_function(&all->herald);
}

u64 pmn_fprobes_missed(struct pmn_fprobes *all)
{
	return READ_ONCE(all->fprobe.nmissed);
}

void pmn_fprobes_free(struct pmn_fprobes *all)
{
	if (all->herald.flags & FTRACE_OPS_FL_ENABLED)
		unregister_ftrace_function(&all->herald);
	/* Only later kernels wait for the handlers. */
	if (pmn_fprobe_unregister(&all->fprobe))
		synchronize_rcu();
	kfree(all);
}

#endif
