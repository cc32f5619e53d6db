// SPDX-License-Identifier: MIT OR Apache-2.0
/* New periods, budgets, throttling and skipped periods. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 18)

static uint64_t overflows(const struct monitor *m)
{
	return monitor_stats(m).overflows;
}

static void expect_overflow_after(const struct monitor *m, size_t faults)
{
	uint64_t before = overflows(m);

	fault_pages(faults - 1);
	CHECK_EQ(overflows(m), before);
	fault_pages(1);
	CHECK_EQ(overflows(m), before + 1);
}

TEST(a_reset_or_a_new_period_starts_a_whole_period)
{
	prefault();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(10)), .target = target);

		monitor_start(&m);
		expect_overflow_after(&m, 10);
		fault_pages(7);
		monitor_reset(&m);
		expect_overflow_after(&m, 10);
		fault_pages(7);
		monitor_set_period(&m, 0, 30);
		expect_overflow_after(&m, 30);
		expect_overflow_after(&m, 30);
		fault_pages(7);
		monitor_stop(&m);
		monitor_set_period(&m, 0, 4);
		monitor_start(&m);
		expect_overflow_after(&m, 4);
		fault_pages(3);
		monitor_stop(&m);
		CHECK_EQ(monitor_count(&m), 10 + 7 + 60 + 7 + 4 + 3);
		monitor_start_with(&m, PMU_NOTIFY_START_RESET);
		expect_overflow_after(&m, 4);
		monitor_stop(&m);
		CHECK_EQ(monitor_check_identity(&m).overflows, 6);
		CHECK_EQ(monitor_stats(&m).skipped, 0);
		monitor_close(&m);
	}
}

static void expect_overflow_in_loop(const struct monitor *m, uint64_t period)
{
	uint64_t before = overflows(m);

	spin(period * 9 / 10);
	CHECK_EQ(overflows(m), before);
	spin(period / 5);
	CHECK_EQ(overflows(m), before + 1);
}

TEST(cycles_and_the_clock_start_a_whole_period_too)
{
	/* A clock of user mode alone would skip a tick that lands in an interrupt. */
	const struct pmu_notify_event events[] = { event_cycles(2000000),
						   with_kernel(event_clock(2000000)) };

	need_icount();
	for (size_t i = 0; i < LENGTH(events); i++) {
		FOR_THREAD_AND_PROCESS(target) {
			struct monitor m = MONITOR(EVENTS(events[i]), .target = target);

			monitor_start(&m);
			spin(1400000);
			monitor_reset(&m);
			expect_overflow_in_loop(&m, 2000000);
			spin(1000000);
			monitor_set_period(&m, 0, 5000000);
			expect_overflow_in_loop(&m, 5000000);
			monitor_close(&m);
		}
	}
}

TEST(a_thread_keeps_its_place_in_the_period_over_a_stop)
{
	struct monitor m = MONITOR(EVENTS(event_faults(10)));

	prefault();
	monitor_start(&m);
	fault_pages(7);
	monitor_stop(&m);
	fault_pages(25);
	monitor_start(&m);
	expect_overflow_after(&m, 3);
}

TEST(records_carry_the_new_period)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = RING);
	struct samples samples;

	prefault();
	monitor_start(&m);
	fault_pages(1);
	monitor_set_period(&m, 0, 5);
	fault_pages(9);
	monitor_set_period(&m, 0, 1);
	fault_pages(2);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(samples.length, 4);
	for (int i = 0; i < 4; i++)
		CHECK_EQ(samples.at[i].head.period, i == 1 ? 5 : 1);
}

TEST(a_budget_limits_each_delivery)
{
	const struct pmu_notify_config configs[] = {
		CONFIG(),
		CONFIG(.ring_size = RING),
		CONFIG(.ring_size = RING, .delivery = PMU_NOTIFY_DELIVERY_NONE),
		CONFIG(BY_SIGNAL(SIGPROF)),
	};
	const struct pmu_notify_event event = event_faults(10);

	catch_signal(SIGPROF, NULL);
	prefault();
	for (size_t i = 0; i < LENGTH(configs); i++) {
		FOR_THREAD_AND_PROCESS(target) {
			struct pmu_notify_config config = configs[i];
			struct pmu_notify_stats stats;
			struct monitor m;

			config.events = (uintptr_t)&event;
			config.nr_events = 1;
			config.target = target;
			m = monitor_configure(device_open(), config);
			monitor_set_budget(&m, 3);
			monitor_start(&m);
			fault_pages(104);
			CHECK_EQ(overflows(&m), 3);
			monitor_set_budget(&m, 1);
			expect_overflow_after(&m, 6);
			fault_pages(20);
			monitor_set_budget(&m, 0);
			fault_pages(50);
			CHECK_EQ(monitor_stop(&m).values[0].count, 180);
			stats = monitor_check_identity(&m);
			CHECK(stats.delivered == 9 && stats.suppressed == 9 && stats.skipped == 0);
			monitor_close(&m);
		}
	}
	CHECK_EQ(caught().calls, 18);
}

static struct monitor shared;
static int armings;

static void arm_again(void)
{
	if (armings < 10) {
		armings++;
		monitor_set_budget(&shared, 1);
	}
}

static void cause_every_kind_of_event(void)
{
	spin(200000);
	fault_pages(3);
	call_getppid(3);
}

