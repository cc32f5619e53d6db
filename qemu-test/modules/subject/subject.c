// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel code whose events are known, for regions to measure. It needs nothing from
 * pmu_notify.ko. With load=1 it passes its markers all the time, in tasks and in interrupts.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>

#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/nmi.h>
#endif

#include "subject.h"

DEFINE_PMU_NOTIFY_REGION(exact);
DEFINE_PMU_NOTIFY_REGION(outer);
DEFINE_PMU_NOTIFY_REGION(inner);

#if defined(CONFIG_ARM64)
#define MOVE	"mov x9, x9"
#define JUMP	"b 3f; 3:"
#define LOOP	"1: subs %0, %0, 2; b.ne 1b"
#elif defined(CONFIG_RISCV)
#define MOVE	"mv t1, t1"
#define JUMP	"j 3f; 3:"
#define LOOP	"1: addi %0, %0, -2; bnez %0, 1b"
#else
#define MOVE	"mov %rax, %rax"
#define JUMP	"jmp 3f; 3:"
#define LOOP	"1: sub $2, %0; jnz 1b"
#endif

#define RUN(count) ({ asm volatile(".rept " #count "\n" MOVE "\n.endr"); })

/* Tests find what is __used by name, so the compiler may neither inline nor rename it. */
#define EXACTLY(count)					\
	static noinline int marker_##count(void)	\
	{						\
		pmu_notify_begin(exact);		\
		RUN(count);				\
		pmu_notify_end(exact);			\
		return 0;				\
	}						\
	static noinline __used void subject_run_##count(void) \
	{						\
		RUN(count);				\
	}

EXACTLY(0)
EXACTLY(100)
EXACTLY(10000)

/* A function, and the offsets at which its run of instructions starts and ends. */
#define LINE(name, count, instruction)							\
	extern const u32 name##_ends[2];						\
	static noinline __used void name(void)						\
	{										\
		asm volatile("1: .rept " __stringify(count) "\n" instruction "\n.endr\n"	\
			     "2: .pushsection .rodata;"					\
			     ".balign 4; .globl " #name "_ends; " #name "_ends:"	\
			     ".long 1b - " #name ", 2b - " #name "; .popsection");	\
	}										\
	static long name##_offset(unsigned long index)					\
	{										\
		return name##_ends[0] + (name##_ends[1] - name##_ends[0]) / (count) * index;	\
	}

LINE(subject_line, SUBJECT_LINE_LENGTH, MOVE)
LINE(subject_jumps, 102, JUMP)

/* objtool wants every function to end. */
#ifdef CONFIG_X86
#define DEAD_END "ud2"
#else
#define DEAD_END ""
#endif

/* Text that calls itself a function, as a trampoline does. Nothing calls it. */
asm(".pushsection .text; .balign 16; .type subject_assembly, %function; subject_assembly:\n"
	".rept 8\n" MOVE "\n.endr; " DEAD_END "; .size subject_assembly, . - subject_assembly; .popsection");

static noinline int nest(void)
{
	pmu_notify_begin(outer);
	RUN(60);
	pmu_notify_begin(inner);
	RUN(1000);
	pmu_notify_end(inner);
	RUN(40);
	pmu_notify_end(outer);
	return 0;
}

static noinline __used void subject_recurse(unsigned long depth)
{
	pmu_notify_begin(inner);
	RUN(100);
	if (depth > 1)
		subject_recurse(depth - 1);
	pmu_notify_end(inner);
	barrier();
}

static noinline __used void subject_marks(void)
{
	pmu_notify_mark(outer);
	RUN(1000);
	pmu_notify_mark(outer);
	barrier();
}

#define MARK_AFTER_20	({ RUN(20); pmu_notify_mark(outer); })
#define FIVE_MARKS	({ MARK_AFTER_20; MARK_AFTER_20; MARK_AFTER_20; MARK_AFTER_20; MARK_AFTER_20; })

static noinline __used void subject_marked_pass(void)
{
	pmu_notify_begin(exact);
	FIVE_MARKS;
	FIVE_MARKS;
	RUN(1);
	pmu_notify_end(exact);
	barrier();
}

static DECLARE_WAIT_QUEUE_HEAD(bedroom);
static atomic_t sleepers, wakes;

static noinline __used void subject_sleep(void)
{
	int before = atomic_read(&wakes);

	pmu_notify_begin(outer);
	atomic_inc(&sleepers);
	wait_event_killable(bedroom, atomic_read(&wakes) != before);
	atomic_dec(&sleepers);
	pmu_notify_end(outer);
	barrier();
}

struct bell {
	struct hrtimer timer;
	bool rang;
};

static enum hrtimer_restart ring(struct hrtimer *timer)
{
	pmu_notify_begin(inner);
	RUN(100);
	pmu_notify_end(inner);
	WRITE_ONCE(container_of(timer, struct bell, timer)->rang, true);
	return HRTIMER_NORESTART;
}

static void bell_set(struct bell *bell, u64 nanoseconds, enum hrtimer_mode mode)
{
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup_on_stack(&bell->timer, ring, CLOCK_MONOTONIC, mode);
#else
	hrtimer_init_on_stack(&bell->timer, CLOCK_MONOTONIC, mode);
	bell->timer.function = ring;
#endif
	bell->rang = false;
	hrtimer_start(&bell->timer, nanoseconds, mode);
}

static noinline long interrupted(bool soft)
{
	unsigned long left = SUBJECT_LOOP;
	struct bell bell;
	u64 time;

	bell_set(&bell, SUBJECT_LOOP / 4,
		  soft ? HRTIMER_MODE_REL_PINNED_SOFT : HRTIMER_MODE_REL_PINNED_HARD);
	time = ktime_get_ns();
	pmu_notify_begin(outer);
	asm volatile(LOOP : "+r"(left) : : "cc");
	while (!READ_ONCE(bell.rang))
		cond_resched();
	pmu_notify_end(outer);
	time = ktime_get_ns() - time;
	hrtimer_cancel(&bell.timer);
	destroy_hrtimer_on_stack(&bell.timer);
	return time;
}

struct overflows {
	long left, in_nmi;
};

static noinline __used void subject_overflow(struct perf_event *event,
					     struct perf_sample_data *data, struct pt_regs *regs)
{
	struct overflows *overflows = event->overflow_handler_context;

	if (!overflows->left)
		return;
	pmu_notify_mark(inner);
	pmu_notify_begin(inner);
	RUN(100);
	pmu_notify_end(inner);
	overflows->in_nmi += !!in_nmi();
	WRITE_ONCE(overflows->left, overflows->left - 1);
}

static long overflow(long times)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = 2000000,
		.pinned = 1,
	};
	struct overflows overflows = { .left = times };
	struct perf_event *event;

	event = perf_event_create_kernel_counter(&attr, -1, current, subject_overflow, &overflows);
	if (IS_ERR(event))
		return PTR_ERR(event);
	while (READ_ONCE(overflows.left) && !signal_pending(current)) {
		subject_run_10000();
		cond_resched();
	}
	perf_event_release_kernel(event);
	return overflows.in_nmi;
}

