// SPDX-License-Identifier: MIT OR Apache-2.0
/* A thread that reads its own counters, with no system call. */
#include <stdlib.h>

#include "library.h"

/* What the calls around the work may add; a real PMU also counts an instruction at each interrupt. */
#define SLACK (test_icount() ? 400 : 20000)

static struct pmu_notify *monitor;

static void forbid_user_reads(void)
{
	allow_user_reads(false);
}

static void open_own(const char *events)
{
#ifdef __riscv
	SKIP("the library reads counters only on x86_64 and arm64");
#endif
	if (!stock_has(event_instructions(0)))
		SKIP("this machine cannot count instructions");
	allow_user_reads(true);
	atexit(forbid_user_reads);
	monitor = started(OPEN(SCOPE(THREAD), .events = events));
	if (test_icount())
		CHECK_EQ(pmu_notify_get_backend(monitor), PMU_NOTIFY_BACKEND_PERF);
	/* The loader finds each function at its first call. */
	OK(pmu_notify_read(monitor, NULL, 0));
	OK(pmu_notify_stop(monitor, NULL, 0));
	OK(pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
}

static struct pmu_notify_count now(void)
{
	struct pmu_notify_count count;

	OK(pmu_notify_read(monitor, &count, 1));
	return count;
}

TEST_BOTH(a_start_a_read_and_a_stop_make_no_system_call)
{
	struct pmu_notify_count counts[2], calls;
	struct pmu_notify *witness;

	need_icount();
	open_own("instructions:u,cycles:u");
	witness = started(OPEN(SCOPE(THREAD), .events = "raw_syscalls:sys_enter",
			       .backend = PMU_NOTIFY_BACKEND_MODULE));
	for (int i = 0; i < 100; i++) {
		OK(pmu_notify_stop(monitor, counts, 2));
		OK(pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
		spin(10000);
		CHECK_EQ(pmu_notify_read(monitor, counts, 2), 2);
		CHECK_NEAR(counts[0].value, 10000, SLACK);
		CHECK_NEAR(counts[1].value, 10000, SLACK);
	}
	OK(pmu_notify_stop(witness, &calls, 1));
	CHECK_EQ(calls.value, 1);
}

TEST_BOTH(an_interval_adds_up_and_has_its_times)
{
	struct pmu_notify_count count;
	uint64_t start;

	open_own("instructions:u");
	OK(pmu_notify_reset(monitor));
	start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	spin(20000000);
	start = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
	OK(pmu_notify_stop(monitor, &count, 1));
	CHECK(!count.state && count.time_enabled == count.time_running);
	CHECK_NEAR(count.time_running, start, start / (test_icount() ? 100 : 2));
	spin(5000000);
	CHECK_EQ(now().value, count.value);
	CHECK_FAILS(pmu_notify_stop(monitor, NULL, 0) < 0, EBADFD, "stopped");
	OK(pmu_notify_start(monitor, 0));
	CHECK_FAILS(pmu_notify_start(monitor, 0) < 0, EBADFD, "running");
	spin(1000000);
	CHECK_NEAR(now().value, 21000000, 10 * SLACK);
}

static _Atomic bool done;

static void compete(size_t unused)
{
	(void)unused;
	/* It has a counter of its own, in the same register. */
	started(OPEN(SCOPE(THREAD), .events = "instructions:u"));
	while (!done) {
		spin(100000);
		usleep(100);
	}
}

TEST_BOTH(a_read_that_is_preempted_is_right)
{
	long switches = read_keyed_number("/proc/thread-self/status", "nonvoluntary_ctxt_switches:");
	struct worker rival;
	uint64_t last;

	pin_to_cpu(sched_getcpu());
	open_own("instructions:u");
	rival = worker_thread();
	worker_begin(&rival, compete, 0);
	last = now().value;
	for (int i = 0; i < 1000000; i++) {
		uint64_t value = now().value;

		CHECK(value > last && value - last < 2U * SLACK);
		last = value;
	}
	done = true;
	CHECK_GT(read_keyed_number("/proc/thread-self/status", "nonvoluntary_ctxt_switches:"), switches + 5);
}

TEST_BOTH_SMP(a_count_moves_with_its_thread)
{
	need_exact_smp();
	open_own("instructions:u");
	for (int i = 0; i < 40; i++) {
		uint64_t before = now().value;

		pin_to_cpu(i % 4);
		spin(1000000);
		CHECK_NEAR(now().value - before, 1000000, 5000);
	}
}

TEST(a_count_goes_past_the_registers_width)
{
	need_icount();
	open_own("instructions:u");
	for (uint64_t step = 1; step <= 9; step++) {
		spin(500000000);
		CHECK_NEAR(now().value, step * 500000000, 20000);
	}
}

static void read_from_here(size_t expected)
{
	CHECK_NEAR(now().value, expected, 50000);
}

static void stop_from_here(size_t unused)
{
	(void)unused;
	OK(pmu_notify_stop(monitor, NULL, 0));
}

TEST_BOTH(another_thread_may_read_and_stop_it)
{
	struct worker w = worker_thread();

	open_own("instructions:u");
	spin(3000000);
	worker_run(&w, spin, 1000000);
	worker_run(&w, read_from_here, 3000000);
	worker_run(&w, stop_from_here, 0);
	spin(3000000);
	read_from_here(3000000);
}

TEST_BOTH(a_counter_that_is_off_the_pmu_says_so_and_comes_back)
{
	struct perf_event_attr hog = stock_attr(event_instructions(0));
	struct pmu_notify_count count;
	int hogs[32];

	need_icount();
	open_own("instructions:u");
	spin(1000000);
	hog.pinned = 1;
	for (size_t i = 0; i < LENGTH(hogs); i++)
		hogs[i] = stock_open(hog, -1, 0);
	usleep(1000);
	spin(1000000);
	OK(pmu_notify_stop(monitor, &count, 1));
	CHECK_EQ(count.state, PMU_NOTIFY_COUNT_EVICTED);
	CHECK_NEAR(count.value, 1000000, 10000);
	for (size_t i = 0; i < LENGTH(hogs); i++)
		close(hogs[i]);
	OK(pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
	spin(1000000);
	CHECK(!now().state);
	CHECK_NEAR(now().value, 1000000, 2 * SLACK);
}

static void read_in_handler(const struct pmu_notify_sample *sample, void *arg)
{
	CHECK_LT(now().value, 100000);
	note(sample, arg);
}

TEST(a_handler_may_read_during_a_start_or_a_stop)
{
	static struct heard heard;

	need_icount();
	open_own("instructions:u");
	OK(pmu_notify_stop(monitor, NULL, 0));
	OK(pmu_notify_reset(monitor));
	OPENED(pmu_notify_register_event("cycles:u", 20011, read_in_handler, &heard));
	while (heard.calls < 200) {
		OK(pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
		OK(pmu_notify_stop(monitor, NULL, 0));
	}
}
