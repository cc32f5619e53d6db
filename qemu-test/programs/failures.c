// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Each allocation and user copy of each call fails in turn. The call must say so, change nothing,
 * and work when it is made again. What it leaks, kmemleak finds when the guest shuts down.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "audit.h"
#include "catcher.h"
#include "clients.h"
#include "injection.h"
#include "machine.h"
#include "regions.h"
#include "soak.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 13)

static unsigned int refusals;

/* The last round is the first in which the call was too short for anything to fail. */
static bool injected;
#define FOR_EACH_FAILURE(nth) \
	for (unsigned int nth = (refusals = 0, injected = true); injected || (report(nth), false); nth++)

static void report(unsigned int nth)
{
	printf("%u failures gave %u refusals\n", nth - 2, refusals);
	CHECK_GT(refusals, 0);
}

static void prepare(void)
{
	if (!injection_prepare())
		SKIP("this kernel has no fault injection");
	prefault();
}

/* The kernel can do without some allocations, such as kmemleak's own. Returns whether it did. */
static bool survived(bool succeeded)
{
	injected = injection_end();
	if (!succeeded) {
		CHECK(injected && (errno == ENOMEM || errno == EFAULT));
		refusals++;
	}
	return succeeded;
}

#define SURVIVES(nth, success) (injection_begin(nth), survived(success))

/* When it returns, the call has succeeded once. */
#define CALL_TWICE(nth, fd, request, argument)			\
	do {							\
		void *argument_ = (argument);			\
		if (!SURVIVES(nth, !ATTEMPT(fd, request, argument_)))	\
			CHECK_CALL(fd, request, argument_);	\
	} while (0)

/* The first counter of every monitor here overflows at each call of getppid(). */
static struct pmu_notify_event calls(uint64_t period)
{
	return event_tracepoint(GETPPID_TRACEPOINT, period);
}

static void check_counts_on(const struct monitor *m)
{
	uint64_t count = monitor_read(m).values[0].count;

	call_getppid(3);
	CHECK_EQ(monitor_stop(m).values[0].count, count + 3);
	monitor_check_identity(m);
}

static void fail_configure(struct pmu_notify_config config)
{
	long events = perf_events_alive();

	prepare();
	FOR_EACH_FAILURE(nth) {
		struct monitor m = { .fd = device_open(), .config = config };

		CALL_TWICE(nth, m.fd, CONFIGURE, &m.config);
		monitor_start(&m);
		check_counts_on(&m);
		monitor_close(&m);
	}
	check_perf_events_freed(events);
}

/* Only the module's own start is made to fail, and not the kernel's loader. */
TEST(load)
{
	struct monitor m;

	prepare();
	injection_only_under("do_one_initcall");
	FOR_EACH_FAILURE(nth) {
		CHECK_EQ(try_rmmod("pmu_notify"), 0);
		if (!SURVIVES(nth, !(errno = try_insmod("pmu_notify")))) {
			CHECK(access(device_path, F_OK) && access("/sys/class/misc/pmu_notify", F_OK));
			CHECK_EQ(try_insmod("pmu_notify"), 0);
		}
	}
	m = MONITOR(EVENTS(calls(1)));
	monitor_start(&m);
	check_counts_on(&m);
}

TEST(open_and_async)
{
	int fd;

	prepare();
	FOR_EACH_FAILURE(nth) {
		if (!SURVIVES(nth, (fd = open(device_path, O_RDWR)) >= 0))
			fd = device_open();
		CHECK_CALL(fd, INFO, &ARGUMENT(info));
		close(fd);
	}
	FOR_EACH_FAILURE(nth) {
		fd = device_open();
		if (!SURVIVES(nth, !fcntl(fd, F_SETFL, O_ASYNC)))
			CHECK_EQ(fcntl(fd, F_SETFL, O_ASYNC), 0);
		close(fd);
	}
}

TEST(configure_a_thread_with_an_alarm_and_an_eventfd)
{
	fail_configure(CONFIG(EVENTS(calls(1), event_time(0)), .ring_size = RING, .alarm_counter = 1,
			      .alarm_threshold = 1, .call.flags = PMU_NOTIFY_CONFIG_EVENTFD,
			      .eventfd = eventfd(0, 0)));
}

TEST(configure_a_process_with_signals)
{
	catch_signal(SIGRTMIN, NULL);
	fail_configure(CONFIG(EVENTS(calls(1)), ON_PROCESS, .max_threads = 8, BY_SIGNAL(SIGRTMIN)));
}