#ifdef CONFIG_X86
static bool nmi_is_due;

static int pass_in_nmi(unsigned int kind, struct pt_regs *regs)
{
	if (!READ_ONCE(nmi_is_due))
		return NMI_DONE;
	marker_100();
	WRITE_ONCE(nmi_is_due, false);
	return NMI_HANDLED;
}

static long interrupt_self(unsigned long times)
{
	int err = register_nmi_handler(NMI_LOCAL, pass_in_nmi, 0, "subject");

	if (err)
		return err;
	while (times--) {
		guard(preempt)();
		WRITE_ONCE(nmi_is_due, true);
		apic->send_IPI(smp_processor_id(), NMI_VECTOR);
		while (READ_ONCE(nmi_is_due))
			cpu_relax();
	}
	unregister_nmi_handler(NMI_LOCAL, "subject");
	return 0;
}
#else
static long interrupt_self(unsigned long times)
{
	return -EOPNOTSUPP;
}
#endif

static long skip_cycles(unsigned long cycles)
{
#ifdef CONFIG_ARM64
	write_sysreg(BIT(31), pmintenclr_el1);
	write_sysreg(read_sysreg(pmccntr_el0) + cycles, pmccntr_el0);
	return 0;
#else
	return -EOPNOTSUPP;
#endif
}

static noinline __used void subject_nap(void)
{
	RUN(10000);
	usleep_range(1000, 1001);
	barrier();
}

/* For a loop that the compiler neither unrolls nor removes. */
static __always_inline bool again(unsigned long *times)
{
	OPTIMIZER_HIDE_VAR(*times);
	return (*times)--;
}

static noinline long repeat_nothing(unsigned long times)
{
	while (again(&times))
		barrier();
	return 0;
}

