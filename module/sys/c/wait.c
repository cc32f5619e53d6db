// SPDX-License-Identifier: GPL-2.0

#include <linux/eventfd.h>
#include <linux/fs.h>
#include <linux/poll.h>
#include <linux/slab.h>

struct pmn_queue {
	wait_queue_head_t head;
	struct fasync_struct *fasync;
	atomic_t wakes;
};

struct pmn_queue *pmn_queue_new(void)
{
	struct pmn_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL_ACCOUNT);

	if (queue)
		init_waitqueue_head(&queue->head);
	return queue;
}

void pmn_queue_wake(struct pmn_queue *queue, bool hang_up)
{
	atomic_inc_return(&queue->wakes);
	wake_up_interruptible_all(&queue->head);
	kill_fasync(&queue->fasync, SIGIO, hang_up ? POLL_HUP : POLL_IN);
}

int pmn_queue_ticket(struct pmn_queue *queue)
{
	return atomic_read_acquire(&queue->wakes);
}

int pmn_queue_wait(struct pmn_queue *queue, int ticket)
{
	return wait_event_interruptible(queue->head, atomic_read(&queue->wakes) != ticket);
}

void pmn_queue_poll(struct pmn_queue *queue, struct file *file, struct poll_table_struct *table)
{
	poll_wait(file, &queue->head, table);
}

int pmn_queue_fasync(struct pmn_queue *queue, int fd, struct file *file, int on)
{
	return fasync_helper(fd, file, on, &queue->fasync);
}

/* An eventfd's wake-up runs with interrupts off, so an irq_work never lands inside one. */
void pmn_eventfd_signal(struct eventfd_ctx *eventfd)
{
	if (eventfd_signal_allowed())
		eventfd_signal(eventfd);
}