/* Its table of 8 MiB is beyond kmalloc, and vmalloc warns when it fails unless it is told not to. */
TEST(configure_a_crowded_process)
{
	catch_signal(SIGRTMIN, NULL);
	fail_configure(CONFIG(EVENTS(calls(1)), ON_PROCESS, .max_threads = 1 << 17,
			      BY_SIGNAL(SIGRTMIN)));
}

TEST(configure_cpus_with_rings)
{
	fail_configure(CONFIG(EVENTS(calls(1)), ON_ALL_CPUS, .ring_size = RING));
}

/* The quota has room for one ring, so the retry shows that the failure kept no part of it. */
TEST(configure_gives_the_quota_back)
{
	struct rlimit one_ring = { RING + 2 * getpagesize(), RING + 2 * getpagesize() };

	prepare();
	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &one_ring), 0);
	open_device_to_all();
	become_user(100000 + getpid(), false);
	FOR_EACH_FAILURE(nth) {
		int fd = device_open();

		CALL_TWICE(nth, fd, CONFIGURE, &CONFIG(EVENTS(event_faults(1)), .ring_size = RING));
		close(fd);
	}
}

/* A process gets new events, for every thread, at each of these calls. */
TEST(start_reset_and_set_period)
{
	struct worker other;
	struct monitor m;

	prepare();
	other = worker_thread();
	m = MONITOR(EVENTS(calls(1), event_time(0)), ON_PROCESS, .max_threads = 8);
	for (int call = 0; call < 3; call++) {
		FOR_EACH_FAILURE(nth) {
			if (call == 0)
				CALL_TWICE(nth, m.fd, START, &CALL(.flags = PMU_NOTIFY_START_RESET));
			else
				monitor_start_with(&m, PMU_NOTIFY_START_RESET);
			if (call == 1)
				CALL_TWICE(nth, m.fd, RESET, &CALL());
			if (call == 2)
				CALL_TWICE(nth, m.fd, SET_PERIOD, &ARGUMENT(period, .period = 1 + nth % 2));
			worker_run(&other, call_getppid, 2);
			/* A new period does not make up for the time that a failure left uncounted. */
			CHECK_EQ(call == 2 ? monitor_read(&m).values[0].count : monitor_count(&m), 2);
			check_counts_on(&m);
		}
	}
}

TEST(calls_that_only_copy)
{
	struct monitor m;

	prepare();
	m = MONITOR(EVENTS(calls(1)));
	monitor_start(&m);
	call_getppid(5);
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_info info = ARGUMENT(info);

		CALL_TWICE(nth, m.fd, INFO, &info);
		CHECK_EQ(info.abi_version, PMU_NOTIFY_ABI_VERSION);
	}
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_counts counts = ARGUMENT(counts);

		CALL_TWICE(nth, m.fd, READ, &counts);
		CHECK_EQ(counts.values[0].count, 5);
	}
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_stats stats = ARGUMENT(stats);

		CALL_TWICE(nth, m.fd, STATS, &stats);
		CHECK_EQ(stats.overflows, 5);
	}
	FOR_EACH_FAILURE(nth) {
		uint64_t before = monitor_stats(&m).overflows;

		CALL_TWICE(nth, m.fd, SET_BUDGET, &ARGUMENT(budget, .overflows = 2));
		call_getppid(3);
		CHECK_EQ(monitor_stats(&m).overflows, before + 2);
	}
}

/* A stop cannot be undone. If its result is lost on the way out, a read gives it. */
TEST(stop_keeps_its_counts)
{
	struct monitor m;

	prepare();
	m = MONITOR(EVENTS(calls(1)));
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_counts counts = ARGUMENT(counts);

		monitor_start_with(&m, PMU_NOTIFY_START_RESET);
		call_getppid(4);
		if (!SURVIVES(nth, !ATTEMPT(m.fd, STOP, &counts)) && ATTEMPT(m.fd, STOP, &counts))
			counts = monitor_read(&m);
		CHECK_EQ(counts.values[0].count, 4);
		monitor_check_identity(&m);
	}
}

TEST(read_loses_nothing)
{
	prepare();
	for (uint32_t ring_size = 0; ring_size <= RING; ring_size += RING) {
		struct monitor m = MONITOR(EVENTS(calls(1)), .ring_size = ring_size);

		CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
		monitor_start(&m);
		FOR_EACH_FAILURE(nth) {
			uint64_t buffer[64] = { 0 }, heard = 0;
			ssize_t size;

			call_getppid(3);
			if (!SURVIVES(nth, (size = read(m.fd, buffer, sizeof(buffer))) > 0))
				size = read(m.fd, buffer, sizeof(buffer));
			for (; size > 0; size = read(m.fd, buffer, sizeof(buffer)))
				heard += ring_size ? records_walk(buffer, size, NULL, NULL).samples : buffer[0];
			CHECK_EQ(heard, 3);
		}
		monitor_close(&m);
	}
}

