// SPDX-License-Identifier: GPL-2.0
/* Lets tests make direct calls. Each open file holds one monitor and one interval. */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "client.h"

/* The module "subject" has one of this name too. */
DEFINE_PMU_NOTIFY_REGION(outer);

struct client {
	struct pmu_notify_monitor *monitor;
	struct pmu_notify_interval interval;
	struct client_argument argument;
	struct client_seen seen;
	atomic64_t calls, overflows;
	bool deferred;
};

static void handler(const struct pmu_notify_overflow *overflow, void *data)
{
	struct pmu_notify_interval interval;
	struct client *client = data;
	struct client_seen *seen = &client->seen;
	u64 value;

	seen->ip = overflow->ip;
	seen->counter = overflow->counter;
	seen->cpu = overflow->cpu;
	seen->pid = overflow->pid;
	seen->flags = overflow->flags;
	seen->in_nmi += !!in_nmi();
	seen->read = pmu_notify_read(client->monitor, &value, 1);
	seen->start = pmu_notify_start(client->monitor, &interval);
	if (client->deferred) {
		usleep_range(1000, 2000);
		seen->slept++;
	}
	atomic64_add(overflow->overflows, &client->overflows);
	atomic64_inc(&client->calls);
}

static long take(struct client *client, struct pmu_notify_monitor *monitor)
{
	if (IS_ERR(monitor))
		return PTR_ERR(monitor);
	pmu_notify_put(client->monitor);
	client->monitor = monitor;
	return 0;
}

static long run(struct client *client, unsigned int call, struct client_argument *argument)
{
	int result;

	if (call == CLIENT_FIND)
		return take(client, pmu_notify_find(argument->name));
	if (call == CLIENT_CREATE && argument->number <= ARRAY_SIZE(argument->events))
		return take(client, pmu_notify_create(argument->events, argument->number));
	if (call == CLIENT_SEEN)
		return 0;
	if (!client->monitor)
		return -EBADFD;

	switch (call) {
	case CLIENT_PUT:
		return take(client, NULL);
	case CLIENT_READ:
		return pmu_notify_read(client->monitor, argument->values, argument->number);
	case CLIENT_START:
		return pmu_notify_start(client->monitor, &client->interval);
	case CLIENT_STOP:
		result = pmu_notify_stop(client->monitor, &client->interval);
		memcpy(argument->values, client->interval.values, sizeof(argument->values));
		return result;
	case CLIENT_SET_HANDLER:
		client->deferred = argument->number == PMU_NOTIFY_HANDLER_DEFERRED;
		return pmu_notify_set_handler(client->monitor, handler, client, argument->number);
	default:
		return -ENOTTY;
	}
}

static long client_ioctl(struct file *file, unsigned int call, unsigned long address)
{
	struct client *client = file->private_data;
	struct client_argument *argument = &client->argument;
	long result;

	if (copy_from_user(argument, (void __user *)address, sizeof(*argument)))
		return -EFAULT;
	result = run(client, call, argument);
	argument->seen = client->seen;
	argument->seen.calls = atomic64_read(&client->calls);
	argument->seen.overflows = atomic64_read(&client->overflows);
	return copy_to_user((void __user *)address, argument, sizeof(*argument)) ? -EFAULT : result;
}

static int client_open(struct inode *inode, struct file *file)
{
	file->private_data = kzalloc(sizeof(struct client), GFP_KERNEL);
	return file->private_data ? 0 : -ENOMEM;
}

static int client_release(struct inode *inode, struct file *file)
{
	take(file->private_data, NULL);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = client_open,
	.release = client_release,
	.unlocked_ioctl = client_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "client",
	.fops = &operations,
};

module_misc_device(device);
MODULE_DESCRIPTION("Direct calls for the tests of pmu_notify");
MODULE_LICENSE("GPL");
