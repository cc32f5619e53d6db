// SPDX-License-Identifier: MIT OR Apache-2.0
/* CPU targets, and CPUs that come and go. */
#include <unistd.h>

#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 18)

/* Other programs fault, but none calls getppid() while a test runs. */
#define CALLS(period) EVENTS(event_tracepoint(GETPPID_TRACEPOINT, period))

static void call_on(int cpu, size_t calls)
{
	pin_to_cpu(cpu);
	call_getppid(calls);
}

TEST(all_cpus_see_every_process)
{
	struct worker w = worker_process();
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_ALL_CPUS, .ring_size = RING);
	struct samples samples;

	monitor_start(&m);
	fault_pages(30);
	worker_run(&w, fault_pages, 50);
	monitor_stop(&m);
	worker_run(&w, fault_pages, 7);
	samples = monitor_samples(&m);
	CHECK_EQ(touches_by(samples, gettid()), 30);
	CHECK_EQ(touches_by(samples, w.tid), 50);
	CHECK_EQ(monitor_check_identity(&m).overflows, monitor_count(&m));
}

TEST_SMP(a_sparse_set_sees_only_its_cpus)
{
	struct monitor m = MONITOR(CALLS(1), ON_CPUS(0xa), .ring_size = RING,
				   .fields = PMU_NOTIFY_FIELD_VALUES);
	uint64_t seen[4] = { 0 };
	struct samples samples;

	monitor_start(&m);
	for (int cpu = 0; cpu < 4; cpu++)
		call_on(cpu, 1 << cpu);
	CHECK_EQ(monitor_stop(&m).values[0].count, 0xa);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples)
		CHECK_EQ(s->values.at[0], ++seen[s->head.cpu % 4]);
	CHECK(seen[1] == 2 && seen[3] == 8 && samples.length == 10);
}

TEST_SMP(a_reset_and_a_new_period_reach_every_cpu)
{
	struct monitor m = MONITOR(CALLS(10), ON_ALL_CPUS);

	monitor_start(&m);
	for (int cpu = 0; cpu < 4; cpu++)
		call_on(cpu, 7);
	monitor_reset(&m);
	for (int cpu = 0; cpu < 4; cpu++)
		call_on(cpu, 9);
	CHECK_EQ(monitor_stats(&m).overflows, 0);
	monitor_set_period(&m, 0, 3);
	for (int cpu = 0; cpu < 4; cpu++)
		call_on(cpu, 8);
	CHECK_EQ(monitor_stop(&m).values[0].count, 4 * 17);
	CHECK_EQ(monitor_check_identity(&m).overflows, 4 * 2);
}

/* Counting resumes a little after the CPU is back. */
static void await_counting_on(const struct monitor *m, int cpu)
{
	uint64_t before = monitor_read(m).values[0].count;

	while (call_on(cpu, 1), monitor_read(m).values[0].count == before)
		usleep(1000);
}

TEST_SMP(a_cpu_that_was_offline_at_the_start_joins_and_the_gap_is_marked)
{
	struct monitor set, all;

	set_cpu_online(2, false);
	set = MONITOR(CALLS(1), ON_CPUS(0x6), .ring_size = RING);
	all = MONITOR(CALLS(1), ON_ALL_CPUS, .ring_size = RING);
	monitor_start(&set);
	monitor_start(&all);
	call_on(1, 5);
	CHECK_EQ(monitor_count(&set), 5);
	set_cpu_online(2, true);
	await_counting_on(&set, 2);
	await_counting_on(&all, 2);
	monitor_drain(&set, NULL, NULL);
	monitor_drain(&all, NULL, NULL);
	call_on(2, 9);
	CHECK_EQ(monitor_drain(&set, NULL, NULL).samples, 9);
	CHECK_EQ(monitor_drain(&all, NULL, NULL).samples, 9);
	CHECK_EQ(monitor_read(&set).values[0].state, PMU_NOTIFY_VALUE_INCOMPLETE);
	monitor_reset(&set);
	call_on(2, 4);
	CHECK_EQ(monitor_count(&set), 4);
}

TEST_SMP(a_cpu_that_goes_keeps_its_count_and_resumes)
{
	struct monitor m = MONITOR(EVENTS(event_tracepoint(GETPPID_TRACEPOINT, 1), event_time(1000000)),
				   ON_CPUS(0x8), .ring_size = RING);

	monitor_start(&m);
	for (uint64_t round = 0; round < 2; round++) {
		uint64_t overflows;

		call_on(3, 10);
		pin_to_cpu(0);
		set_cpu_online(3, false);
		CHECK_EQ(monitor_read(&m).values[0].count, 11 * round + 10);
		set_cpu_online(3, true);
		await_counting_on(&m, 3);
		overflows = monitor_counter_stats(&m, 1).overflows;
		while (monitor_counter_stats(&m, 1).overflows == overflows)
			spin(1000000);
	}
	CHECK_EQ(monitor_stop(&m).values[0].count, 22);
	CHECK_EQ(monitor_check_identity(&m).recorded, monitor_drain(&m, NULL, NULL).samples);
}

TEST_SMP(a_cpu_that_came_back_during_a_stop_counts_from_the_start)
{
	struct monitor m = MONITOR(CALLS(0), ON_CPUS(0x2));

	monitor_start(&m);
	call_on(1, 3);
	monitor_stop(&m);
	pin_to_cpu(0);
	set_cpu_online(1, false);
	set_cpu_online(1, true);
	call_on(1, 100);
	monitor_start(&m);
	call_on(1, 4);
	CHECK_EQ(monitor_count(&m), 7);
}

TEST_SMP(a_task_is_followed_to_a_cpu_that_was_offline)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m;

		pin_to_cpu(0);
		set_cpu_online(1, false);
		m = MONITOR(CALLS(1), .target = target, .ring_size = RING);
		monitor_start(&m);
		set_cpu_online(1, true);
		call_on(1, 6);
		CHECK_EQ(monitor_count(&m), 6);
		CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 6);
		monitor_close(&m);
	}
}
