// SPDX-License-Identifier: GPL-2.0

#include <linux/preempt.h>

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

bool pmn_on_begin(struct pmn_hook hook, struct pmn_here here);
void pmn_on_end(struct pmn_hook hook, struct pmn_here here);
void pmn_on_mark(struct pmn_hook hook, struct pmn_here here, u64 ip);

/* @count is the preempt count of the code that was probed. It costs the same in each context. */
static __always_inline struct pmn_here here(unsigned long count)
{
	unsigned long level = count & HARDIRQ_MASK ? 2 : !!(count & SOFTIRQ_OFFSET);

	/* An NMI counts as an interrupt too. */
	return (struct pmn_here){ raw_smp_processor_id(), level + !!(count & NMI_MASK) };
}

static __always_inline bool fire_begin(struct pmn_hook hook, unsigned long count)
{
	guard(irqsave)();
	return pmn_on_begin(hook, here(count));
}

static __always_inline void fire_end(struct pmn_hook hook, unsigned long count)
{
	guard(irqsave)();
	pmn_on_end(hook, here(count));
}

struct pmn_here pmn_here(void)
{
	return here(preempt_count());
}