TEST(mmap_holds_nothing)
{
	long users = read_number("/sys/module/pmu_notify/refcnt");
	struct monitor m;

	prepare();
	m = MONITOR(EVENTS(calls(1)), .ring_size = RING);
	FOR_EACH_FAILURE(nth) {
		/* An address that no page table covers yet. */
		void *hint = (void *)((uintptr_t)nth << 30);
		const struct pmu_notify_ring *ring;

		if (!SURVIVES(nth, (ring = mmap(hint, m.config.ring_stride, PROT_READ, MAP_SHARED, m.fd,
						PMU_NOTIFY_MMAP_RINGS)) != MAP_FAILED))
			ring = mmap(hint, m.config.ring_stride, PROT_READ, MAP_SHARED, m.fd,
				    PMU_NOTIFY_MMAP_RINGS);
		CHECK(ring != MAP_FAILED && ring->data_size == RING);
		CHECK_EQ(munmap((void *)ring, m.config.ring_stride), 0);
	}
	monitor_close(&m);
	CHECK_EQ(read_number("/sys/module/pmu_notify/refcnt"), users);
}

static void fail_attach(struct pmu_notify_attach attach)
{
	long events = perf_events_alive();

	pin_to_cpu(0);
	FOR_EACH_FAILURE(nth) {
		struct monitor m = MONITOR(EVENTS(all_faults()), ON_CPUS(0x1));
		struct result result;

		CALL_TWICE(nth, m.fd, ATTACH, &attach);
		monitor_start(&m);
		call_getppid(1);
		subject(SUBJECT_MARKER, 100);
		subject(SUBJECT_FUNCTION, 100);
		monitor_stop(&m);
		result = region_result(&m, 0, 0);
		CHECK(result.total.passes == 1 && !result.missed);
		monitor_close(&m);
	}
	check_perf_events_freed(events);
}

TEST(attach_a_marker_with_a_filter)
{
	prepare();
	subject_load();
	fail_attach(ATTACH(REGIONS(marker("exact")), .max_sleepers = 1,
			   .call.flags = PMU_NOTIFY_ATTACH_PROCESS));
}

TEST(attach_a_function)
{
	prepare();
	subject_load();
	injection_spare_probes();
	fail_attach(ATTACH(REGIONS(function("subject_run_100")), .max_sleepers = 1));
}

/* Ftrace does not see Rust, so the second region is a kretprobe. */
TEST(attach_a_function_in_rust)
{
	prepare();
	subject_load();
	module_load("rusty", "");
	injection_spare_probes();
	fail_attach(ATTACH(REGIONS(marker("exact"), function("rusty_run_100")), .max_sleepers = 1));
}

TEST(attach_tracepoints)
{
	prepare();
	subject_load();
	fail_attach(ATTACH(REGIONS(between(tracepoint(GETPPID_TRACEPOINT),
					   tracepoint("syscalls/sys_exit_getppid"))), .max_sleepers = 1));
}

TEST(result_markers_and_name)
{
	struct pmu_notify_marker_name names[64];
	struct pmu_notify_bucket bucket;
	struct monitor m;

	prepare();
	subject_load();
	m = regions_start(all_faults(), ATTACH(REGIONS(marker("exact"))));
	subject(SUBJECT_MARKER, 100);
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_result result = ARGUMENT(result, .buckets = (uintptr_t)&bucket,
							   .max_buckets = 1);

		bucket.passes = 0;
		CALL_TWICE(nth, m.fd, RESULT, &result);
		CHECK(result.passes == 1 && bucket.passes == 1);
	}
	FOR_EACH_FAILURE(nth) {
		struct pmu_notify_markers markers = ARGUMENT(markers, .names = (uintptr_t)names,
							     .max_names = LENGTH(names));

		CALL_TWICE(nth, m.fd, MARKERS, &markers);
		CHECK_GE(markers.nr_names, 3);
	}
	FOR_EACH_FAILURE(nth) {
		struct monitor named = MONITOR(EVENTS(all_faults()), ON_CPUS(0x1));

		CALL_TWICE(nth, named.fd, SET_NAME, &ARGUMENT(name, .name = "taken"));
		CHECK_REFUSED(m.fd, SET_NAME, &ARGUMENT(name, .name = "taken"), EEXIST, NAME_TAKEN, -1);
		monitor_close(&named);
	}
}
