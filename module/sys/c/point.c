// SPDX-License-Identifier: GPL-2.0

#include <linux/completion.h>
#include <linux/smp.h>
#include <linux/workqueue.h>

/* Whom a probe tells. */
struct pmn_hook {
	void *tracker;
	unsigned long region;
};

/* @level is 0 in a task, 1 in a softirq, 2 in an interrupt and 3 in an NMI. */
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

__rust_safe void pmn_wait_for_points(void)
{
	kick_all_cpus_sync();
}

void pmn_on_errand(void *errand);

struct errand_work {
	struct work_struct work;
	struct completion begun;
	void *errand;
};

static void run_errand(struct work_struct *work)
{
	struct errand_work *self = container_of(work, struct errand_work, work);

	complete(&self->begun);
	pmn_on_errand(self->errand);
}

/* work_on_cpu(), but for giving up if the errand has not begun in time. */
void pmn_run_on_cpu(int cpu, void *errand, unsigned int milliseconds)
{
	struct errand_work self = { .errand = errand };

	INIT_WORK_ONSTACK(&self.work, run_errand);
	init_completion(&self.begun);
	queue_work_on(cpu, system_highpri_wq, &self.work);
	wait_for_completion_timeout(&self.begun, msecs_to_jiffies(milliseconds));
	cancel_work_sync(&self.work);
	destroy_work_on_stack(&self.work);
}
