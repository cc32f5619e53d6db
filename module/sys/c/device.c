// SPDX-License-Identifier: GPL-2.0

#include <linux/eventfd.h>
#include <linux/miscdevice.h>
#include <linux/poll.h>

int misc_register(struct miscdevice *misc);
void misc_deregister(struct miscdevice *misc);
struct eventfd_ctx *eventfd_ctx_fdget(int fd);
void eventfd_ctx_put(struct eventfd_ctx *ctx);

extern struct module __this_module;
extern const struct file_operations pmn_file_operations;

struct miscdevice pmn_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pmu_notify",
	.fops = &pmn_file_operations,
	.mode = 0600,
};

int pmn_wait_for_change(struct wait_queue_head *head, const u32 *word, u32 old)
{
	return wait_event_interruptible(*head, READ_ONCE(*word) != old);
}

void pmn_poll_wait(struct file *file, struct wait_queue_head *head, struct poll_table_struct *table)
{
	poll_wait(file, head, table);
}

/* An eventfd's wake-up runs with interrupts off, so an irq_work never lands inside one. */
void pmn_eventfd_signal(struct eventfd_ctx *eventfd)
{
	if (eventfd_signal_allowed())
		eventfd_signal(eventfd);
}
