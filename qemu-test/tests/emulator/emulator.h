/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The tests of qemu-test/emulator/ use stock perf alone, so that it is never tuned to agree with us. */
#ifndef EMULATOR_H
#define EMULATOR_H

#include <sys/syscall.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "workload.h"

static inline void need_emulated_pmu(void)
{
	if (!test_emulated_x86_pmu())
		SKIP("it needs the emulated x86 PMU");
	need_icount();
	prefault();
}

static inline struct pmu_notify_event event_cache_misses(uint64_t period)
{
	return event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, period);
}

static inline int open_own(struct pmu_notify_event event)
{
	return stock_open(stock_attr(event), 0, -1);
}

/* Returns -1 if the group has no room for the event. */
static inline int join_group(int leader, struct pmu_notify_event event)
{
	struct perf_event_attr attr = stock_attr(event);

	return syscall(SYS_perf_event_open, &attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

static __attribute__((noipa, unused)) uint64_t count_of(int fd, void (*work)(uint64_t), uint64_t size)
{
	uint64_t before = stock_read(fd).count;

	work(size);
	return stock_read(fd).count - before;
}

/* What so much more work adds to the count, which leaves out the cost of reading. */
static inline uint64_t extra_count(int fd, void (*work)(uint64_t), uint64_t size)
{
	uint64_t least;

	count_of(fd, work, 2);
	least = count_of(fd, work, 2);
	return count_of(fd, work, 2 + size) - least;
}

#endif
