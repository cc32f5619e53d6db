// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cost of one record: a workload's cost while it is sampled, less its cost
 * alone, over the records written.
 *
 * Both sides record the IP, the counter, CLOCK_MONOTONIC, pid, tid and CPU, in
 * 48 bytes. Both would wake a reader at half a ring, which neither reaches.
 */
#include "bench.h"
#include "machine.h"
#include "stock.h"
#include "workload.h"

#define RING (1 << 20)
#define FAULTS 2000
#define PERIOD 100000
#define INSTRUCTIONS (500 * PERIOD)

struct row {
	const char *name, *note;
	struct pmu_notify_event event;
	void (*work)(void *arg);
	/* The events that one run causes, if that is the same on every machine. */
	uint64_t events;
};

static void faults(void *arg)
{
	(void)arg;
	bench_faults(FAULTS);
}

static void instructions(void *arg)
{
	(void)arg;
	spin(INSTRUCTIONS);
}

static double per_record(const struct row *row, double cost, uint64_t count, struct tally tally)
{
	uint64_t periods = count / row->event.period;

	if (row->events)
		CHECK_EQ(count, BENCH_RUNS * row->events);
	CHECK_GT(periods, 0);
	CHECK_NEAR(tally.samples, periods, row->events ? 0 : 1 + periods / 1000);
	CHECK_EQ(tally.lost + tally.others, 0);
	return cost * BENCH_RUNS / tally.samples;
}

static double ours(const struct row *row, double alone)
{
	struct monitor m = MONITOR(EVENTS(row->event), .ring_size = RING, .watermark = RING / 2);
	double cost;

	monitor_start(&m);
	cost = bench_cost(row->work, NULL) - alone;
	monitor_stop(&m);
	cost = per_record(row, cost, monitor_count(&m), monitor_drain(&m, NULL, NULL));
	monitor_check_identity(&m);
	monitor_close(&m);
	return cost;
}

static double peer(const struct row *row, double alone)
{
	struct perf_event_attr attr = stock_attr(row->event);
	struct perf_event_mmap_page *ring;
	double cost;
	int fd;

	/* The id, not the period: asking for that changes how software events overflow. */
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ID | PERF_SAMPLE_TIME | PERF_SAMPLE_TID |
			   PERF_SAMPLE_CPU;
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	attr.disabled = 1;
	fd = stock_open(attr, 0, -1);
	ring = stock_map(fd, RING);

	stock_enable(fd);
	cost = bench_cost(row->work, NULL) - alone;
	stock_disable(fd);
	cost = per_record(row, cost, stock_read(fd).count, stock_drain(ring));
	stock_close(fd, ring);
	return cost;
}

int main(void)
{
	const struct row rows[] = {
		{ "record-fault", "per page fault", event_faults(1), faults, FAULTS },
		{ "record-cycles", "per overflow", event_cycles(PERIOD), instructions, 0 },
	};

	prefault();
	for (const struct row *row = rows; row < rows + LENGTH(rows); row++) {
		double alone, theirs;

		if (!bench_wanted(row->name))
			continue;
		alone = bench_cost(row->work, NULL);
		theirs = peer(row, alone);
		bench_row(row->name, ours(row, alone), theirs, "perf ring", "%s", row->note);
	}
	return 0;
}
