// SPDX-License-Identifier: MIT OR Apache-2.0
/* Which periods are skipped, and which are not. */
#include <stdatomic.h>
#include <unistd.h>

#include "machine.h"
#include "toy.h"
#include "worker.h"
#include "workload.h"

#define THREADS 20

/* Gives the job to new threads, of which every other one then exits. */
static void run_threads(job *work, size_t argument)
{
	for (int i = 0; i < THREADS; i++) {
		struct worker thread = worker_thread();

		worker_run(&thread, work, argument);
		if (i % 2)
			worker_end(&thread);
	}
}

static void check_stats(const struct monitor *m, uint64_t overflows, uint64_t skipped)
{
	struct pmu_notify_stats stats = monitor_stats(m);

	CHECK_EQ(stats.overflows, overflows);
	CHECK_EQ(stats.skipped, skipped);
}

TEST(the_unfinished_periods_of_threads_are_not_skipped)
{
	struct monitor m = MONITOR(EVENTS(event_toy("toy_precise", TOY_UNITS, 160),
					  event_faults(1000)), ON_PROCESS);

	monitor_start(&m);
	run_threads(toy_count, 160 + 159);
	check_stats(&m, THREADS, 0);
	run_threads(fault_pages, 300);
	monitor_stop(&m);
	CHECK_EQ(monitor_check_identity(&m).skipped, 0);
	monitor_close(&m);
}

/* Each time, three periods and most of a fourth pass before the one interrupt. */
TEST(the_periods_before_a_late_interrupt_are_skipped)
{
	struct monitor m = MONITOR(EVENTS(event_toy("toy_precise", TOY_UNITS, 160)), ON_PROCESS);

	monitor_start(&m);
	run_threads(toy_count, 3 * 160 + 159);
	check_stats(&m, THREADS, 2 * THREADS);
	monitor_set_period(&m, 0, 32);
	check_stats(&m, THREADS, 2 * THREADS);
	run_threads(toy_count, 3 * 32 + 31);
	monitor_stop(&m);
	check_stats(&m, 2 * THREADS, 4 * THREADS);

	monitor_start(&m);
	toy_count(3 * 32 + 31);
	monitor_leave(&m);
	check_stats(&m, 2 * THREADS + 1, 4 * THREADS + 2);
	monitor_close(&m);
}

TEST(a_thread_and_a_cpu_keep_their_skipped_periods_through_resets)
{
	const uint32_t targets[] = { PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_ALL_CPUS };

	pin_to_cpu(0);
	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct monitor m = MONITOR(EVENTS(event_toy("toy_even", TOY_UNITS, 100)),
					   .target = targets[i]);

		monitor_start(&m);
		for (int round = 1; round <= 3; round++) {
			toy_count(399);
			monitor_reset(&m);
			check_stats(&m, round, 2 * round);
		}
		monitor_close(&m);
	}
}

#define PERIOD 400000

/* Three periods and a half, with a move to another CPU in the middle of each. */
static void spin_around(size_t first_cpu)
{
	for (size_t i = 0; i < 4; i++) {
		pin_to_cpu((first_cpu + i) % 4);
		spin(i ? PERIOD : PERIOD / 2);
	}
}

TEST_SMP(each_of_many_threads_on_many_cpus_has_its_exact_periods)
{
	struct worker threads[THREADS];
	struct samples samples;
	struct monitor m;

	need_exact_smp();
	m = MONITOR(EVENTS(event_instructions(PERIOD)), ON_PROCESS, .ring_size = 1 << 16);
	/* Half are given their events, and half inherit them. */
	for (int i = 0; i < THREADS; i++) {
		if (i == THREADS / 2)
			monitor_start(&m);
		threads[i] = worker_thread();
	}
	for (int i = 0; i < THREADS; i++)
		worker_begin(&threads[i], spin_around, i);
	for (int i = 0; i < THREADS; i++) {
		worker_wait(&threads[i]);
		if (i % 2)
			worker_end(&threads[i]);
	}
	CHECK_NEAR(monitor_stop(&m).values[0].count, THREADS * 7 * PERIOD / 2, PERIOD / 2);
	samples = monitor_samples(&m);
	for (int i = 0; i < THREADS; i++) {
		unsigned int cpus = 0;

		/* A sample that skids into the entry of another interrupt has no IP. */
		FOR_EACH_SAMPLE(s, samples)
			if (s->head.tid == (uint32_t)threads[i].tid && (in_spin(s->head.ip) || !s->head.ip))
				cpus |= 1 << s->head.cpu;
		CHECK_EQ(cpus, 0xf & ~(1 << i % 4));
	}
	check_stats(&m, 3 * THREADS, 0);
}

static atomic_bool done;

static void call_until_done(size_t calls)
{
	while (!done)
		call_getppid(calls);
}

/* The statistics after many starts and stops of a process that is busy on three other CPUs. */
static struct pmu_notify_stats start_and_stop(struct pmu_notify_event event, int rounds)
{
	struct monitor m = MONITOR(EVENTS(event), ON_PROCESS, .delivery = PMU_NOTIFY_DELIVERY_NONE);
	struct worker threads[3];

	pin_to_cpu(0);
	for (size_t i = 0; i < LENGTH(threads); i++) {
		threads[i] = worker_thread();
		worker_run(&threads[i], job_pin, i + 1);
		worker_begin(&threads[i], call_until_done, 100);
	}
	while (rounds--) {
		uint64_t before = monitor_stats(&m).overflows;

		monitor_start(&m);
		while (monitor_stats(&m).overflows < before + 30)
			usleep(100);
		monitor_stop(&m);
	}
	done = true;
	return monitor_check_identity(&m);
}

TEST_SMP(events_that_come_during_a_stop_are_not_skipped)
{
	CHECK_EQ(start_and_stop(event_tracepoint(GETPPID_TRACEPOINT, 1), 20).skipped, 0);
}
