// SPDX-License-Identifier: MIT OR Apache-2.0
/* Counts and their states, against known work and stock perf. */
#include <sys/resource.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

TEST(a_loop_of_instructions)
{
	struct perf_event_attr attr = stock_attr(event_instructions(0));
	int stock;

	need_icount();
	attr.disabled = 1;
	stock = stock_open(attr, 0, -1);
	stock_enable(stock);
	spin(2000000);
	stock_disable(stock);

	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_instructions(0)), .target = target);
		uint64_t count;

		monitor_start(&m);
		spin(2000000);
		count = monitor_stop(&m).values[0].count;
		CHECK_NEAR(count, 2000000, 200);
		CHECK_NEAR(count, stock_read(stock).count, 200);
		monitor_close(&m);
	}
}

TEST(only_started_time_counts_and_it_adds_up)
{
	prefault();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(0)), .target = target);

		fault_pages(1);
		monitor_start(&m);
		fault_pages(20);
		CHECK_EQ(monitor_count(&m), 20);
		fault_pages(300);
		CHECK_EQ(monitor_stop(&m).values[0].count, 320);
		fault_pages(7);
		CHECK_EQ(monitor_count(&m), 320);
		monitor_start(&m);
		fault_pages(5);
		CHECK_EQ(monitor_stop(&m).values[0].count, 325);
		monitor_close(&m);
	}
}

static void check_untimed(struct pmu_notify_value value, uint64_t count, uint32_t state)
{
	CHECK_EQ(value.count, count);
	CHECK_EQ(value.state, state);
	CHECK_EQ(value.time_enabled | value.time_running, 0);
}

TEST(without_times_the_counts_and_states_are_the_same)
{
	prefault();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(0)), .target = target,
					   .call.flags = PMU_NOTIFY_CONFIG_NO_TIMES);

		check_untimed(monitor_read(&m).values[0], 0, PMU_NOTIFY_VALUE_NEVER_RAN);
		for (uint64_t faults = 0; faults < 3; faults++) {
			monitor_start_with(&m, PMU_NOTIFY_START_RESET);
			check_untimed(monitor_read(&m).values[0], 0, 0);
			fault_pages(faults + 1);
			check_untimed(monitor_stop(&m).values[0], faults + 1, 0);
			fault_pages(7);
			monitor_start(&m);
			fault_pages(2);
			monitor_stop(&m);
			check_untimed(monitor_read(&m).values[0], faults + 3, 0);
		}
		monitor_start_with(&m, PMU_NOTIFY_START_RESET);
		check_untimed(monitor_stop(&m).values[0], 0, 0);
		monitor_reset(&m);
		check_untimed(monitor_read(&m).values[0], 0, PMU_NOTIFY_VALUE_NEVER_RAN);
		monitor_close(&m);
	}
}

TEST(a_reset_zeroes_the_counts)
{
	prefault();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(0)), .target = target);

		monitor_start(&m);
		fault_pages(20);
		monitor_reset(&m);
		fault_pages(3);
		CHECK_EQ(monitor_stop(&m).values[0].count, 3);
		monitor_start_with(&m, PMU_NOTIFY_START_RESET);
		fault_pages(4);
		CHECK_EQ(monitor_stop(&m).values[0].count, 4);
		monitor_reset(&m);
		CHECK_EQ(monitor_read(&m).values[0].count, 0);
		CHECK_EQ(monitor_read(&m).values[0].time_enabled, 0);
		monitor_close(&m);
	}
}

/* Two stock counters bracket the monitor: one runs within it, one around it. */
TEST(times_leave_out_sleep_and_stops)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_time(0)), .target = target);
		struct perf_event_attr attr = stock_attr(event_faults(0));
		struct pmu_notify_value value;
		int inner, outer;

		attr.disabled = 1;
		inner = stock_open(attr, 0, -1);
		outer = stock_open(attr, 0, -1);
		for (int i = 0; i < 3; i++) {
			stock_enable(outer);
			monitor_start(&m);
			stock_enable(inner);
			burn(2000000);
			usleep(10000);
			stock_disable(inner);
			value = monitor_stop(&m).values[0];
			stock_disable(outer);
			burn(5000000);
		}
		CHECK_EQ(value.state, 0);
		CHECK_EQ(value.time_running, value.time_enabled);
		CHECK_GE(value.time_enabled, stock_read(inner).time_enabled);
		CHECK_LE(value.time_enabled, stock_read(outer).time_enabled);
		monitor_close(&m);
	}
}

