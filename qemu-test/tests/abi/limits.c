// SPDX-License-Identifier: MIT OR Apache-2.0
/* Beyond each limit comes a refusal or a count, and the room comes back. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "regions.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define MEGABYTE (1 << 20)

static void set_limit(int resource, rlim_t value)
{
	CHECK_EQ(setrlimit(resource, &(struct rlimit){ value, value }), 0);
}

/* A user of this test alone, since quotas are per user. */
static void become_new_user(void)
{
	open_device_to_all();
	become_user(100000 + getpid(), false);
}

static struct pmu_notify_event faults;

static struct pmu_notify_config with_ring(uint32_t size)
{
	faults = event_faults(1);
	return CONFIG(.events = (uintptr_t)&faults, .nr_events = 1, .ring_size = size);
}

static void expect_no_room_for(size_t ring_size)
{
	struct pmu_notify_config config = with_ring(ring_size);

	CHECK_REFUSED(device_open(), CONFIGURE, &config, ENOMEM, MEMLOCK, -1);
}

TEST(rings_are_charged_to_the_user)
{
	struct monitor m;

	set_limit(RLIMIT_MEMLOCK, 3 * MEGABYTE / 2);
	/* Root has CAP_IPC_LOCK. */
	monitor_configure(device_open(), with_ring(2 * MEGABYTE));
	become_new_user();
	expect_no_room_for(2 * MEGABYTE);
	for (int i = 0; i < 5; i++) {
		m = monitor_configure(device_open(), with_ring(MEGABYTE));
		expect_no_room_for(MEGABYTE);
		in_child(expect_no_room_for, MEGABYTE);
		monitor_close(&m);
	}
}

TEST(a_mapping_that_outlives_its_monitor_is_still_charged)
{
	struct monitor m;

	set_limit(RLIMIT_MEMLOCK, 3 * MEGABYTE / 2);
	become_new_user();
	m = monitor_configure(device_open(), with_ring(MEGABYTE));
	monitor_teardown(&m);
	close(m.fd);
	usleep(100000);
	expect_no_room_for(MEGABYTE);
}

TEST(rings_that_the_machine_has_no_memory_for_are_refused)
{
	long available = read_keyed_number("/proc/meminfo", "MemAvailable:");
	struct pmu_notify_config config = with_ring(device_info().max_ring_size);

	if (test_native() || available > 2L * (config.ring_size >> 10))
		SKIP("this machine has too much memory");
	if (available > config.ring_size >> 10)
		monitor_configure(device_open(), config);
	CHECK_REFUSED(device_open(), CONFIGURE, &config, ENOMEM, MEMORY, -1);
}

TEST(tables_of_threads_are_charged_beyond_an_allowance)
{
	struct pmu_notify_config config = with_ring(0);
	long before = kernel_kilobytes();
	int fd, last = -1, monitors = 0;

	config.target = PMU_NOTIFY_TARGET_PROCESS;
	config.delivery = PMU_NOTIFY_DELIVERY_SIGNAL;
	config.signal = SIGPROF;
	set_limit(RLIMIT_MEMLOCK, MEGABYTE);
	become_new_user();
	for (; !ioctl(fd = device_open(), PMU_NOTIFY_IOC_CONFIGURE, &config); last = fd)
		CHECK_LT(++monitors, 300);
	CHECK_GE(monitors, 200);
	CHECK_REFUSED(fd, CONFIGURE, &config, ENOMEM, MEMLOCK, -1);
	CHECK_LT(kernel_kilobytes() - before, 80 << 10);
	close(last);
	monitor_configure(fd, config);
}

TEST(histograms_are_charged_beyond_the_same_allowance)
{
	static struct pmu_notify_region regions[PMU_NOTIFY_MAX_REGIONS];
	struct pmu_notify_attach attach = ATTACH(.regions = (uintptr_t)regions, .nr_regions = LENGTH(regions));
	struct pmu_notify_event e = all_faults();
	struct monitor first, second;

	for (size_t i = 0; i < LENGTH(regions); i++)
		regions[i] = with_flags(marker("later"), PMU_NOTIFY_REGION_WAIT);
	set_limit(RLIMIT_MEMLOCK, MEGABYTE);
	open_device_to_all();
	become_user(100000 + getpid(), true);
	/* Each takes 256 * 4 * 44 KiB, which is 44 of the 64 MiB. */
	first = MONITOR(EVENTS(e, e, e, e), ON_CPUS(0x1));
	second = MONITOR(EVENTS(e, e, e, e), ON_CPUS(0x1));
	CHECK_CALL(first.fd, ATTACH, &attach);
	CHECK_REFUSED(second.fd, ATTACH, &attach, ENOMEM, MEMLOCK, -1);
	monitor_close(&first);
	CHECK_CALL(second.fd, ATTACH, &attach);
}

