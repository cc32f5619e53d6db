// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lbpf
/*
 * What it adds to a system call to count its instructions from entry to return.
 * Each peer is tried by every kind of probe that it has, and the cheapest counts.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "audit.h"
#include "bench.h"
#include "machine.h"
#include "peers.h"
#include "regions.h"
#include "stock.h"
#include "workload.h"

#define FUNCTION SYSCALL_PREFIX "getppid"
#define CALLS 1000
#define ALL_CALLS (BENCH_RUNS * CALLS)

static double alone;

static void calls(void *unused)
{
	(void)unused;
	call_getppid(CALLS);
}

static double per_call(void)
{
	return (bench_cost(calls, NULL) - alone) / CALLS;
}

static struct pmu_notify_event instructions(void)
{
	return with_kernel(event_instructions(0));
}

/* Other programs on a real machine make the call too. */
static void check_passes(uint64_t passes)
{
	CHECK(test_native() ? passes >= ALL_CALLS : passes == ALL_CALLS);
}

/* The passes are all alike, so none but the first few is among the worst. */
static double ours(uint32_t by, uint32_t worst)
{
	struct pmu_notify_attach attach = ATTACH(REGIONS(function(FUNCTION)), .by = by, .worst = worst);
	struct monitor m = regions_start(instructions(), attach);
	double cost = per_call();
	struct pmu_notify_result result;

	monitor_stop(&m);
	result = audit_region(m.fd, 0, 0);
	check_passes(result.passes);
	audit_details(m.fd, &attach, 0, &result);
	monitor_close(&m);
	return cost;
}

/* The ring is read afterwards, and nobody makes a histogram. NAN if there are no such events. */
static double perf_with(size_t kind)
{
	struct perf_probes probes;
	double cost;

	if (!perf_probes_open(&probes, FUNCTION, kind))
		return NAN;
	cost = per_call();
	CHECK_EQ(stock_drain(probes.ring).samples, 2 * ALL_CALLS);
	perf_probes_close(&probes);
	return cost;
}

static uint64_t bpf_passes(struct bpf_object *object)
{
	int map = bpf_object__find_map_fd_by_name(object, "histogram");
	uint64_t by_cpu[libbpf_num_possible_cpus()], passes = 0;

	for (uint32_t power = 1; power < 64; power++) {
		CHECK_EQ(bpf_map_lookup_elem(map, &power, by_cpu), 0);
		passes += by_cpu[sched_getcpu()];
	}
	return passes;
}

static uint64_t bpf_own_passes(struct bpf_object *object)
{
	uint64_t by_cpu[libbpf_num_possible_cpus()][64], passes = 0;
	char comm[16] = "";

	prctl(PR_GET_NAME, comm);
	CHECK_EQ(bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "by_comm"), comm, by_cpu), 0);
	for (int power = 1; power < 64; power++)
		passes += by_cpu[sched_getcpu()][power];
	return passes;
}

/* NAN if this kernel cannot run such programs. */
static double run_bpf(size_t kind, bool grouped)
{
	struct bpf_probes probes;
	double cost = NAN;

	if (bpf_probes_open(&probes, "function.bpf.o", FUNCTION, kind, grouped ? "by" : "end")) {
		cost = per_call();
		check_passes(grouped ? bpf_own_passes(probes.object) : bpf_passes(probes.object));
	}
	bpf_probes_close(&probes);
	return cost;
}

static double bpf_with(size_t kind)
{
	return run_bpf(kind, false);
}

static double bpf_by_comm_with(size_t kind)
{
	return run_bpf(kind, true);
}

static void print_row(const char *name, double cost, const char *peer, double (*measure)(size_t kind),
		      const char *const *kinds)
{
	double least = NAN;
	char note[256] = "";

	for (size_t kind = 0; kinds[kind]; kind++) {
		double theirs = measure(kind);
		size_t used = strlen(note);

		snprintf(note + used, sizeof(note) - used, isnan(theirs) ? "%s%s cannot run" : "%s%s %.0f",
			 kind ? ", " : "", kinds[kind], theirs);
		least = fmin(least, theirs);
	}
	bench_row(name, cost, least, peer, "%s", note);
}

int main(void)
{
	double cost;

	if (!bench_wanted("function") && !bench_wanted("function-vs-bpf") && !bench_wanted("function-by") &&
	    !bench_wanted("function-worst"))
		return 0;
	alone = bench_cost(calls, NULL);
	cost = ours(PMU_NOTIFY_BY_NOTHING, 0);
	if (bench_wanted("function-worst"))
		bench_row("function-worst", ours(PMU_NOTIFY_BY_NOTHING, 10), cost, "the row function",
			  "a pass that is not among the worst");
	if (bench_wanted("function"))
		print_row("function", cost, "probe events with a group read", perf_with, perf_probe_kinds);
	if (bench_wanted("function-vs-bpf"))
		print_row("function-vs-bpf", cost, "BPF programs and a histogram map", bpf_with, bpf_probe_kinds);
	if (bench_wanted("function-by"))
		print_row("function-by", ours(PMU_NOTIFY_BY_COMM, 0), "BPF programs and a map of histograms",
			  bpf_by_comm_with, bpf_probe_kinds);
	return 0;
}