TEST(each_of_sixteen_counters_has_its_own_event_and_modes)
{
	struct pmu_notify_event kinds[] = { event_faults(0), with_kernel(event_faults(0)),
					    event_faults(0), event_tracepoint(GETPPID_TRACEPOINT, 0) };
	const uint64_t expected[] = { 30, 35, 5, 11 };
	struct pmu_notify_event events[PMU_NOTIFY_MAX_COUNTERS];

	kinds[2].exclude = PMU_NOTIFY_EXCLUDE_USER;
	for (size_t i = 0; i < LENGTH(events); i++)
		events[i] = kinds[i % 4];
	prefault();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(.events = (uintptr_t)events, .nr_events = LENGTH(events),
					   .target = target);
		struct pmu_notify_counts counts;

		monitor_start(&m);
		fault_pages(30);
		fault_in_kernel(5);
		call_getppid(11);
		counts = monitor_stop(&m);
		for (size_t i = 0; i < LENGTH(events); i++)
			CHECK_EQ(counts.values[i].count, expected[i % 4]);
		monitor_close(&m);
	}
}

TEST(raw_and_sysfs_events)
{
#ifdef __x86_64__
	const uint64_t inst_retired = 0xc0;
	const char *name = "cpu";
#else
	const uint64_t inst_retired = 0x08;
	const char *name = "armv8_pmuv3";
#endif
	struct pmu_notify_counts counts;
	struct monitor m;
	uint32_t pmu;

	need_icount();
	pmu = read_number("/sys/bus/event_source/devices/%s/type", name);
	m = MONITOR(EVENTS(event_user(PERF_TYPE_RAW, inst_retired, 0),
			   event_user(pmu, inst_retired, 0),
			   event_user(PERF_TYPE_HARDWARE,
				      (uint64_t)pmu << 32 | PERF_COUNT_HW_INSTRUCTIONS, 0)));
	monitor_start(&m);
	spin(1000000);
	counts = monitor_stop(&m);
	for (int i = 0; i < 3; i++)
		CHECK_NEAR(counts.values[i].count, 1000000, 200);
}

TEST(a_cache_event)
{
	struct monitor m;

	need_dtlb_misses();
	m = MONITOR(EVENTS(event_dtlb_misses(0)));
	miss_tlb(1);
	monitor_start(&m);
	miss_tlb(4);
	CHECK_NEAR(monitor_stop(&m).values[0].count, 4 * TLB_PAGES, TLB_PAGES);
}

TEST(a_thread_counts_beyond_32_bits)
{
	const uint64_t instructions = (1ULL << 32) + 1000000;
	struct monitor m;

	need_icount();
	m = MONITOR(EVENTS(event_instructions(0)));
	monitor_start(&m);
	spin(instructions);
	CHECK_NEAR(monitor_stop(&m).values[0].count, instructions, 200);
}

TEST(a_cpu_counts_beyond_32_bits)
{
	struct monitor m = MONITOR(EVENTS(with_kernel(event_clock(0))), ON_CPUS(1));
	int outer = stock_open(stock_attr(with_kernel(event_clock(0))), -1, 0);
	uint64_t count;

	monitor_start(&m);
	usleep(4400000);
	count = monitor_stop(&m).values[0].count;
	CHECK_GT(count, 1ULL << 32);
	CHECK_LE(count, stock_read(outer).count);
}

TEST(another_thread_is_counted_alone)
{
	struct worker w = worker_thread();
	struct monitor m = MONITOR(EVENTS(event_faults(0)), .pid = w.tid);

	prefault();
	monitor_start(&m);
	fault_pages(9);
	worker_run(&w, fault_pages, 40);
	CHECK_EQ(monitor_count(&m), 40);
	monitor_stop(&m);
	worker_run(&w, fault_pages, 3);
	CHECK_EQ(monitor_count(&m), 40);
}

static struct monitor shared;

static void job_stop(size_t expected)
{
	CHECK_EQ(monitor_stop(&shared).values[0].count, expected);
}

static void job_start(size_t flags)
{
	monitor_start_with(&shared, flags);
}

TEST(the_target_and_another_thread_take_turns_to_start_and_stop)
{
	struct worker w = worker_thread();

	shared = MONITOR(EVENTS(event_faults(0)));
	prefault();
	monitor_start(&shared);
	fault_pages(1);
	worker_run(&w, job_stop, 1);
	fault_pages(100);
	worker_run(&w, job_start, 0);
	fault_pages(2);
	job_stop(3);
	fault_pages(100);
	worker_run(&w, job_start, 0);
	fault_pages(4);
	worker_run(&w, job_stop, 7);
	fault_pages(100);
	monitor_start(&shared);
	fault_pages(8);
	job_stop(15);
}

