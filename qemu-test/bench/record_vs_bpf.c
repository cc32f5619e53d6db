// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lbpf
/*
 * The cost of recording a page fault and reading the record back, beside a BPF
 * program with a ring buffer. Neither side wakes anyone or makes a system call
 * to read, and both look at each record's IP.
 */
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"
#include "stock.h"
#include "workload.h"

#define NAME "record-vs-bpf"
#define PEER "BPF program and ring buffer"
#define FAULTS 2000

static uint64_t touches;

static int see(void *unused, void *sample, size_t size)
{
	(void)unused;
	(void)size;
	touches += ((struct pmu_notify_record_sample *)sample)->ip == (uintptr_t)load_instruction;
	return 0;
}

static void visit(const struct pmu_notify_record *record, void *unused)
{
	see(unused, (void *)record, record->size);
}

static void alone(void *unused)
{
	(void)unused;
	bench_faults(FAULTS);
}

static void with_monitor(void *monitor)
{
	bench_faults(FAULTS);
	monitor_drain(monitor, visit, NULL);
}

static void with_bpf(void *ring)
{
	bench_faults(FAULTS);
	ring_buffer__consume(ring);
}

static double per_record(void (*work)(void *arg), void *arg, double baseline)
{
	double cost;

	touches = 0;
	cost = bench_cost(work, arg);
	CHECK_EQ(touches, BENCH_RUNS * FAULTS);
	return (cost - baseline) / FAULTS;
}

/* NAN if this kernel cannot run it. */
static double peer(double baseline)
{
	struct bpf_object *object;
	struct ring_buffer *ring;
	struct bpf_link *link;
	char path[256];
	double cost;

	snprintf(path, sizeof(path), "%s/record.bpf.o", getenv("BENCH"));
	object = bpf_object__open(path);
	CHECK(object);
	if (bpf_object__load(object))
		return NAN;
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"), see, NULL, NULL);
	link = bpf_program__attach_perf_event(bpf_object__next_program(object, NULL),
					      stock_open(stock_attr(event_faults(1)), 0, -1));
	CHECK(ring && link);
	cost = per_record(with_bpf, ring, baseline);
	bpf_link__destroy(link);
	return cost;
}

int main(void)
{
	double baseline, theirs;
	struct monitor m;

	if (!bench_wanted(NAME))
		return 0;
	baseline = bench_cost(alone, NULL);
	theirs = peer(baseline);
	m = MONITOR(EVENTS(event_faults(1)), .ring_size = 1 << 20, .delivery = PMU_NOTIFY_DELIVERY_NONE);
	monitor_start(&m);
	bench_row(NAME, per_record(with_monitor, &m, baseline), theirs, PEER, "%s",
		  isnan(theirs) ? "this kernel refused the BPF program" : "per page fault, read back");
	return 0;
}
