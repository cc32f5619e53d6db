// SPDX-License-Identifier: GPL-2.0
/*
 * The least that any module must spend on each of pmu_notify's jobs, for the benchmark. It
 * trusts its one caller to keep to one thread and CPU, and accounts for nothing.
 */
#include <linux/fprobe.h>
#include <linux/irq_work.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "floor.h"

static struct perf_event *event;
static unsigned long done;

/* Nothing reads them, and the compiler must not know that. */
u64 floor_sum;
struct {
	u64 ip, time;
	u32 tid, cpu;
} floor_records[256];

static __always_inline void note(struct pt_regs *regs, u64 time)
{
	floor_records[done++ % ARRAY_SIZE(floor_records)] = (typeof(*floor_records)){
		instruction_pointer(regs), time, current->pid, raw_smp_processor_id()
	};
}

static void record(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	note(regs, ktime_get_mono_fast_ns());
}

static void record_untimed(struct perf_event *event, struct perf_sample_data *data,
			   struct pt_regs *regs)
{
	note(regs, 0);
}

static unsigned long signalled_ip;

static void send(struct irq_work *unused)
{
	kernel_siginfo_t info;

	clear_siginfo(&info);
	info.si_signo = FLOOR_SIGNAL_NUMBER;
	info.si_code = SI_TIMER;
	info.si_ptr = (void __user *)signalled_ip;
	done += !send_sig_info(FLOOR_SIGNAL_NUMBER, &info, event->hw.target);
}

static DEFINE_IRQ_WORK(send_later, send);

static void notify(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	signalled_ip = instruction_pointer(regs);
	if (in_nmi())
		irq_work_queue(&send_later);
	else
		send(NULL);
}

static __always_inline u64 read_count(void)
{
	guard(irqsave)();
	event->pmu->read(event);
	return local64_read(&event->count);
}

#if defined(CONFIG_FPROBE) && defined(CONFIG_HAVE_FTRACE_GRAPH_FUNC)
static int entered(struct fprobe *probe, unsigned long ip, unsigned long caller,
		   struct ftrace_regs *regs, void *data)
{
	floor_sum -= read_count();
	return 0;
}

static void returned(struct fprobe *probe, unsigned long ip, unsigned long caller,
		     struct ftrace_regs *regs, void *data)
{
	floor_sum += read_count();
	done++;
}

static struct fprobe probe;
static bool probing;

static int start_probing(void)
{
	int err;

	if (probing)
		return -EBUSY;
	probe = (struct fprobe){ .entry_handler = entered, .exit_handler = returned };
	err = register_fprobe(&probe, "__*64_sys_getppid", NULL);
	probing = !err;
	return err;
}

static void stop_probing(void)
{
	if (probing)
		unregister_fprobe(&probe);
	probing = false;
}
#else
static int start_probing(void)
{
	return -EOPNOTSUPP;
}

static void stop_probing(void)
{
}
#endif

static int release(struct inode *inode, struct file *file)
{
	stop_probing();
	if (event) {
		perf_event_disable(event);
		irq_work_sync(&send_later);
		perf_event_release_kernel(event);
	}
	event = NULL;
	done = 0;
	return 0;
}

static noinline int create(unsigned long from, perf_overflow_handler_t callback)
{
	struct perf_event_attr attr;
	struct perf_event *new;

	release(NULL, NULL);
	if (copy_struct_from_user(&attr, sizeof(attr), (void __user *)from, PERF_ATTR_SIZE_VER0))
		return -EFAULT;
	attr.disabled = 1;
	new = perf_event_create_kernel_counter(&attr, -1, current, callback, NULL);
	if (IS_ERR(new))
		return PTR_ERR(new);
	event = new;
	perf_event_enable(event);
	return 0;
}

static noinline long other_ioctl(unsigned int call, unsigned long argument)
{
	switch (call) {
	case FLOOR_RECORD:
		return create(argument, record);
	case FLOOR_RECORD_UNTIMED:
		return create(argument, record_untimed);
	case FLOOR_SIGNAL:
		return create(argument, notify);
	case FLOOR_PASSES:
		for (; event && argument; argument--, done++) {
			floor_sum -= read_count();
			floor_sum += read_count();
		}
		return 0;
	case FLOOR_PROBE:
		return event ? start_probing() : -EINVAL;
	case FLOOR_DONE:
		return done;
	default:
		return -ENOTTY;
	}
}

static long floor_ioctl(struct file *file, unsigned int call, unsigned long argument)
{
	if (call == FLOOR_READ && event)
		return put_user(read_count(), (u64 __user *)argument);
	return other_ioctl(call, argument);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = floor_ioctl,
	.release = release,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "floor",
	.fops = &operations,
};

module_misc_device(device);
MODULE_DESCRIPTION("The least cost of each job, for the benchmark of pmu_notify");
MODULE_LICENSE("GPL");