TEST(a_one_shot_that_its_handler_arms_fires_once_for_each_arming)
{
	const struct pmu_notify_event events[] = {
		event_faults(1),
		event_tracepoint(GETPPID_TRACEPOINT, 2),
		event_clock(200000),
		event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 200000),
		event_time(200000),
	};

	prefault();
	for (size_t i = 0; i < LENGTH(events); i++) {
		FOR_THREAD_AND_PROCESS(target) {
			shared = MONITOR(EVENTS(events[i]), BY_SIGNAL(SIGPROF), .target = target);
			catch_signal(SIGPROF, arm_again);
			armings = 0;
			arm_again();
			monitor_start(&shared);
			while (caught().calls < 10)
				cause_every_kind_of_event();
			for (uint64_t held = monitor_stats(&shared).suppressed;
			     monitor_stats(&shared).suppressed < held + 3;)
				cause_every_kind_of_event();
			monitor_stop(&shared);
			CHECK_EQ(check_all_caught(&shared).delivered, 10);
			monitor_close(&shared);
		}
	}
}

TEST_SMP(threads_share_one_budget)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, .ring_size = RING);
	struct worker workers[4];

	for (int i = 0; i < 4; i++) {
		workers[i] = worker_thread();
		worker_run(&workers[i], job_pin, i);
	}
	prefault();
	monitor_set_budget(&m, 1001);
	monitor_start(&m);
	for (int i = 0; i < 4; i++)
		worker_begin(&workers[i], fault_pages, 500);
	for (int i = 0; i < 4; i++)
		worker_wait(&workers[i]);
	monitor_stop(&m);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 1001);
	CHECK_EQ(monitor_check_identity(&m).suppressed, 999);
}

static void check_every_period_is_accounted_for(const struct monitor *m, uint64_t period)
{
	struct pmu_notify_stats stats = monitor_check_identity(m);

	CHECK_NEAR(stats.overflows + stats.suppressed + stats.skipped, monitor_count(m) / period, 1);
}

TEST(throttling_is_counted_and_marked)
{
	struct samples samples;
	struct monitor m;
	size_t marked = 0;

	/* Only a machine that is faster than the limit can reach it. */
	need_icount();
	m = MONITOR(EVENTS(event_cycles(1000)), .ring_size = 1 << 20);
	monitor_start(&m);
	spin(20000000);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples)
		marked += !!(s->head.record.flags & PMU_NOTIFY_SAMPLE_THROTTLED);
	CHECK_GT(marked, 1);
	CHECK_EQ(monitor_stats(&m).throttled, marked);
	check_every_period_is_accounted_for(&m, 1000);
}

/* Stock perf gives the same short count, with time_running equal to time_enabled. */
TEST(a_count_that_throttling_cut_short_says_so_until_a_reset)
{
	need_icount();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(0), event_cycles(1000)), .target = target);
		struct pmu_notify_counts counts;

		monitor_start(&m);
		spin(10000000);
		CHECK_EQ(monitor_read(&m).values[1].state, PMU_NOTIFY_VALUE_THROTTLED);
		counts = monitor_stop(&m);
		CHECK_LT(counts.values[1].count, 9000000);
		CHECK_EQ(counts.values[0].state, 0);
		CHECK_EQ(counts.values[1].state, PMU_NOTIFY_VALUE_THROTTLED);

		monitor_set_period(&m, 1, 1000000);
		monitor_start(&m);
		CHECK_EQ(monitor_read(&m).values[1].state, PMU_NOTIFY_VALUE_THROTTLED);
		monitor_reset(&m);
		CHECK_EQ(monitor_stop(&m).values[1].state, 0);
		monitor_close(&m);
	}
}

/* A clock's ticks in an excluded mode reach no callback. */
TEST(periods_without_a_callback_are_skipped)
{
	struct monitor m = MONITOR(EVENTS(event_clock(500000)));

	monitor_start(&m);
	while (monitor_count(&m) < 50000000)
		fault_in_kernel(64);
	monitor_stop(&m);
	CHECK_GT(monitor_stats(&m).skipped, 0);
	check_every_period_is_accounted_for(&m, 500000);
}

TEST_SMP(a_thread_that_migrates_loses_no_period_in_silence)
{
	struct monitor timed = MONITOR(EVENTS(event_time(300000)), .ring_size = RING);
	struct monitor exact = MONITOR(EVENTS(event_faults(10)), .ring_size = RING);

	prefault();
	monitor_start(&timed);
	monitor_start(&exact);
	for (int i = 0; i < 100; i++) {
		fault_pages(9);
		spin(200000);
		pin_to_cpu(i % 4);
		fault_pages(1);
	}
	monitor_stop(&exact);
	monitor_stop(&timed);
	CHECK_EQ(monitor_drain(&exact, NULL, NULL).samples, 100);
	check_every_period_is_accounted_for(&timed, 300000);
}

static uint64_t pmu_interrupts(void)
{
	FILE *file = fopen("/proc/interrupts", "re");
	uint64_t total = 0;
	char line[8192];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		char *next = strchr(line, ':');

		if (!strstr(line, "-pmu") && !strstr(line, "PMI:"))
			continue;
		next++;
		for (int cpu = online_cpus(); cpu; cpu--)
			total += strtoull(next, &next, 10);
	}
	fclose(file);
	return total;
}

TEST(a_stopped_monitor_takes_no_interrupts)
{
	const uint32_t targets[] = { PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_PROCESS,
				     PMU_NOTIFY_TARGET_ALL_CPUS };

	need_cycles();
	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct monitor m = MONITOR(EVENTS(event_cycles(200000)), .target = targets[i]);
		uint64_t interrupts = pmu_interrupts(), before;

		monitor_start(&m);
		while (overflows(&m) < 20)
			spin(200000);
		monitor_stop(&m);
		CHECK_GE(pmu_interrupts() - interrupts, 20);

		interrupts = pmu_interrupts();
		before = overflows(&m);
		burn(20000000);
		CHECK_EQ(overflows(&m), before);
		/* A real machine's watchdog has a counter too. */
		CHECK_LE(pmu_interrupts() - interrupts, test_native() ? 5 : 0);
		monitor_close(&m);
	}
}
