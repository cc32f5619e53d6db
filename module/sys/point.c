// SPDX-License-Identifier: GPL-2.0

#include <linux/smp.h>
#include <linux/workqueue.h>

/* struct Hook in point.rs: whom a probe tells. */
struct pmn_hook {
	void *tracker;
	unsigned long region;
};

/* What pmn_on_*() make a struct Here of. */
#define HERE(count) raw_smp_processor_id(), context_level(count), current
#define HERE_PROTO unsigned long cpu, unsigned long level, struct task_struct *task

bool pmn_on_begin(const struct pmn_hook *hook, HERE_PROTO);
void pmn_on_end(const struct pmn_hook *hook, HERE_PROTO);
void pmn_on_mark(const struct pmn_hook *hook, HERE_PROTO, unsigned long ip);

/* 0 in a task, 1 in a softirq, 2 in an interrupt, 3 in an NMI. It costs the same in each. */
static __always_inline unsigned long context_level(unsigned long count)
{
	/* An NMI counts as an interrupt too. */
	return (count & HARDIRQ_MASK ? 2 : !!(count & SOFTIRQ_OFFSET)) + !!(count & NMI_MASK);
}

/* @count is the preempt count of the code that was probed. */
static __always_inline bool fire_begin(const struct pmn_hook *hook, unsigned long count)
{
	guard(irqsave)();
	return pmn_on_begin(hook, HERE(count));
}

static __always_inline void fire_end(const struct pmn_hook *hook, unsigned long count)
{
	guard(irqsave)();
	pmn_on_end(hook, HERE(count));
}

unsigned long pmn_this_cpu(void)
{
	return raw_smp_processor_id();
}

unsigned long pmn_this_level(void)
{
	return context_level(preempt_count());
}

void pmn_wait_for_points(void)
{
	kick_all_cpus_sync();
}

void pmn_on_errand(void *errand);

static long run_errand(void *errand)
{
	pmn_on_errand(errand);
	return 0;
}

void pmn_run_on_cpu(int cpu, void *errand)
{
	work_on_cpu(cpu, run_errand, errand);
}
