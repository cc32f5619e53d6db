// SPDX-License-Identifier: MIT OR Apache-2.0
/* The ioctls of a monitor. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "monitor.h"
#include "workload.h"

const char *device_path = PMU_NOTIFY_DEVICE;

void check_call(const char *file, int line, int fd, unsigned long request, void *argument,
		int error, uint32_t reason, int index)
{
	const struct pmu_notify_call *call = argument;
	int got = ioctl(fd, request, argument) ? errno : 0;

	if (got == error && (!error || (call->reason == reason && call->index == index)))
		return;
	test_fail(file, line, "ioctl %lu gave errno %d, reason %u, index %d; not %d, %u, %d",
		  _IOC_NR(request), got, call->reason, call->index, error, reason, index);
}

int device_open(void)
{
	int fd = open(device_path, O_RDWR | O_CLOEXEC);

	CHECK_GE(fd, 0);
	return fd;
}

struct pmu_notify_info device_info(void)
{
	struct pmu_notify_info info = ARGUMENT(info);
	int fd = device_open();

	CHECK_CALL(fd, INFO, &info);
	close(fd);
	return info;
}

void monitor_map(struct monitor *m)
{
	if (!m->config.ring_size)
		return;
	m->tails = mmap(NULL, m->config.tails_size, PROT_READ | PROT_WRITE, MAP_SHARED, m->fd,
			PMU_NOTIFY_MMAP_TAILS);
	CHECK(m->tails != MAP_FAILED);
	m->rings = mmap(NULL, m->config.nr_rings * m->config.ring_stride, PROT_READ, MAP_SHARED,
			m->fd, PMU_NOTIFY_MMAP_RINGS);
	CHECK(m->rings != MAP_FAILED);
}

void need_breakpoints(void)
{
	if (!(device_info().features & PMU_NOTIFY_FEATURE_BREAKPOINTS))
		SKIP("breakpoints are refused on this architecture");
}

struct monitor monitor_configure(int fd, struct pmu_notify_config config)
{
	struct monitor m = { .fd = fd, .config = config };

	CHECK_CALL(fd, CONFIGURE, &m.config);
	monitor_map(&m);
	return m;
}

void monitor_close(struct monitor *m)
{
	if (m->rings) {
		CHECK_EQ(munmap(m->rings, m->config.nr_rings * m->config.ring_stride), 0);
		CHECK_EQ(munmap(m->tails, m->config.tails_size), 0);
	}
	CHECK_EQ(close(m->fd), 0);
	*m = (struct monitor){ .fd = -1 };
}

void monitor_start(const struct monitor *m)
{
	monitor_start_with(m, 0);
}

void monitor_start_with(const struct monitor *m, uint32_t flags)
{
	CHECK_CALL(m->fd, START, &CALL(.flags = flags));
}

struct pmu_notify_counts monitor_stop(const struct monitor *m)
{
	struct pmu_notify_counts counts;

	/* Zeroing the values too would add to what is being counted. */
	counts.call = (struct pmu_notify_call){ .size = sizeof(counts) };
	CHECK_CALL(m->fd, STOP, &counts);
	return counts;
}

struct pmu_notify_counts monitor_read(const struct monitor *m)
{
	struct pmu_notify_counts counts = ARGUMENT(counts);

	CHECK_CALL(m->fd, READ, &counts);
	return counts;
}

void monitor_reset(const struct monitor *m)
{
	CHECK_CALL(m->fd, RESET, &CALL());
}

void monitor_set_period(const struct monitor *m, uint32_t counter, uint64_t period)
{
	CHECK_CALL(m->fd, SET_PERIOD, &ARGUMENT(period, .counter = counter, .period = period));
}

void monitor_set_budget(const struct monitor *m, uint64_t overflows)
{
	CHECK_CALL(m->fd, SET_BUDGET, &ARGUMENT(budget, .overflows = overflows));
}

void monitor_leave(const struct monitor *m)
{
	CHECK_CALL(m->fd, LEAVE, &CALL());
}

void monitor_teardown(const struct monitor *m)
{
	CHECK_CALL(m->fd, TEARDOWN, &CALL());
}

struct pmu_notify_stats monitor_counter_stats(const struct monitor *m, uint32_t counter)
{
	struct pmu_notify_stats stats = ARGUMENT(stats, .counter = counter);

	CHECK_CALL(m->fd, STATS, &stats);
	return stats;
}

struct pmu_notify_stats monitor_stats(const struct monitor *m)
{
	return monitor_counter_stats(m, PMU_NOTIFY_ALL_COUNTERS);
}

uint64_t monitor_count(const struct monitor *m)
{
	struct pmu_notify_value value = monitor_read(m).values[0];

	CHECK_EQ(value.state & ~PMU_NOTIFY_VALUE_THROTTLED, 0);
	return value.count;
}

void monitor_spin_until(const struct monitor *m, uint64_t count)
{
	while (monitor_read(m).values[0].count < count)
		spin(100000);
}

int monitor_poll(const struct monitor *m, int timeout)
{
	struct pollfd waiter = { .fd = m->fd, .events = POLLIN };

	CHECK_GE(TEMP_FAILURE_RETRY(poll(&waiter, 1, timeout)), 0);
	return waiter.revents;
}

static struct pmu_notify_stats check_counter(const struct monitor *m, uint32_t counter)
{
	struct pmu_notify_stats s = monitor_counter_stats(m, counter);

	CHECK_EQ(s.state & PMU_NOTIFY_STATE_RUNNING, 0);
	CHECK_EQ(s.pending, 0);
	/* A figure that had wrapped below zero would still add up. */
	CHECK_LE(s.delivered, s.overflows);
	CHECK_LE(s.merged, s.overflows);
	CHECK_LE(s.lost, s.overflows);
	CHECK_LE(s.dropped, s.overflows);
	CHECK_LE(s.skipped, INT64_MAX);
	CHECK_EQ(s.delivered + s.merged + s.lost, s.overflows);
	CHECK_EQ(s.recorded + s.dropped, m->config.ring_size ? s.overflows : 0);
	return s;
}

struct pmu_notify_stats monitor_check_identity(const struct monitor *m)
{
	struct pmu_notify_stats total = check_counter(m, PMU_NOTIFY_ALL_COUNTERS);
	uint64_t overflows = 0;

	for (uint32_t i = 0; i < m->config.nr_events; i++)
		overflows += check_counter(m, i).overflows;
	CHECK_EQ(overflows, total.overflows);
	return total;
}
