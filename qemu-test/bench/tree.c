// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * What it adds to each call inside a stat() to follow them all: in a tree of instructions, or with
 * function_graph, which writes its ring and leaves the summing to a reader that is not run.
 * Also how long it takes to attach many functions.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include "bench.h"
#include "machine.h"
#include "regions.h"

#define FUNCTION SYSCALL_PREFIX "newfstatat"
#define PASSES 200
#define TRACING "/sys/kernel/tracing/"

static void work(void *unused)
{
	struct stat status;

	(void)unused;
	for (int i = 0; i < PASSES; i++)
		CHECK_EQ(fstatat(AT_FDCWD, "/proc/sys/kernel/hostname", &status, 0), 0);
}

/* Also gives the calls in one run. */
static double ours(double *calls)
{
	static struct pmu_notify_node nodes[PMU_NOTIFY_MAX_NODES];
	struct pmu_notify_result result = ARGUMENT(result, .call.flags = PMU_NOTIFY_LIST_NODES,
						   .items = (uintptr_t)nodes, .item_size = sizeof(nodes[0]),
						   .max_items = LENGTH(nodes));
	struct monitor m = regions_start(with_kernel(event_instructions(0)),
					 ATTACH(REGIONS(function(FUNCTION)), .call.flags = PMU_NOTIFY_ATTACH_TREE));
	double cost = bench_cost(work, NULL);

	CHECK_CALL(m.fd, RESULT, &result);
	CHECK_GE(result.passes, BENCH_RUNS * PASSES);
	CHECK_LE(result.nr_items, LENGTH(nodes));
	*calls = 0;
	/* Those that every pass makes, and so not an interrupt's. */
	for (uint32_t i = 0; i < result.nr_items; i++)
		*calls += nodes[i].calls % result.passes ? 0 : nodes[i].calls / result.passes * PASSES;
	monitor_close(&m);
	return cost;
}

static double function_graph(double calls)
{
	char stats[64];
	double cost;

	snprintf(stats, sizeof(stats), TRACING "per_cpu/cpu%d/stats", sched_getcpu());
	write_text(FUNCTION, TRACING "set_graph_function");
	write_text("function_graph", TRACING "current_tracer");
	cost = bench_cost(work, NULL);
	CHECK_GE(read_keyed_number(stats, "entries:") + read_keyed_number(stats, "overrun:"),
		 2 * BENCH_RUNS * calls);
	write_text("nop", TRACING "current_tracer");
	CHECK_EQ(fclose(fopen(TRACING "set_graph_function", "we")), 0);
	return cost;
}

static double attach_many(void)
{
	struct monitor m = MONITOR(EVENTS(with_kernel(event_instructions(0))), ON_ALL_CPUS);
	struct pmu_notify_attach attach = many_functions(2000, FUNCTION);
	uint64_t start = clock_ns(CLOCK_MONOTONIC), nanoseconds;

	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	nanoseconds = clock_ns(CLOCK_MONOTONIC) - start;
	work(NULL);
	CHECK_GE(region_result(&m, 0, 0).total.passes, PASSES);
	monitor_close(&m);
	return nanoseconds;
}

int main(void)
{
	if (!(device_info().features & PMU_NOTIFY_FEATURE_FPROBES))
		return 0;
	if (bench_wanted("tree")) {
		double alone = bench_cost(work, NULL), calls, cost = ours(&calls);

		bench_row("tree", (cost - alone) / calls, (function_graph(calls) - alone) / calls,
			  "function_graph", "for each of %.0f calls in a pass", calls / PASSES);
	}
	if (bench_wanted("functions-2000-setup"))
		bench_row("functions-2000-setup", attach_many(), 2e9, "two seconds",
			  "nanoseconds to attach and start, sleep included");
	return 0;
}
