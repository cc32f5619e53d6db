// SPDX-License-Identifier: MIT OR Apache-2.0
/* What holds for every delivery: one-shots, new periods, alarms, and the sum of the statistics. */
#include "library.h"

static struct pmu_notify *monitor;
static struct heard heard;
static uint32_t mode;

#define FOR_EACH_MODE for (mode = PMU_NOTIFY_MODE_IMMEDIATE; mode <= PMU_NOTIFY_MODE_COUNT_ONLY; mode++)

static void open_in_mode(struct pmu_notify_options *options)
{
	if (monitor)
		OK(pmu_notify_unregister(monitor));
	heard = (struct heard){ 0 };
	options->mode = mode;
	if (mode <= PMU_NOTIFY_MODE_BATCHED) {
		options->handler = note;
		options->arg = &heard;
	}
	monitor = OPENED(pmu_notify_open(options));
}

/* The overflows that the program has been told of so far. */
static uint64_t told(void)
{
	if (mode == PMU_NOTIFY_MODE_POLL)
		OK(pmu_notify_drain(monitor, note, &heard));
	else if (mode == PMU_NOTIFY_MODE_COUNT_ONLY)
		heard.overflows += OK(pmu_notify_take_overflows(monitor));
	OK(pmu_notify_flush(monitor));
	return heard.overflows;
}

TEST_BOTH(a_one_shot_fires_once_for_each_arming)
{
	FOR_EACH_MODE {
		open_in_mode(OPTIONS(.events = FAULTS, .period = 5));
		if (test_on_perf() && mode != PMU_NOTIFY_MODE_IMMEDIATE) {
			CHECK_FAILS(pmu_notify_set_budget(monitor, 1) < 0, ENODEV, "pmu_notify module");
			continue;
		}
		OK(pmu_notify_set_budget(monitor, 1));
		started(monitor);
		for (int armings = 1; armings <= 3; armings++) {
			new_faults(50);
			CHECK_EQ(told(), armings);
			OK(pmu_notify_set_budget(monitor, 1));
		}
		OK(pmu_notify_set_budget(monitor, 0));
		new_faults(50);
		CHECK_EQ(told(), 3 + 10);
		CHECK_EQ(stopped(monitor).suppressed, 3 * 9);
	}
}

static void arm_again(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	if (heard.calls < 10)
		OK(pmu_notify_set_budget(monitor, 1));
}

TEST_BOTH(a_handler_may_arm_its_one_shot_again_on_every_kind_of_event)
{
	const struct {
		const char *name;
		uint64_t period;
	} events[] = {
		{ FAULTS, 3 },
		{ "syscalls:sys_enter_getppid", 1 },
		{ "cpu-clock", 100000 },
		{ have_cycles() ? "cycles" : "task-clock", 100000 },
	};

	for (size_t i = 0; i < LENGTH(events); i++) {
		for (mode = PMU_NOTIFY_MODE_IMMEDIATE; mode <= PMU_NOTIFY_MODE_BATCHED; mode++) {
			if (cannot_signal(events[i].name) || (test_on_perf() && mode != PMU_NOTIFY_MODE_IMMEDIATE))
				continue;
			heard = (struct heard){ 0 };
			monitor = OPEN(.mode = mode, .events = events[i].name, .period = events[i].period,
				       .handler = arm_again, .arg = &heard);
			OK(pmu_notify_set_budget(monitor, 1));
			started(monitor);
			for (int after = 0; after < 10; after += heard.calls >= 10) {
				fault_pages(4);
				call_getppid(1);
				spin(100000);
				told();
			}
			CHECK_GT(stopped(monitor).suppressed, 0);
			CHECK_EQ(heard.calls, 10);
			OK(pmu_notify_unregister(monitor));
		}
	}
}

static job *cause;

static void check_next_overflow_is_in(size_t calls)
{
	uint64_t before = told();

	cause(calls - 1);
	CHECK_EQ(told(), before);
	cause(1);
	/* A signal from kernel mode may wait for an interrupt. */
	while (told() == before)
		usleep(1000);
	CHECK_EQ(told(), before + 1);
}