TEST(a_user_has_only_so_many_monitors)
{
	uint32_t limit = device_info().max_monitors;
	struct pmu_notify_config config = with_ring(0);
	struct monitor m;

	set_limit(RLIMIT_NOFILE, limit + 100);
	become_new_user();
	for (uint32_t i = 0; i < limit; i++)
		m = monitor_configure(device_open(), config);
	CHECK_REFUSED(device_open(), CONFIGURE, &config, EMFILE, MONITORS, -1);
	monitor_close(&m);
	monitor_configure(device_open(), config);
}

TEST(threads_beyond_the_table_are_counted_as_missed)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, BY_SIGNAL(SIGPROF), .max_threads = 4);
	struct worker workers[6];

	catch_signal(SIGPROF, NULL);
	monitor_start(&m);
	/* Threads that have gone leave room. */
	for (int i = 0; i < 10; i++) {
		workers[0] = worker_thread();
		worker_end(&workers[0]);
	}
	CHECK_EQ(monitor_stats(&m).missed_threads, 0);
	for (size_t i = 0; i < LENGTH(workers); i++) {
		workers[i] = worker_thread();
		worker_run(&workers[i], fault_pages, 10);
	}
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).missed_threads, 3);
}

#define CROWD 1000

static pthread_barrier_t all_here;

static void *join_crowd(void *unused)
{
	pthread_barrier_wait(&all_here);
	pthread_barrier_wait(&all_here);
	touch_pages(fresh_pages(2), 2);
	CHECK_GE(caught().calls, 2);
	return unused;
}

TEST(a_thousand_threads_at_once)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, BY_SIGNAL(SIGRTMIN));
	static pthread_t threads[CROWD];
	pthread_attr_t small;

	catch_signal(SIGRTMIN, NULL);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + (64 << 10));
	pthread_barrier_init(&all_here, NULL, CROWD + 1);
	for (int i = 0; i < CROWD; i++) {
		if (i == CROWD / 2)
			monitor_start(&m);
		CHECK_EQ(pthread_create(&threads[i], &small, join_crowd, NULL), 0);
	}
	pthread_barrier_wait(&all_here);
	CHECK_EQ(monitor_stats(&m).threads, CROWD + 1);
	pthread_barrier_wait(&all_here);
	for (int i = 0; i < CROWD; i++)
		pthread_join(threads[i], NULL);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).overflows, monitor_count(&m));
	CHECK_EQ(monitor_stats(&m).missed_threads, 0);
}

/* If the CPU were stalled, the other process would never answer. */
TEST(a_user_cannot_stall_a_cpu_with_short_periods)
{
	struct pmu_notify_event events[PMU_NOTIFY_MAX_COUNTERS];
	struct pmu_notify_stats stats;
	struct worker other;

	pin_to_cpu(0);
	other = worker_process();
	for (size_t i = 0; i < LENGTH(events); i++)
		events[i] = i < 2 && have_cycles() ? event_cycles(128) : event_clock(10000);
	become_new_user();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(.events = (uintptr_t)events, .nr_events = LENGTH(events),
					   .target = target, .ring_size = 1 << 16,
					   .fields = PMU_NOTIFY_FIELD_USER_STACK);

		monitor_start(&m);
		for (int i = 0; i < 3; i++) {
			spin(100000);
			worker_run(&other, spin, 100000);
		}
		monitor_stop(&m);
		/* A slow emulator can take every one of these interrupts in the kernel. */
		stats = monitor_check_identity(&m);
		CHECK_GT(stats.overflows + stats.skipped, 0);
		monitor_close(&m);
	}
}

#define MAX_SAMPLE_RATE "/proc/sys/kernel/perf_event_max_sample_rate"

/* The kernel lowers the rate for everyone when it finds the PMU's interrupts slow. */
TEST_ALONE(the_systems_sample_rate_falls_no_further_than_with_stock_perf)
{
	struct perf_event_attr attr = stock_attr(event_cycles(50000));
	struct monitor m;
	long rate;
	int fd;

	need_icount();
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN;
	fd = stock_open(attr, 0, -1);
	stock_map(fd, MEGABYTE);
	spin(50000000);
	stock_disable(fd);
	rate = read_number(MAX_SAMPLE_RATE);

	m = MONITOR(EVENTS(event_cycles(50000)), .ring_size = MEGABYTE,
		    .fields = PMU_NOTIFY_FIELD_USER_STACK);
	monitor_start(&m);
	spin(50000000);
	monitor_stop(&m);
	CHECK_GE(monitor_check_identity(&m).overflows, 1000);
	monitor_close(&m);

	/* Without the stack: perf sent no signal, and on arm64 both together pass the limit. */
	catch_signal(SIGPROF, NULL);
	m = MONITOR(EVENTS(event_cycles(50000)), BY_SIGNAL(SIGPROF), .ring_size = MEGABYTE);
	monitor_start(&m);
	spin(50000000);
	monitor_stop(&m);
	CHECK_GE(check_all_caught(&m).delivered, 1000);
	CHECK_EQ(read_number(MAX_SAMPLE_RATE), rate);
}
