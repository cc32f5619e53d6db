// SPDX-License-Identifier: GPL-2.0

#include <linux/smp.h>
#include <linux/workqueue.h>

/* struct Hook in point.rs: whom a probe tells. */
struct pmn_hook {
	void *tracker;
	unsigned long region;
};

/* struct Here in point.rs. */
struct pmn_here {
	unsigned long cpu;
	unsigned long level;
};

bool pmn_on_begin(const struct pmn_hook *hook, struct pmn_here here);
void pmn_on_end(const struct pmn_hook *hook, struct pmn_here here);
void pmn_on_mark(const struct pmn_hook *hook, struct pmn_here here, unsigned long ip);

/* @count is the preempt count of the code that was probed. It costs the same in each context. */
static __always_inline struct pmn_here here(unsigned long count)
{
	unsigned long level = count & HARDIRQ_MASK ? 2 : !!(count & SOFTIRQ_OFFSET);

	/* An NMI counts as an interrupt too. */
	return (struct pmn_here){ raw_smp_processor_id(), level + !!(count & NMI_MASK) };
}

static __always_inline bool fire_begin(const struct pmn_hook *hook, unsigned long count)
{
	guard(irqsave)();
	return pmn_on_begin(hook, here(count));
}

static __always_inline void fire_end(const struct pmn_hook *hook, unsigned long count)
{
	guard(irqsave)();
	pmn_on_end(hook, here(count));
}

struct pmn_here pmn_here(void)
{
	return here(preempt_count());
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
