// SPDX-License-Identifier: MIT OR Apache-2.0
/* The handler that gets every record, on a thread of the library's. */
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "library.h"

#define HOUR_MS 3600000

static struct heard heard;
static struct pmu_notify *shared;

static long sleeps_of(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/task/%d/status", tid);
	return read_keyed_number(path, "voluntary_ctxt_switches:");
}

static void allocate_and_note(const struct pmu_notify_sample *sample, void *arg)
{
	char *text;

	CHECK_GT(asprintf(&text, "%lx", sample->ip), 0);
	free(text);
	if (heard.calls % 100 == 0)
		new_faults(1);
	note(sample, arg);
}

TEST_BOTH(it_gets_every_record_many_for_each_wakeup_and_none_of_its_own)
{
	struct pmu_notify *monitor = started(OPEN(MODE(BATCHED), .events = FAULTS, .watermark = 1 << 15,
						  .latency_ms = HOUR_MS, .flags = PMU_NOTIFY_WITH_TIME,
						  .handler = allocate_and_note, .arg = &heard));
	uint64_t before = clock_ns(CLOCK_MONOTONIC);

	fault_pages(3000);
	CHECK_EQ(stopped(monitor).overflows, heard.calls);
	CHECK_EQ(heard.touches, 3000);
	CHECK_NE(heard.thread, gettid());
	CHECK_LT(sleeps_of(heard.thread), 100);
	CHECK(heard.last.pid == (uint32_t)getpid() && heard.last.tid == (uint32_t)gettid());
	CHECK(heard.last.time > before && heard.last.time < clock_ns(CLOCK_MONOTONIC));
	CHECK(heard.last.period == 1 && heard.last.overflows == 1 && !heard.last.context);
}

TEST_BOTH(the_time_limit_brings_records_from_below_the_watermark)
{
	uint64_t start;

	started(OPEN(MODE(BATCHED), .events = FAULTS, .latency_ms = 20, NOTE_IN(&heard)));
	start = clock_ns(CLOCK_MONOTONIC);
	new_faults(3);
	while (heard.touches < 3)
		usleep(1000);
	/* The clock is the emulator's own only with icount. */
	if (test_icount())
		CHECK_LT(clock_ns(CLOCK_MONOTONIC) - start, 30000000);
}

TEST_BOTH(a_flush_a_stop_and_the_end_each_bring_the_rest)
{
	struct pmu_notify *monitor = started(OPEN(MODE(BATCHED), .events = FAULTS,
						  .latency_ms = HOUR_MS, NOTE_IN(&heard)));

	usleep(20000);
	new_faults(5);
	usleep(20000);
	CHECK_EQ(heard.touches, 0);
	OK(pmu_notify_flush(monitor));
	CHECK_EQ(heard.touches, 5);
	new_faults(5);
	stopped(monitor);
	CHECK_EQ(heard.touches, 10);
	OK(pmu_notify_start(monitor, 0));
	new_faults(5);
	OK(pmu_notify_unregister(monitor));
	CHECK_EQ(heard.touches, 15);
	CHECK_EQ(heard.last.time, 0);
}

static sem_t gate;

static void wait_at_gate(const struct pmu_notify_sample *sample, void *arg)
{
	sem_wait(&gate);
	sem_post(&gate);
	note(sample, arg);
}

TEST_BOTH(a_slow_handler_is_told_what_it_missed)
{
	struct pmu_notify_statistics s;

	sem_init(&gate, 0, 0);
	shared = started(OPEN(MODE(BATCHED), SCOPE(THREAD), .events = FAULTS,
			      .ring_size = getpagesize(), .handler = wait_at_gate, .arg = &heard));
	fault_pages(2000);
	sem_post(&gate);
	s = stopped(shared);
	CHECK_GE(s.overflows, 2000);
	CHECK_GT(s.lost, 0);
	CHECK(heard.calls == s.delivered && heard.missing == s.lost);
}

static void end_own_monitor(const struct pmu_notify_sample *sample, void *arg)
{
	OK(pmu_notify_unregister(shared));
	note(sample, arg);
}

TEST_BOTH(it_may_unregister_itself)
{
	shared = OPEN(MODE(BATCHED), .events = FAULTS, .latency_ms = 10, .handler = end_own_monitor,
		      .arg = &heard);
	started(shared);
	new_faults(20);
	while (!heard.calls || read_keyed_number("/proc/self/status", "Threads:") > 1)
		usleep(1000);
	CHECK_EQ(heard.calls, 1);
}

static void note_own_mask(const struct pmu_notify_sample *sample, void *arg)
{
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	CHECK(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPROF));
	note(sample, arg);
}

TEST_BOTH(its_thread_takes_none_of_the_programs_signals)
{
	shared = started(OPEN(MODE(BATCHED), .events = FAULTS, .handler = note_own_mask, .arg = &heard));
	new_faults(1);
	stopped(shared);
	CHECK_EQ(heard.touches, 1);
}

static void batch_in_child(size_t faults)
{
	static struct heard own;

	CHECK_FAILS(pmu_notify_flush(shared) < 0, EBADFD, "after the fork");
	OK(pmu_notify_unregister(shared));
	shared = started(OPEN(MODE(BATCHED), .events = FAULTS, NOTE_IN(&own)));
	new_faults(faults);
	stopped(shared);
	CHECK_EQ(own.touches, faults);
}

TEST_BOTH(a_forked_child_has_a_thread_of_its_own)
{
	shared = started(OPEN(MODE(BATCHED), .events = FAULTS, NOTE_IN(&heard)));
	in_child(batch_in_child, 100);
	new_faults(30);
	stopped(shared);
	CHECK_EQ(heard.touches, 30);
}

TEST_BOTH(another_process_is_heard_to_its_last_record)
{
	struct worker w = worker_process();
	struct pmu_notify_count count;

	shared = started(OPEN(MODE(BATCHED), .pid = w.pid, .events = FAULTS, .latency_ms = HOUR_MS,
			      NOTE_IN(&heard)));
	worker_run(&w, fault_pages, 70);
	worker_end(&w);
	while (heard.touches < 70)
		usleep(1000);
	CHECK_EQ(pmu_notify_stop(shared, &count, 1), 1);
	CHECK_EQ(count.value, heard.calls);
	CHECK_EQ(heard.last.pid, w.pid);
}

TEST_SMP(a_set_of_cpus_is_heard_and_no_other)
{
	const uint32_t cpus[] = { 1, 3 };

	shared = started(OPEN(MODE(BATCHED), SCOPE(CPUS), .cpus = cpus, .nr_cpus = 2,
			      .events = FAULTS, NOTE_IN(&heard)));
	for (int cpu = 0; cpu < 4; cpu++) {
		pin_to_cpu(cpu);
		new_faults(10 << cpu);
	}
	stopped(shared);
	CHECK_EQ(heard.touches, 20 + 80);
	CHECK_EQ(heard.last.cpu % 2, 1);
}
