// SPDX-License-Identifier: GPL-2.0

#include <linux/slab.h>
#include <linux/workqueue.h>

struct pmn_work {
	struct work_struct work;
	void *job;
};

void pmn_on_work(void *job);

static void run_work(struct work_struct *work)
{
	pmn_on_work(container_of(work, struct pmn_work, work)->job);
}

struct pmn_work *pmn_work_new(void *job)
{
	struct pmn_work *self = kzalloc(sizeof(*self), GFP_KERNEL_ACCOUNT);

	if (self) {
		INIT_WORK(&self->work, run_work);
		self->job = job;
	}
	return self;
}

void pmn_work_queue(struct pmn_work *self)
{
	queue_work(system_long_wq, &self->work);
}

void pmn_work_sync(struct pmn_work *self)
{
	flush_work(&self->work);
}

void pmn_work_free(struct pmn_work *self)
{
	flush_work(&self->work);
	kfree(self);
}
