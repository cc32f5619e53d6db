// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cost of a begin and an end, with one counter and the histogram, and how
 * it grows with a monitor's other regions. The loops are in the kernel.
 */
#include <unistd.h>

#include "bench.h"
#include "machine.h"
#include "regions.h"

#define PASSES bench_repeats(2000)
#define PEER "two perf_event_read_value calls"
#define MANY 100

struct loop {
	enum subject_call call;
	long passes;
};

static void run(void *arg)
{
	struct loop *loop = arg;
	long rises = subject(loop->call, loop->passes);

	CHECK_EQ(rises, loop->call == SUBJECT_REPEAT_READINGS ? loop->passes : 0);
}

/* The difference from an idle call leaves out what is done once. */
static double with_loop(enum subject_call call)
{
	double busy = bench_cost(run, &(struct loop){ call, PASSES });

	return (busy - bench_cost(run, &(struct loop){ call, 0 })) / PASSES;
}

static double per_pass(enum subject_call call)
{
	return with_loop(call) - with_loop(SUBJECT_REPEAT_NOTHING);
}

struct figures {
	double pass, setup, memory;
};

/* All but the last region are of a marker that nothing passes. */
static struct figures listen_to(uint32_t count)
{
	struct monitor m = MONITOR(EVENTS(with_kernel(event_instructions(0))), ON_ALL_CPUS);
	struct pmu_notify_region regions[MANY];
	struct figures figures;
	uint64_t start;
	long memory;

	for (uint32_t i = 0; i < count; i++)
		regions[i] = marker(i + 1 < count ? "subject:inner" : "subject:exact");
	/* Let what the last monitor held be freed. */
	sleep(1);
	memory = kernel_kilobytes();
	start = bench_now();
	CHECK_CALL(m.fd, ATTACH, &ATTACH(.regions = (uintptr_t)regions, .nr_regions = count));
	figures.setup = (double)(bench_now() - start) / count;
	figures.memory = 1024.0 * (kernel_kilobytes() - memory) / count;

	monitor_start(&m);
	figures.pass = per_pass(SUBJECT_REPEAT_MARKERS);
	CHECK_EQ(region_result(&m, count - 1, 0).total.passes, BENCH_RUNS * PASSES);
	CHECK_EQ(region_result(&m, count - 1, 0).missed, 0);
	monitor_close(&m);
	return figures;
}

int main(void)
{
	bool on = bench_wanted("marker"), off = bench_wanted("marker-off");
	bool growth = bench_wanted("growth-regions");
	struct figures one, many;
	double theirs;

	if (!on && !off && !growth)
		return 0;
	bench_now();
	subject_load();
	theirs = per_pass(SUBJECT_REPEAT_READINGS);
	one = listen_to(1);
	if (on)
		bench_row("marker", one.pass, theirs, PEER, "begin and end, with the histogram");
	if (off)
		bench_row("marker-off", per_pass(SUBJECT_REPEAT_MARKERS), theirs, PEER,
			  "begin and end, with nobody listening");
	if (growth) {
		many = listen_to(MANY);
		bench_row("growth-regions-100-event", many.pass, one.pass, "ours with 1", "per pass");
		bench_row("growth-regions-100-setup", many.setup, one.setup, "ours with 1", "per region");
		bench_row("growth-regions-100-memory", many.memory, one.memory, "ours with 1",
			  "bytes per region");
	}
	return 0;
}
