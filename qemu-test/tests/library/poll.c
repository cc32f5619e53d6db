// SPDX-License-Identifier: MIT OR Apache-2.0
/* Monitors that the program polls, and those that only count. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "library.h"

static struct heard heard;

TEST(poll_and_an_eventfd_wake_at_the_watermark)
{
	int bell = eventfd(0, EFD_NONBLOCK);
	struct pmu_notify *monitor = started(OPEN(MODE(POLL), SCOPE(THREAD), .events = FAULTS,
						  .watermark = 2048, .eventfd = bell,
						  .flags = PMU_NOTIFY_WITH_EVENTFD));
	struct pollfd waiter = { .fd = bell, .events = POLLIN };

	new_faults(10);
	CHECK_EQ(poll_monitor(monitor, 0), 0);
	CHECK_EQ(poll(&waiter, 1, 0), 0);
	new_faults(90);
	CHECK_EQ(poll_monitor(monitor, -1), POLLIN);
	CHECK_EQ(poll(&waiter, 1, -1), 1);
	while (OK(pmu_notify_drain(monitor, note, &heard)))
		;
	CHECK_EQ(heard.touches, 100);
	CHECK_EQ(poll_monitor(monitor, 0), 0);
}

TEST_BOTH(a_process_wakes_at_the_watermark)
{
	struct pmu_notify *monitor = started(OPEN(MODE(POLL), .events = FAULTS, .watermark = 2048));

	pin_to_cpu(sched_getcpu());
	new_faults(10);
	CHECK_EQ(poll_monitor(monitor, 0), 0);
	new_faults(90);
	CHECK_EQ(poll_monitor(monitor, -1), POLLIN);
	while (OK(pmu_notify_drain(monitor, note, &heard)))
		;
	CHECK_EQ(heard.touches, 100);
	CHECK_EQ(poll_monitor(monitor, 0), 0);
}

static char *page;

static void check_parts(const struct pmu_notify_sample *sample, void *arg)
{
	const uint64_t *frames;

	if (sample->ip != (uintptr_t)touch_instruction)
		return;
	CHECK_EQ(pmu_notify_sample_addr(sample), (uintptr_t)page);
	CHECK_EQ(pmu_notify_sample_value(sample, 1), test_on_perf() ? UINT64_MAX : 7);
	CHECK_EQ(pmu_notify_sample_value(sample, 2), UINT64_MAX);
	CHECK_EQ(pmu_notify_sample_stack(sample, 1, &frames), 0);
	CHECK_GT(pmu_notify_sample_stack(sample, 0, &frames), 1);
	CHECK_EQ(frames[0], sample->ip);
	note(sample, arg);
}

TEST_BOTH(a_sample_has_the_parts_that_were_asked_for)
{
	struct pmu_notify *monitor = started(OPEN(
		MODE(POLL), SCOPE(THREAD), .events = FAULTS ",syscalls:sys_enter_getppid",
		.flags = PMU_NOTIFY_WITH_ADDR | PMU_NOTIFY_WITH_USER_STACK |
			 (test_on_perf() ? 0 : PMU_NOTIFY_WITH_VALUES)));

	call_getppid(7);
	page = fresh_pages(1);
	touch_pages(page, 1);
	OK(pmu_notify_drain(monitor, check_parts, &heard));
	CHECK_EQ(heard.calls, 1);
}

TEST_BOTH(count_only_says_how_many_times_and_then_hangs_up)
{
	struct worker w = worker_thread();
	struct pmu_notify *monitor = started(OPEN(MODE(COUNT_ONLY), SCOPE(THREAD), .pid = w.tid,
						  .events = FAULTS, .period = 100));
	int hang_up = test_on_perf() ? 0 : POLLHUP;

	worker_run(&w, fault_pages, 90);
	CHECK_EQ(poll_monitor(monitor, 0), 0);
	CHECK_EQ(pmu_notify_take_overflows(monitor), 0);
	worker_run(&w, fault_pages, 260);
	worker_end(&w);
	CHECK_EQ(poll_monitor(monitor, -1), POLLIN | hang_up);
	CHECK_EQ(pmu_notify_take_overflows(monitor), 3);
	CHECK_EQ(poll_monitor(monitor, 0), hang_up);
	CHECK_EQ(statistics(monitor).threads, 0);
}

TEST_BOTH(an_interval_adds_up_until_it_starts_from_zero)
{
	struct pmu_notify *monitor = started(OPEN(SCOPE(THREAD),
						  .events = FAULTS ",syscalls:sys_enter_getppid"));
	struct pmu_notify_count counts[3] = { [2].value = 99 };

	fault_pages(20);
	call_getppid(5);
	CHECK_EQ(pmu_notify_stop(monitor, counts, 3), 2);
	CHECK(counts[0].value == 20 && counts[1].value == 5 && counts[2].value == 99);
	CHECK(!counts[0].state && counts[0].time_running > 0);
	fault_pages(100);
	OK(pmu_notify_start(monitor, 0));
	fault_pages(3);
	call_getppid(1);
	CHECK_EQ(pmu_notify_stop(monitor, counts, 1), 2);
	CHECK(counts[0].value == 23 && counts[1].value == 5);
	OK(pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
	fault_pages(4);
	CHECK_EQ(pmu_notify_read(monitor, counts, 2), 2);
	CHECK(counts[0].value == 4 && counts[1].value == 0);
}

static struct pmu_notify *shared;

static void leave(size_t unused)
{
	(void)unused;
	OK(pmu_notify_leave(shared));
}

static void exec_faults(size_t unused)
{
	(void)unused;
	call_getppid(9);
	execlp("sh", "sh", "-c", "fault-pages 2000; :", NULL);
}

TEST_BOTH(a_thread_may_leave_and_a_command_is_followed_from_its_exec)
{
	struct worker w = worker_thread();
	struct pmu_notify_count counts[2];

	shared = started(OPEN(.events = "syscalls:sys_enter_getppid"));
	worker_run(&w, call_getppid, 2);
	worker_run(&w, leave, 0);
	worker_run(&w, call_getppid, 50);
	call_getppid(3);
	OK(pmu_notify_stop(shared, counts, 1));
	CHECK_EQ(counts[0].value, 5);

	w = worker_process();
	shared = OPEN(.pid = w.pid, .flags = PMU_NOTIFY_WITH_CHILDREN,
		      .events = FAULTS ",syscalls:sys_enter_getppid");
	OK(pmu_notify_start(shared, PMU_NOTIFY_FROM_EXEC));
	worker_begin(&w, exec_faults, 0);
	wait_for_child(w.pid);
	OK(pmu_notify_stop(shared, counts, 2));
	CHECK_GE(counts[0].value, 2000);
	/* The shell asks for its parent too. */
	CHECK_LT(counts[1].value, 9);
}

