// SPDX-License-Identifier: GPL-2.0

#include <linux/slab.h>
#include <linux/spinlock.h>

struct raw_spinlock *pmn_spin_new(void)
{
	raw_spinlock_t *lock = kmalloc(sizeof(*lock), GFP_KERNEL_ACCOUNT);

	if (lock)
		raw_spin_lock_init(lock);
	return lock;
}

void pmn_spin_lock(struct raw_spinlock *lock)
{
	raw_spin_lock(lock);
}

void pmn_spin_unlock(struct raw_spinlock *lock)
{
	raw_spin_unlock(lock);
}
