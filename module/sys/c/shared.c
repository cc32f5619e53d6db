// SPDX-License-Identifier: GPL-2.0

#include <linux/llist.h>
#include <linux/rcupdate.h>
#include <linux/workqueue.h>

/* The first two words of a Shared. */
union pmn_grave {
	struct rcu_head rcu;
	struct llist_node node;
};

static_assert(sizeof(union pmn_grave) == 2 * sizeof(long));

void pmn_on_reclaim(union pmn_grave *grave);

static LLIST_HEAD(graves);

static void reclaim(struct work_struct *work)
{
	union pmn_grave *grave, *next;

	llist_for_each_entry_safe(grave, next, llist_del_all(&graves), node) {
		pmn_on_reclaim(grave);
		cond_resched();
	}
}

static DECLARE_WORK(reclaim_work, reclaim);

static void grace_ended(struct rcu_head *rcu)
{
	llist_add(&container_of(rcu, union pmn_grave, rcu)->node, &graves);
	schedule_work(&reclaim_work);
}

void pmn_bury(union pmn_grave *grave)
{
	call_rcu(&grave->rcu, grace_ended);
}

void pmn_reclaim_now(void)
{
	rcu_barrier();
	flush_work(&reclaim_work);
}
