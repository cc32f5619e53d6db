// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The time spent throttled. With icount an instruction is a cycle and a nanosecond, so the cycles
 * that a loop's count falls short by are the time for which its counter was paused.
 */
#include <unistd.h>

#include "machine.h"
#include "soak.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define PERIOD 5000
#define WORK 24000000

static struct monitor throttled_monitor(uint32_t target)
{
	struct monitor m = MONITOR(EVENTS(event_faults(0), event_cycles(PERIOD)), .target = target,
				   .delivery = PMU_NOTIFY_DELIVERY_NONE);

	monitor_start(&m);
	return m;
}

static void check_time(struct monitor m, uint64_t work)
{
	struct pmu_notify_value value = monitor_stop(&m).values[1];
	struct pmu_notify_stats stats = monitor_check_identity(&m);

	CHECK_LT(value.count, work / 2);
	CHECK_NEAR(stats.throttled_time, work - value.count, work / 50);
	CHECK_NEAR(stats.running_time, value.time_running, work / 50);
	CHECK_LE(stats.throttled_time, stats.running_time);
	CHECK_EQ(monitor_counter_stats(&m, 0).running_time, 0);
	monitor_close(&m);
}

static void begin(void)
{
	need_icount();
	throttle_early();
}

TEST(a_busy_loop_is_told_how_long_it_was_throttled)
{
	const uint32_t targets[] = { PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_PROCESS,
				     PMU_NOTIFY_TARGET_ALL_CPUS };

	begin();
	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct monitor m = throttled_monitor(targets[i]);

		spin(WORK / 2);
		/* The pause that is under way counts too. */
		CHECK_NEAR(monitor_stats(&m).throttled_time, WORK / 2, WORK / 50);
		spin(WORK / 2);
		check_time(m, WORK);
	}
}

static void work_and_sleep(size_t instructions)
{
	for (int i = 0; i < 12; i++) {
		spin(instructions / 12);
		usleep(20000);
	}
}

TEST(a_task_that_sleeps_is_not_throttled_meanwhile)
{
	begin();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = throttled_monitor(target);

		work_and_sleep(WORK);
		check_time(m, WORK);
	}
}

/* Each is still throttled when it exits, or when the monitor stops. */
TEST(the_pauses_of_inherited_events_are_summed)
{
	struct worker threads[4];
	struct monitor m;

	begin();
	m = throttled_monitor(PMU_NOTIFY_TARGET_PROCESS);
	for (size_t i = 0; i < LENGTH(threads); i++)
		threads[i] = worker_thread();
	for (size_t i = 0; i < LENGTH(threads); i++)
		worker_begin(&threads[i], work_and_sleep, WORK);
	for (size_t i = 0; i < LENGTH(threads); i++) {
		worker_wait(&threads[i]);
		if (i % 2)
			worker_end(&threads[i]);
	}
	check_time(m, LENGTH(threads) * WORK);
}

TEST(a_new_period_ends_the_throttling_and_keeps_its_time)
{
	begin();
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = throttled_monitor(target);

		spin(WORK);
		monitor_set_period(&m, 1, 100 * (uint64_t)WORK);
		spin(WORK);
		monitor_stop(&m);
		CHECK_NEAR(monitor_stats(&m).throttled_time, WORK, WORK / 50);
		monitor_close(&m);
	}
}

/* From each THROTTLE record of a ring that has not wrapped, to the UNTHROTTLE that follows. */
static uint64_t stock_throttled_time(const struct perf_event_mmap_page *ring, uint64_t end)
{
	const char *data = (const char *)ring + ring->data_offset;
	const struct perf_event_header *record;
	uint64_t total = 0, since = 0;

	for (uint64_t at = 0; at < ring->data_head; at += record->size) {
		record = (const void *)(data + at);
		if (record->type == PERF_RECORD_THROTTLE) {
			since = *(const uint64_t *)(record + 1);
		} else if (record->type == PERF_RECORD_UNTHROTTLE) {
			total += *(const uint64_t *)(record + 1) - since;
			since = 0;
		}
	}
	return total + (since ? end - since : 0);
}

TEST(a_clock_is_throttled_for_as_long_as_stock_perfs)
{
	struct pmu_notify_event clock = with_kernel(event_clock(50000));
	struct perf_event_attr attr = stock_attr(clock);
	struct perf_event_mmap_page *ring;
	struct monitor m;
	uint64_t stock;
	int fd;

	begin();
	attr.disabled = attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	fd = stock_open(attr, 0, -1);
	ring = stock_map(fd, 1 << 16);
	m = MONITOR(EVENTS(clock));
	stock_enable(fd);
	monitor_start(&m);
	spin(WORK);
	monitor_stop(&m);
	stock_disable(fd);
	stock = stock_throttled_time(ring, clock_ns(CLOCK_MONOTONIC));
	CHECK_GT(stock, WORK / 2);
	CHECK_NEAR(monitor_stats(&m).throttled_time, stock, WORK / 50);
}

/* Its pauses are many ticks long. The samples' own times show them, from outside. */
TEST(the_limiter_of_a_driver_that_does_not_throttle_is_timed)
{
	uint64_t gaps = 0, since = 0;
	struct pmu_notify_stats stats;
	struct samples samples;
	struct monitor m;

#ifndef __riscv
	SKIP("only riscv's driver needs the limiter");
#endif
	need_dtlb_misses();
	throttle_early();
	miss_tlb(1);
	m = MONITOR(EVENTS(event_dtlb_misses(100)), .ring_size = 1 << 20);
	monitor_start(&m);
	while (monitor_stats(&m).throttled < 5)
		miss_tlb(20);
	monitor_stop(&m);
	stats = monitor_check_identity(&m);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples) {
		gaps += since ? s->head.time - since : 0;
		since = s->head.record.flags & PMU_NOTIFY_SAMPLE_THROTTLED ? s->head.time : 0;
	}
	CHECK_GT(gaps, 0);
	CHECK_GE(stats.throttled_time, gaps / 2);
	CHECK_LE(stats.throttled_time, stats.running_time);
}