static void check_new_periods(uint32_t scope)
{
	bool by_faults = test_on_perf() && mode == PMU_NOTIFY_MODE_IMMEDIATE;

	cause = by_faults ? new_faults : call_getppid;
	open_in_mode(OPTIONS(.events = by_faults ? FAULTS : "syscalls:sys_enter_getppid", .period = 10,
			     .scope = scope));
	started(monitor);
	cause(7);
	OK(pmu_notify_reset(monitor));
	check_next_overflow_is_in(10);
	cause(7);
	OK(pmu_notify_set_period(monitor, 25));
	check_next_overflow_is_in(25);
	CHECK(mode == PMU_NOTIFY_MODE_COUNT_ONLY || heard.last.period == 25);
}

TEST_BOTH(a_reset_or_a_new_period_starts_a_whole_period)
{
	/* On perf, a process's thread has a period on each CPU. */
	if (test_on_perf())
		pin_to_cpu(0);
	FOR_EACH_MODE {
		check_new_periods(PMU_NOTIFY_SCOPE_PROCESS);
		check_new_periods(PMU_NOTIFY_SCOPE_THREAD);
	}
}

TEST(an_alarm_tells_only_of_the_windows_that_reach_its_threshold)
{
	const size_t faults[] = { 0, 19, 20, 5, 60, 19 };

	FOR_EACH_MODE {
		open_in_mode(OPTIONS(SCOPE(THREAD), .events = "syscalls:sys_enter_getppid," FAULTS,
				     .period = 4, .alarm_threshold = 20));
		started(monitor);
		for (size_t i = 0; i < LENGTH(faults); i++) {
			fault_pages(faults[i]);
			call_getppid(4);
		}
		CHECK_EQ(stopped(monitor).suppressed, 4);
		CHECK_EQ(told(), 2);
	}
}

#define LANES 8
#define LIVES 2
#define BURSTS 4
#define BURST 10

static _Atomic int busy_lanes;

static void *live(void *unused)
{
	for (int i = 0; i < BURSTS; i++) {
		block_signal(SIGRTMIN, i % 2);
		new_faults(BURST);
		spin(200000);
	}
	return unused;
}

static void run_lane(size_t lives)
{
	pthread_t thread;

	while (lives--) {
		CHECK_EQ(pthread_create(&thread, NULL, live, NULL), 0);
		pthread_join(thread, NULL);
	}
	busy_lanes--;
}

/* Eight threads at a time, which come and go and block the signal now and then. */
static void check_storm(const char *event, uint64_t period, uint64_t at_least)
{
	struct worker lanes[LANES];

	for (int i = 0; i < LANES; i++)
		lanes[i] = worker_thread();
	FOR_EACH_MODE {
		bool rings = mode == PMU_NOTIFY_MODE_BATCHED || mode == PMU_NOTIFY_MODE_POLL;
		struct pmu_notify_statistics s;

		open_in_mode(OPTIONS(.events = event, .period = period,
				     .ring_size = rings ? getpagesize() : 0,
				     .signal = mode == PMU_NOTIFY_MODE_IMMEDIATE ? SIGRTMIN : 0));
		started(monitor);
		busy_lanes = LANES;
		for (int i = 0; i < LANES; i++)
			worker_begin(&lanes[i], run_lane, LIVES);
		while (busy_lanes) {
			usleep(5000);
			told();
		}
		s = stopped(monitor);
		/* A lane's handler has run by the time that the lane answers. */
		for (int i = 0; i < LANES; i++) {
			worker_wait(&lanes[i]);
			worker_run(&lanes[i], fault_pages, 0);
		}
		CHECK_GE(s.overflows, at_least);
		CHECK_EQ(told(), s.delivered + s.merged);
		if (mode != PMU_NOTIFY_MODE_COUNT_ONLY)
			CHECK_EQ(heard.calls, s.delivered);
		if (mode != PMU_NOTIFY_MODE_IMMEDIATE)
			CHECK_EQ(heard.missing, s.lost);
		else
			CHECK_GT(s.merged, 0);
	}
}

TEST_BOTH_SMP(every_page_fault_of_many_threads_is_accounted_for)
{
	check_storm(FAULTS, 1, LANES * LIVES * BURSTS * BURST);
}

/* Several periods must pass while the signal is blocked. */
TEST_BOTH_SMP(every_interrupt_of_many_threads_is_accounted_for)
{
	check_storm(have_cycles() ? "cycles" : "cpu-clock", test_icount() ? 50000 : 500000, LANES);
}
