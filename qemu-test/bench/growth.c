// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * How costs grow with monitors, threads and counters. Each row's peer is the
 * same figure at the smallest size, so linear growth at most gives a ratio of 1
 * or less. Each size is measured in a process of its own.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bench.h"
#include "catcher.h"
#include "machine.h"
#include "worker.h"
#include "workload.h"

#define FAULTS 1000
#define RING (1 << 18)

/* Slabs are coarse, so memory is averaged over enough copies to fill several. */
#define UNITS_FOR_MEMORY 2000

struct figures {
	double event, setup, memory;
};

static struct figures *result;

static void faults(void *unused)
{
	(void)unused;
	bench_faults(FAULTS);
}

/* The kernel frees closed monitors in the background, which would count as time and memory. */
static void settle(void)
{
	sleep(2);
}

/* What a monitor of this thread's faults adds to each. */
static double per_event(struct monitor m)
{
	double alone, cost;

	settle();
	alone = bench_cost(faults, NULL);
	prefault();
	monitor_start(&m);
	cost = bench_cost(faults, NULL) - alone;
	monitor_stop(&m);
	CHECK_EQ(monitor_check_identity(&m).delivered, BENCH_RUNS * FAULTS);
	return cost / FAULTS;
}

static struct pmu_notify_event events[PMU_NOTIFY_MAX_COUNTERS];

/* Opens, configures and starts so many monitors, which together hold so many units. */
static void set_up(struct pmu_notify_config config, size_t monitors, size_t units)
{
	size_t copies = (UNITS_FOR_MEMORY + units - 1) / units;
	struct monitor m;
	uint64_t start;
	long memory;

	config.events = (uintptr_t)events;
	/* The first monitor also pays for turning the kernel's hooks on. */
	m = monitor_configure(device_open(), config);
	monitor_start(&m);
	settle();
	memory = kernel_kilobytes();
	start = bench_now();
	for (size_t i = 0; i < copies * monitors; i++) {
		m = monitor_configure(device_open(), config);
		monitor_start(&m);
		if (i + 1 == monitors)
			result->setup = (double)(bench_now() - start) / units;
	}
	result->memory = 1024.0 * (kernel_kilobytes() - memory) / (copies * units);
}

/* The other monitors are of the same event, in a process that sleeps. */
static void with_monitors(size_t monitors)
{
	struct worker other = worker_process();
	struct pmu_notify_config config = CONFIG(.events = (uintptr_t)events, .nr_events = 1, .pid = other.pid);

	for (size_t i = 1; i < monitors; i++) {
		struct monitor m = monitor_configure(device_open(), config);

		monitor_start(&m);
	}
	result->event = per_event(MONITOR(EVENTS(events[0]), .ring_size = RING, .watermark = RING / 2));
	set_up(config, monitors, monitors);
	worker_end(&other);
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* By signal, because that is the delivery that looks the thread up. */
static void with_threads(size_t threads)
{
	pthread_attr_t large;
	pthread_t thread;

	/* So that prefault() leaves their stacks alone. */
	pthread_attr_init(&large);
	pthread_attr_setstacksize(&large, 8 << 20);
	for (size_t i = 1; i < threads; i++)
		CHECK_EQ(pthread_create(&thread, &large, sleep_for_ever, NULL), 0);
	usleep(200000);
	catch_signal(SIGRTMIN, NULL);
	result->event = per_event(MONITOR(EVENTS(events[0]), ON_PROCESS, BY_SIGNAL(SIGRTMIN)));
	set_up(CONFIG(.nr_events = 1, ON_PROCESS, .max_threads = threads), 1, threads);
}

/* The other counters are of an event that does not happen. */
static void with_counters(size_t counters)
{
	struct worker other = worker_process();

	result->event = per_event(MONITOR(.events = (uintptr_t)events, .nr_events = counters,
					  .ring_size = RING, .watermark = RING / 2));
	set_up(CONFIG(.nr_events = counters, .pid = other.pid), 1, counters);
	worker_end(&other);
}

static const struct axis {
	const char *name, *unit;
	job *measure;
	size_t sizes[4];
} axes[] = {
	{ "growth-monitors", "monitor", with_monitors, { 1, 10, 100 } },
	{ "growth-threads", "thread", with_threads, { 10, 100, 1000 } },
	{ "growth-counters", "counter", with_counters, { 1, 8 } },
};

static void print_row(const struct axis *axis, size_t size, const char *what, double figure,
		      double smallest, const char *note)
{
	char name[64], peer[64];

	snprintf(name, sizeof(name), "%s-%zu-%s", axis->name, size, what);
	snprintf(peer, sizeof(peer), "ours with %zu", axis->sizes[0]);
	bench_row(name, figure, smallest, peer, note, axis->unit);
}

int main(void)
{
	result = mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(result != MAP_FAILED);
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 }), 0);
	events[0] = event_faults(1);
	for (size_t i = 1; i < LENGTH(events); i++)
		events[i] = event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS, 0);

	for (const struct axis *axis = axes; axis < axes + LENGTH(axes); axis++) {
		struct figures smallest;

		if (!bench_wanted(axis->name))
			continue;
		in_child(axis->measure, axis->sizes[0]);
		smallest = *result;
		for (const size_t *size = axis->sizes + 1; *size; size++) {
			in_child(axis->measure, *size);
			print_row(axis, *size, "event", result->event, smallest.event, "per page fault");
			print_row(axis, *size, "setup", result->setup, smallest.setup, "per %s");
			print_row(axis, *size, "memory", result->memory, smallest.memory, "bytes per %s");
		}
	}
	return 0;
}
