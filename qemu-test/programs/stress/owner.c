// SPDX-License-Identifier: MIT OR Apache-2.0
/* What every owner of a monitor does. */
#include <fcntl.h>
#include <unistd.h>

#include "stress.h"

bool unless_busy(int fd, unsigned long request, void *argument)
{
	uint32_t reason = attempt(fd, request, argument);

	if (reason && reason != PMU_NOTIFY_REASON_NO_FREE_COUNTER)
		FAIL("ioctl %lu was refused with reason %u", _IOC_NR(request), reason);
	return !reason;
}

void disturb(const struct monitor *m, const struct recipe *recipe)
{
	struct pmu_notify_counts counts = ARGUMENT(counts);
	uint64_t period = recipe->events[0].period;

	switch (below(5)) {
	case 0:
		monitor_reset(m);
		break;
	case 1:
		if (period)
			monitor_set_period(m, 0, period * (1 + below(3)));
		break;
	case 2:
		if (period)
			monitor_set_budget(m, PICK(0, 0, 1, 50));
		break;
	default:
		ATTEMPT(m->fd, STOP, &counts);
		monitor_check_identity(m);
		totals->identities++;
		/* The target may have gone, and the PMU may be full. */
		ATTEMPT(m->fd, START, &CALL(.flags = PICK(0, PMU_NOTIFY_START_RESET)));
	}
	counts = monitor_read(m);
	audit_counts(&counts, m->config.nr_events);
}

int open_nonblocking(void)
{
	int fd = device_open();

	CHECK_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
	return fd;
}

static void check_sample(const struct pmu_notify_record *record, void *monitor)
{
	const struct monitor *m = monitor;

	if (record->type != PMU_NOTIFY_RECORD_SAMPLE)
		return;
	CHECK_LT(record->index, m->config.nr_events);
	CHECK_EQ(sample_parse(record).head.fields, m->config.fields);
}

bool listen_once(const struct monitor *m, struct heard *heard)
{
	uint64_t buffer[1024];
	ssize_t size = read(m->fd, buffer, sizeof(buffer));

	if (size < 0 && errno != EAGAIN)
		CHECK(errno == EINVAL && !m->config.ring_size);
	if (size <= 0)
		return false;
	if (m->config.ring_size) {
		struct tally tally = records_walk(buffer, size, check_sample, (void *)m);

		heard->overflows += tally.samples;
		heard->region_records += tally.others;
		heard->lost += tally.lost;
	} else {
		CHECK_EQ(size, m->config.nr_events * sizeof(buffer[0]));
		for (uint32_t i = 0; i < m->config.nr_events; i++)
			heard->overflows += buffer[i];
	}
	return true;
}

struct pmu_notify_stats settle_accounts(const struct monitor *m, struct heard *heard)
{
	bool running = monitor_stats(m).state & PMU_NOTIFY_STATE_RUNNING;
	struct pmu_notify_counts counts;
	struct pmu_notify_stats stats;

	counts = running ? monitor_stop(m) : monitor_read(m);
	audit_counts(&counts, m->config.nr_events);
	stats = monitor_check_identity(m);
	while (listen_once(m, heard))
		continue;

	if (m->config.ring_size)
		CHECK_EQ(heard->overflows, stats.recorded);
	else if (m->config.delivery != PMU_NOTIFY_DELIVERY_SIGNAL)
		CHECK_EQ(heard->overflows, stats.delivered);
	/* A ring that was full at an earlier stop has had no room for another LOST record. */
	if (!heard->region_records)
		CHECK_LE(heard->lost, stats.dropped);
	totals->identities++;
	totals->overflows += stats.overflows;
	return stats;
}
