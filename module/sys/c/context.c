// SPDX-License-Identifier: GPL-2.0

#include <linux/cpumask.h>
#include <linux/irqflags.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>

void pmn_rcu_lock(void)
{
	rcu_read_lock();
}

void pmn_rcu_unlock(void)
{
	rcu_read_unlock();
}

unsigned long pmn_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void pmn_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}

unsigned int pmn_cpu_ids(void)
{
	return nr_cpu_ids;
}

bool pmn_cpu_possible(unsigned long cpu)
{
	return cpu < nr_cpu_ids && cpu_possible(cpu);
}

bool pmn_cpu_online(unsigned long cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu);
}

unsigned long pmn_jiffies(void)
{
	return jiffies;
}

void pmn_cond_resched(void)
{
	cond_resched();
}
