// SPDX-License-Identifier: GPL-2.0
/* See toy_pmu.h. */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/sched/task_stack.h>
#include <linux/vtime.h>
#include <asm/irq_regs.h>

#include "toy_pmu.h"

enum kind { EVEN, ODD, PRECISE, KINDS };

static const char *const names[KINDS] = { "toy_even", "toy_odd", "toy_precise" };
static struct pmu pmus[KINDS];

struct core {
	struct perf_event *counters[KINDS][TOY_COUNTERS];
	u64 units, coming;
	/* On x86 an irq_work would have no get_irq_regs(). */
	struct hrtimer interrupt;
};

static DEFINE_PER_CPU(struct core, cores);

static bool host_only;
module_param(host_only, bool, 0444);

static enum kind kind_of(struct pmu *pmu)
{
	return pmu - pmus;
}

static bool toy_filter(struct pmu *pmu, int cpu)
{
	return kind_of(pmu) != PRECISE && kind_of(pmu) != cpu % 2;
}

static int toy_check_period(struct perf_event *event, u64 period)
{
	return kind_of(event->pmu) == PRECISE && period % TOY_STEP ? -EINVAL : 0;
}

static int toy_event_init(struct perf_event *event)
{
	struct hw_perf_event *hw = &event->hw;

	if (event->attr.type != event->pmu->type || event->attr.config > TOY_TIME)
		return -ENOENT;
	if (event->cpu >= 0 && toy_filter(event->pmu, event->cpu))
		return -ENOENT;
	if (host_only && !event->attr.exclude_guest)
		return -EOPNOTSUPP;
	if (!is_sampling_event(event))
		return 0;
	if (event->attr.config == TOY_TIME || event->attr.freq)
		return -EOPNOTSUPP;
	if (kind_of(event->pmu) == PRECISE)
		hw->sample_period = round_down(hw->sample_period, TOY_STEP);
	hw->last_period = hw->sample_period;
	local64_set(&hw->period_left, hw->sample_period);
	return hw->sample_period ? 0 : -EINVAL;
}

static u64 raw_count(struct perf_event *event)
{
	if (event->attr.config == TOY_TIME)
		return local_clock() << (kind_of(event->pmu) == ODD);
	return this_cpu_read(cores.units);
}

static void toy_read(struct perf_event *event)
{
	u64 now = raw_count(event), rise = now - local64_xchg(&event->hw.prev_count, now);

	local64_add(rise, &event->count);
	local64_sub(rise, &event->hw.period_left);
}

/* Begins the next period if this one is over, and says whether it was. */
static bool next_period(struct hw_perf_event *hw)
{
	s64 left = local64_read(&hw->period_left);

	if (!hw->sample_period || left > 0)
		return false;
	local64_set(&hw->period_left, hw->sample_period - -left % hw->sample_period);
	return true;
}

static void toy_start(struct perf_event *event, int flags)
{
	next_period(&event->hw);
	local64_set(&event->hw.prev_count, raw_count(event));
	event->hw.state = 0;
}

static void toy_stop(struct perf_event *event, int flags)
{
	if (!event->hw.state)
		toy_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static struct perf_event **counters_for(struct perf_event *event)
{
	return this_cpu_ptr(&cores)->counters[kind_of(event->pmu)];
}

static int toy_add(struct perf_event *event, int flags)
{
	for (int i = 0; i < TOY_COUNTERS; i++) {
		if (counters_for(event)[i])
			continue;
		counters_for(event)[i] = event;
		event->hw.idx = i;
		event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
		if (flags & PERF_EF_START)
			toy_start(event, PERF_EF_RELOAD);
		return 0;
	}
	return -EAGAIN;
}

static void toy_del(struct perf_event *event, int flags)
{
	toy_stop(event, PERF_EF_UPDATE);
	counters_for(event)[event->hw.idx] = NULL;
	event->hw.idx = -1;
}

/* perf_event_overflow() is not exported, so nothing throttles these. */
static void overflow(struct perf_event *event)
{
	struct pt_regs *regs = get_irq_regs(), copy;
	struct perf_sample_data data;

	if (kind_of(event->pmu) == PRECISE) {
		copy = event->attr.exclude_kernel ? *task_pt_regs(current) : *regs;
		instruction_pointer_set(&copy, instruction_pointer(&copy) - TOY_SKID);
		regs = &copy;
	}
	perf_sample_data_init(&data, 0, event->hw.sample_period);
	event->overflow_handler(event, &data, regs);
}

static enum hrtimer_restart interrupt(struct hrtimer *timer)
{
	struct core *core = container_of(timer, struct core, interrupt);

	core->units += core->coming;
	for (int kind = 0; kind < KINDS; kind++) {
		for (int i = 0; i < TOY_COUNTERS; i++) {
			struct perf_event *event = core->counters[kind][i];

			if (!event || event->hw.state)
				continue;
			toy_read(event);
			if (next_period(&event->hw))
				overflow(event);
		}
	}
	WRITE_ONCE(core->coming, 0);
	return HRTIMER_NORESTART;
}

static void setup_interrupt(struct hrtimer *timer)
{
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup(timer, interrupt, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer->function = interrupt;
#endif
}

static void count_units(u64 units)
{
	struct core *core = get_cpu_ptr(&cores);

	core->coming = units;
	hrtimer_start(&core->interrupt, NSEC_PER_USEC, HRTIMER_MODE_REL_PINNED_HARD);
	while (READ_ONCE(core->coming))
		barrier();
	put_cpu_ptr(&cores);
}

static void run_guest(unsigned long microseconds)
{
	guard(preempt)();
	scoped_guard(irqsave)
		vtime_account_guest_enter();
	while (microseconds--)
		udelay(1);
	scoped_guard(irqsave)
		vtime_account_guest_exit();
}

static long toy_ioctl(struct file *file, unsigned int call, unsigned long number)
{
	switch (call) {
	case TOY_COUNT:
		count_units(number);
		return 0;
	case TOY_RUN_GUEST:
		run_guest(number);
		return 0;
	}
	return -ENOTTY;
}

static const struct file_operations toy_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = toy_ioctl,
};

static struct miscdevice toy_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "toy_pmu",
	.fops = &toy_operations,
};

static void unregister_pmus(int count)
{
	while (count--)
		perf_pmu_unregister(&pmus[count]);
}

static int __init toy_init(void)
{
	int cpu, kind, err;

	for_each_possible_cpu(cpu)
		setup_interrupt(&per_cpu(cores, cpu).interrupt);
	for (kind = 0; kind < KINDS; kind++) {
		pmus[kind] = (struct pmu) {
			.module = THIS_MODULE,
			.task_ctx_nr = perf_hw_context,
			.event_init = toy_event_init,
			.check_period = toy_check_period,
			.filter = toy_filter,
			.add = toy_add,
			.del = toy_del,
			.start = toy_start,
			.stop = toy_stop,
			.read = toy_read,
		};
		err = perf_pmu_register(&pmus[kind], names[kind], -1);
		if (err)
			break;
	}
	if (!err)
		err = misc_register(&toy_device);
	if (err)
		unregister_pmus(kind);
	return err;
}
module_init(toy_init);

static void __exit toy_exit(void)
{
	misc_deregister(&toy_device);
	unregister_pmus(KINDS);
}
module_exit(toy_exit);

MODULE_DESCRIPTION("PMUs for pmu_notify's tests");
MODULE_LICENSE("GPL");