static noinline long repeat_markers(unsigned long times)
{
	while (again(&times)) {
		pmu_notify_begin(exact);
		pmu_notify_end(exact);
	}
	return 0;
}

/* Kept until a call asks for no pair, so that later calls do nothing but read. */
static struct perf_event *read_event;

/* Returns in how many of the pairs the count rose. */
static noinline long repeat_readings(unsigned long times)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.pinned = 1,
	};
	struct perf_event *event = read_event;
	u64 enabled, running;
	long rises = 0;

	if (!times) {
		if (event)
			perf_event_release_kernel(event);
		read_event = NULL;
		return 0;
	}
	if (!event)
		event = perf_event_create_kernel_counter(&attr, raw_smp_processor_id(), NULL, NULL,
							 NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);
	read_event = event;
	while (again(&times)) {
		u64 first = perf_event_read_value(event, &enabled, &running);

		rises += perf_event_read_value(event, &enabled, &running) > first;
	}
	return rises;
}

static long subject_ioctl(struct file *file, unsigned int call, unsigned long number)
{
	switch (call) {
	case SUBJECT_MARKER:
		return !number ? marker_0() : number == 100 ? marker_100() : marker_10000();
	case SUBJECT_FUNCTION:
		(!number ? subject_run_0 : number == 100 ? subject_run_100 : subject_run_10000)();
		return 0;
	case SUBJECT_LINES:
		subject_line();
		subject_jumps();
		return 0;
	case SUBJECT_LINE_OFFSET:
		return subject_line_offset(number);
	case SUBJECT_JUMP_OFFSET:
		return subject_jumps_offset(number);
	case SUBJECT_BEGIN:
		if (number)
			pmu_notify_begin(inner);
		else
			pmu_notify_begin(outer);
		return 0;
	case SUBJECT_END:
		if (number)
			pmu_notify_end(inner);
		else
			pmu_notify_end(outer);
		return 0;
	case SUBJECT_NEST:
		return nest();
	case SUBJECT_RECURSE:
		subject_recurse(min(number, 50UL));
		return 0;
	case SUBJECT_MARKS:
		subject_marks();
		return 0;
	case SUBJECT_SLEEP:
		subject_sleep();
		return 0;
	case SUBJECT_SLEEPERS:
		return atomic_read(&sleepers);
	case SUBJECT_WAKE:
		atomic_inc(&wakes);
		wake_up_all(&bedroom);
		return 0;
	case SUBJECT_TIMER:
		return interrupted(number);
	case SUBJECT_OVERFLOWS:
		return overflow(number);
	case SUBJECT_REPEAT_NOTHING:
		return repeat_nothing(number);
	case SUBJECT_REPEAT_MARKERS:
		return repeat_markers(number);
	case SUBJECT_REPEAT_READINGS:
		return repeat_readings(number);
	case SUBJECT_MARKED_PASS:
		subject_marked_pass();
		return 0;
	case SUBJECT_NMIS:
		return interrupt_self(number);
	case SUBJECT_NAP:
		subject_nap();
		return 0;
	case SUBJECT_SKIP_CYCLES:
		return skip_cycles(number);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = subject_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "subject",
	.fops = &operations,
};

static bool load;
module_param(load, bool, 0);

static struct task_struct *loaders[4];

static int run_load(void *unused)
{
	static DEFINE_SPINLOCK(lock);

	for (unsigned int round = 0; !kthread_should_stop(); round++) {
		pmu_notify_begin(outer);
		subject_recurse(3);
		scoped_guard(spinlock_irqsave, &lock)
			subject_marks();
		interrupted(round % 2);
		usleep_range(1000, 2000);
		pmu_notify_end(outer);
	}
	return 0;
}

static int __init subject_init(void)
{
	int err = misc_register(&device);

	for (int i = 0; !err && load && i < ARRAY_SIZE(loaders); i++)
		loaders[i] = kthread_run(run_load, NULL, "subject");
	return err;
}

static void __exit subject_exit(void)
{
	for (int i = 0; i < ARRAY_SIZE(loaders); i++)
		if (!IS_ERR_OR_NULL(loaders[i]))
			kthread_stop(loaders[i]);
	misc_deregister(&device);
	repeat_readings(0);
}

module_init(subject_init);
module_exit(subject_exit);
MODULE_DESCRIPTION("Known work for the tests of pmu_notify's regions");
MODULE_LICENSE("GPL");