TEST_SMP(reading_ones_own_counters_neither_sleeps_nor_interrupts)
{
	struct monitor m = MONITOR(EVENTS(event_time(0), event_faults(0)));
	int ipis = stock_open(stock_attr(event_tracepoint("ipi/ipi_send_cpu", 0)), 0, -1);
	struct rusage before, after;

	prefault();
	monitor_start(&m);
	getrusage(RUSAGE_THREAD, &before);
	for (int i = 0; i < 2000; i++)
		monitor_read(&m);
	getrusage(RUSAGE_THREAD, &after);
	CHECK_EQ(after.ru_nvcsw, before.ru_nvcsw);
	/* A tick that lands in this thread may send some. */
	CHECK_LT(stock_read(ipis).count, 1000);
}

TEST(a_counter_that_never_ran_says_so)
{
	struct worker w = worker_thread();
	struct monitor m = MONITOR(EVENTS(event_time(0)), .pid = w.tid);

	CHECK_EQ(monitor_read(&m).values[0].state, PMU_NOTIFY_VALUE_NEVER_RAN);
	monitor_start(&m);
	worker_run(&w, spin, 100000);
	CHECK_GT(monitor_count(&m), 0);
}

/* Takes pinned stock counters of cycles until one does not fit. Returns how many did. */
static int take_every_counter(int *fds, int pid, int cpu)
{
	struct perf_event_attr attr = stock_attr(with_kernel(event_cycles(0)));
	uint64_t value[3];

	attr.pinned = 1;
	for (int i = 0; i < PMU_NOTIFY_MAX_COUNTERS; i++) {
		fds[i] = stock_open(attr, pid, cpu);
		if (!read(fds[i], value, sizeof(value))) {
			close(fds[i]);
			return i;
		}
	}
	SKIP("this PMU has room for every counter of a monitor");
}

static void close_all(const int *fds, int count)
{
	while (count--)
		close(fds[count]);
}

TEST(the_counter_that_does_not_fit_is_named)
{
	struct pmu_notify_event events[PMU_NOTIFY_MAX_COUNTERS];
	int fds[PMU_NOTIFY_MAX_COUNTERS], room;

	need_cycles();
	room = take_every_counter(fds, 0, -1);
	close_all(fds, room);
	for (size_t i = 0; i < LENGTH(events); i++)
		events[i] = event_cycles(0);

	FOR_THREAD_AND_PROCESS(target) {
		struct pmu_notify_config config = CONFIG(.events = (uintptr_t)events,
							 .nr_events = room + 1, .target = target);
		struct pmu_notify_counts counts;
		int fd = device_open();
		struct monitor m;

		CHECK_REFUSED(fd, CONFIGURE, &config, EBUSY, NO_FREE_COUNTER, room);
		config.nr_events = room;
		m = monitor_configure(fd, config);
		monitor_start(&m);
		spin(100000);
		counts = monitor_stop(&m);
		for (int i = 0; i < room; i++)
			CHECK(counts.values[i].count && !counts.values[i].state);
		monitor_close(&m);
	}
}

TEST(a_start_without_a_free_counter_is_refused)
{
	int fds[PMU_NOTIFY_MAX_COUNTERS], taken;

	need_cycles();
	pin_to_cpu(0);
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(0), event_cycles(0)), .target = target);

		taken = take_every_counter(fds, -1, 0);
		CHECK_REFUSED(m.fd, START, &CALL(), EBUSY, NO_FREE_COUNTER, 1);
		close_all(fds, taken);
		monitor_start(&m);
		spin(100000);
		CHECK_EQ(monitor_stop(&m).values[1].state, 0);
		monitor_close(&m);
	}
}

TEST(a_counter_that_is_taken_away_says_so_until_a_reset)
{
	int fds[PMU_NOTIFY_MAX_COUNTERS], taken;

	need_cycles();
	pin_to_cpu(0);
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_cycles(0), event_faults(0)), .target = target);
		struct pmu_notify_counts counts;

		monitor_start(&m);
		spin(100000);
		/* A CPU's pinned events come before a task's. */
		taken = take_every_counter(fds, -1, 0);
		usleep(1000);
		close_all(fds, taken);
		counts = monitor_stop(&m);
		CHECK_EQ(counts.values[0].state, PMU_NOTIFY_VALUE_EVICTED);
		CHECK_EQ(counts.values[1].state, 0);
		monitor_start(&m);
		CHECK_EQ(monitor_stop(&m).values[0].state, PMU_NOTIFY_VALUE_EVICTED);

		monitor_start_with(&m, PMU_NOTIFY_START_RESET);
		spin(100000);
		CHECK_GT(monitor_count(&m), 0);
		monitor_close(&m);
	}
}
