// SPDX-License-Identifier: GPL-2.0

#include <linux/sched.h>
#include <linux/spinlock.h>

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

void pmn_spin_init(struct raw_spinlock *lock)
{
	raw_spin_lock_init(lock);
}

void pmn_spin_lock(struct raw_spinlock *lock)
{
	raw_spin_lock(lock);
}

void pmn_spin_unlock(struct raw_spinlock *lock)
{
	raw_spin_unlock(lock);
}

__rust_safe unsigned int pmn_cpu_ids(void)
{
	return nr_cpu_ids;
}

__rust_safe void pmn_cond_resched(void)
{
	cond_resched();
}
