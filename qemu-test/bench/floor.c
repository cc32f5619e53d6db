// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * What a module that does nothing else spends on the work of some other rows. Each workload is
 * that row's. No floor has times in a read, a histogram, a reader or a library.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "../modules/floor/floor.h"
#include "bench.h"
#include "regions.h"
#include "stock.h"
#include "workload.h"

#define OPERATIONS 2000
#define PERIOD 100000
#define PERIODS 500

static int device;
static volatile uint64_t signals;

static void on_signal(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info, (void)context;
	signals++;
}

static void faults(void *unused)
{
	(void)unused;
	bench_faults(OPERATIONS);
}

static void periods(void *unused)
{
	(void)unused;
	spin(PERIODS * PERIOD);
}

static void reads(void *unused)
{
	uint64_t count = 0;

	(void)unused;
	for (int i = 0; i < OPERATIONS; i++)
		CHECK(!ioctl(device, FLOOR_READ, &count));
	CHECK_GT(count, OPERATIONS);
}

static void passes(void *unused)
{
	(void)unused;
	CHECK(!ioctl(device, FLOOR_PASSES, OPERATIONS));
}

static void calls(void *unused)
{
	(void)unused;
	call_getppid(OPERATIONS);
}

int main(void)
{
	const struct pmu_notify_event counter = with_kernel(event_instructions(0));
	const struct row {
		const char *name;
		enum floor_call callback;
		struct pmu_notify_event event;
		void (*work)(void *unused);
	} rows[] = {
		{ "floor-record-fault", FLOOR_RECORD, event_faults(1), faults },
		{ "floor-record-cycles", FLOOR_RECORD, event_cycles(PERIOD), periods },
		{ "floor-handler-batched", FLOOR_RECORD_UNTIMED, event_faults(1), faults },
		{ "floor-handler", FLOOR_SIGNAL, event_faults(1), faults },
		{ "floor-handler-cycles", FLOOR_SIGNAL, event_cycles(PERIOD), periods },
		{ "floor-read-timed", FLOOR_RECORD, counter, reads },
		{ "floor-marker", FLOOR_RECORD, counter, passes },
		{ "floor-function", FLOOR_RECORD, counter, calls },
	};
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };

	CHECK_EQ(sigaction(FLOOR_SIGNAL_NUMBER, &action, NULL), 0);
	raise(FLOOR_SIGNAL_NUMBER);
	module_load("floor", "");
	bench_now();
	prefault();
	for (const struct row *row = rows; row < rows + LENGTH(rows); row++) {
		struct perf_event_attr attr = stock_attr(row->event);
		double alone, cost, done;

		if (!bench_wanted(row->name))
			continue;
		device = open("/dev/floor", O_RDONLY | O_CLOEXEC);
		alone = row->work == reads ? 0 : bench_cost(row->work, NULL);
		signals = 0;
		CHECK(!ioctl(device, row->callback, &attr));
		if (row->work == calls && ioctl(device, FLOOR_PROBE, 0)) {
			bench_row(row->name, NAN, NAN, "-", "this kernel has no such fprobe");
		} else {
			cost = bench_cost(row->work, NULL) - alone;
			done = row->work == reads ? BENCH_RUNS * OPERATIONS : ioctl(device, FLOOR_DONE, 0);
			CHECK_NEAR(done / BENCH_RUNS, row->work == periods ? PERIODS : OPERATIONS, 20);
			CHECK_NEAR(signals, row->callback == FLOOR_SIGNAL ? done : 0, 1);
			bench_row(row->name, cost * BENCH_RUNS / done, NAN, "-", "a module that does nothing else");
		}
		close(device);
	}
	return 0;
}