#ifdef __x86_64__
#define REAL_PMU "cpu"
#else
#define REAL_PMU "arm*"
#endif

/* Two made-up kinds of core that are both the real PMU, so that each counts everything. */
TEST_BOTH(a_hybrid_cpus_counters_are_summed)
{
	struct pmu_notify_count counts[2];
	struct pmu_notify *monitor;

	need_icount();
	own_mounts();
	CHECK_EQ(system("for pmu in pmus/cpu_atom pmus/cpu_core; do mkdir -p $pmu && "
			"cp /sys/bus/event_source/devices/" REAL_PMU "/type $pmu && "
			"echo 0 >$pmu/cpus; done"), 0);
	CHECK_EQ(mount("pmus", "/sys/bus/event_source/devices", NULL, MS_BIND, NULL), 0);

	monitor = started(OPEN(MODE(IMMEDIATE), .events = "cycles:u," FAULTS, .period = 1000000,
			       NOTE_IN(&heard)));
	spin(10500000);
	fault_pages(7);
	CHECK_EQ(pmu_notify_stop(monitor, counts, 2), 2);
	CHECK_NEAR(counts[0].value, 2 * 10500000, 100000);
	CHECK_EQ(counts[1].value, 7);
	/* On perf the second overflows in the first's call, and waits for its next. */
	CHECK_NEAR(heard.overflows, 2 * 10, test_on_perf());
	CHECK_EQ(heard.overflows + statistics(monitor).lost, 2 * 10);
}
