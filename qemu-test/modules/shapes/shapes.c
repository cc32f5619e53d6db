// SPDX-License-Identifier: GPL-2.0
/*
 * Calls of known shapes. Writing "NUMBER [TIMES]" to /sys/module/shapes/parameters/NAME calls
 * shapes_NAME(NUMBER) once, or so many times.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/pmu_notify.h>
#include <linux/sched.h>

#if defined(CONFIG_ARM64)
#define MOVE	"mov x9, x9"
#define LOOP	"1: subs %0, %0, 2; b.gt 1b"
#elif defined(CONFIG_RISCV)
#define MOVE	"mv t1, t1"
#define LOOP	"1: addi %0, %0, -2; bgtz %0, 1b"
#else
#define MOVE	"mov %%rax, %%rax"
#define LOOP	"1: sub $2, %0; jg 1b"
#endif

/* Each runs so many instructions. A function has a few more, to call and to return. */
#define RUN(count) ({ asm volatile(".rept " #count "\n" MOVE "\n.endr" : : : "memory"); })
#define SPIN(count) ({ long left = (count); asm volatile(LOOP : "+r"(left) : : "cc", "memory"); })

DEFINE_PMU_NOTIFY_REGION(shaped);

/* Tests find these by name, so the compiler may neither inline nor rename them. */
static noinline __noclone __used void shapes_leaf(void)
{
	RUN(1000);
}

static noinline __noclone __used void shapes_tiny(void)
{
	RUN(1);
}

static noinline __noclone __used void shapes_left(void)
{
	shapes_leaf();
	shapes_leaf();
	RUN(200);
}

static noinline __noclone __used void shapes_right(long extra)
{
	shapes_tiny();
	SPIN(3000 + extra);
}

static noinline __noclone __used void shapes_top(long extra)
{
	shapes_left();
	shapes_right(extra);
	shapes_leaf();
	RUN(100);
}

static noinline __noclone __used void shapes_marked(long extra)
{
	shapes_leaf();
	pmu_notify_begin(shaped);
	shapes_top(extra);
	pmu_notify_end(shaped);
	shapes_leaf();
	barrier();
}

/* The callees of shapes_top(), from outside it. */
static noinline __noclone __used void shapes_stray(long extra)
{
	shapes_left();
	shapes_right(extra);
	barrier();
}

static noinline __noclone __used void shapes_recurse(long depth)
{
	if (depth > 1)
		shapes_recurse(depth - 1);
	RUN(500);
}

static noinline __noclone __used void shapes_sleep(long milliseconds)
{
	msleep(milliseconds);
	barrier();
}

static noinline __noclone __used void shapes_nap(long milliseconds)
{
	shapes_leaf();
	shapes_sleep(milliseconds);
	shapes_leaf();
	barrier();
}

static noinline __noclone __used void shapes_busy(long milliseconds)
{
	u64 end = ktime_get_ns() + milliseconds * NSEC_PER_MSEC;

	while (ktime_get_ns() < end)
		SPIN(1000);
}

static noinline __noclone __used void shapes_move(long cpu)
{
	set_cpus_allowed_ptr(current, cpumask_of(cpu % nr_cpu_ids));
	shapes_leaf();
	barrier();
}

/* It visits so many CPUs, and ends on CPU 0. */
static noinline __noclone __used void shapes_tour(long cpus)
{
	while (cpus-- > 0)
		shapes_move(cpus);
	barrier();
}

static struct hrtimer bell;

static noinline __noclone __used enum hrtimer_restart shapes_ring(struct hrtimer *timer)
{
	shapes_left();
	return HRTIMER_NORESTART;
}

static noinline __noclone __used void shapes_long(long instructions)
{
	SPIN(instructions);
	shapes_leaf();
	barrier();
}

/* With icount, the timer rings half-way through shapes_long(). */
static noinline __noclone __used void shapes_interrupted(long instructions)
{
	/* So that the timer finds this task, and no other. */
	preempt_disable();
	hrtimer_start(&bell, instructions / 2, HRTIMER_MODE_REL_PINNED_HARD);
	shapes_long(instructions);
	preempt_enable();
	hrtimer_cancel(&bell);
}

/* Without a count it fails. */
static noinline __noclone __used long shapes_work(long count, long second, long third, long fourth, long fifth, long sixth)
{
	asm volatile("" : : "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth));
	SPIN(count);
	return count ? count + 1 : -EINVAL;
}

static long result;

static noinline __noclone __used void shapes_near(long count)
{
	WRITE_ONCE(result, shapes_work(count, 2, 3, 4, 5, 6));
}

static noinline __noclone __used void shapes_far(long count)
{
	WRITE_ONCE(result, shapes_work(count, 20, 30, 40, 50, 60));
}

/* One call for each even count up to this, with the greatest in the middle. */
static noinline __noclone __used void shapes_series(long greatest)
{
	for (long count = 4; count <= greatest; count += 4)
		shapes_near(count);
	for (long count = greatest - 2; count > 0; count -= 4)
		shapes_near(count);
}

/* Lines with 300 instructions between their starts. */
static int first_line = __LINE__ + 7;
static int last_line = __LINE__ + 8;
module_param(first_line, int, 0444);
module_param(last_line, int, 0444);

static noinline __noclone __used void shapes_lines(long unused)
{
	RUN(100);
	RUN(200);
	RUN(400);
}

/* As a compiler leaves them. */
static void renamed(void) asm("shapes_renamed.isra.0");
static void rest(void) asm("shapes_split.part.0");

static noinline __noclone __used void renamed(void)
{
	RUN(100);
}

static noinline __noclone __used void rest(void)
{
	RUN(200);
}

static noinline __noclone __used void shapes_split(void)
{
	rest();
	barrier();
}

static noinline __noclone __used notrace void shapes_untraced(void)
{
	RUN(100);
}

static noinline __noclone __used void shapes_odd(long unused)
{
	renamed();
	shapes_split();
	rest();
	shapes_untraced();
	barrier();
}

static int call(const char *text, const struct kernel_param *param)
{
	void (*shape)(long) = param->arg;
	long number, times = 1;

	if (sscanf(text, "%ld %ld", &number, &times) < 1)
		return -EINVAL;
	while (times-- > 0) {
		shape(number);
		cond_resched();
	}
	return 0;
}

#define SHAPE(name) module_param_call(name, call, NULL, shapes_##name, 0200)

SHAPE(top);
SHAPE(marked);
SHAPE(stray);
SHAPE(recurse);
SHAPE(nap);
SHAPE(busy);
SHAPE(tour);
SHAPE(interrupted);
SHAPE(near);
SHAPE(far);
SHAPE(series);
SHAPE(lines);
SHAPE(odd);

static int __init shapes_init(void)
{
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup(&bell, shapes_ring, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
	hrtimer_init(&bell, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	bell.function = shapes_ring;
#endif
	return 0;
}

static void __exit shapes_exit(void)
{
}

module_init(shapes_init);
module_exit(shapes_exit);
MODULE_DESCRIPTION("Known calls for the tests of pmu_notify's trees, groups and worst passes");
MODULE_LICENSE("GPL");
