// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cost of counting one's own instructions. Each operation goes with a short
 * loop, whose own cost is subtracted and which both sides must have counted.
 * Both get the count, the time enabled and the time running.
 */
#include <unistd.h>

#include "bench.h"
#include "stock.h"
#include "workload.h"

#define OPERATIONS 2000
#define LOOP 1000

struct side {
	void (*operation)(struct side *side);
	int fd;
	struct pmu_notify_call start;
	struct pmu_notify_counts counts;
};

static void loop_alone(struct side *side)
{
	(void)side;
	spin(LOOP);
}

static void our_read(struct side *side)
{
	spin(LOOP);
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_READ, &side->counts));
}

static void our_interval(struct side *side)
{
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_START, &side->start));
	spin(LOOP);
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_STOP, &side->counts));
}

static void peer_read(struct side *side)
{
	spin(LOOP);
	CHECK(read(side->fd, side->counts.values, 24) == 24);
}

static void peer_interval(struct side *side)
{
	CHECK(!ioctl(side->fd, PERF_EVENT_IOC_ENABLE, 0));
	spin(LOOP);
	CHECK(!ioctl(side->fd, PERF_EVENT_IOC_DISABLE, 0));
	CHECK(read(side->fd, side->counts.values, 24) == 24);
}

static void repeat(void *arg)
{
	struct side *side = arg;

	for (int i = 0; i < OPERATIONS; i++)
		side->operation(side);
}

static double measure(int fd, void (*operation)(struct side *side))
{
	struct side side = { operation, fd, CALL(), ARGUMENT(counts) };
	const struct pmu_notify_value *last = side.counts.values;
	double cost = bench_cost(repeat, &side);

	CHECK_NEAR((double)last->count / (BENCH_RUNS * OPERATIONS), LOOP + 100, 100);
	CHECK_GT(last->time_running, 0);
	CHECK_EQ(last->time_running, last->time_enabled);
	side.operation = loop_alone;
	return (cost - bench_cost(repeat, &side)) / OPERATIONS;
}

static double ours(void (*operation)(struct side *side), bool running)
{
	struct monitor m = MONITOR(EVENTS(event_instructions(0)));
	double cost;

	if (running)
		monitor_start(&m);
	cost = measure(m.fd, operation);
	monitor_close(&m);
	return cost;
}

static double peer(void (*operation)(struct side *side), bool running)
{
	struct perf_event_attr attr = stock_attr(event_instructions(0));
	double cost;
	int fd;

	attr.disabled = !running;
	fd = stock_open(attr, 0, -1);
	cost = measure(fd, operation);
	close(fd);
	return cost;
}

int main(void)
{
	double theirs;

	if (bench_wanted("read")) {
		theirs = peer(peer_read, true);
		bench_row("read", ours(our_read, true), theirs, "perf read()", 0.50,
			  "one counter, with its times");
	}
	if (bench_wanted("interval")) {
		theirs = peer(peer_interval, false);
		bench_row("interval", ours(our_interval, false), theirs,
			  "perf enable, disable, read()", 0.30, "start, stop and the count");
	}
	return 0;
}
