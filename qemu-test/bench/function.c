// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lbpf
/*
 * What it adds to a system call to count its instructions from entry to return.
 * Each peer is tried by every kind of probe that it has, and the cheapest counts.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit.h"
#include "bench.h"
#include "machine.h"
#include "regions.h"
#include "stock.h"
#include "workload.h"

#define FUNCTION SYSCALL_PREFIX "getppid"
#define CALLS 1000
#define ALL_CALLS (BENCH_RUNS * CALLS)
#define RING (1 << 20)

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

static bool define_events(const char *text)
{
	int fd = open("/sys/kernel/tracing/dynamic_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	bool done = write(fd, text, strlen(text)) > 0;

	close(fd);
	return done;
}

static int open_in_group(struct pmu_notify_event event, int leader)
{
	struct perf_event_attr attr = stock_attr(event);
	int fd;

	attr.sample_type = PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	attr.disabled = leader < 0;
	fd = syscall(SYS_perf_event_open, &attr, 0, sched_getcpu(), leader, PERF_FLAG_FD_CLOEXEC);
	CHECK_GE(fd, 0);
	return fd;
}

/* The ring is read afterwards, and nobody makes a histogram. NAN if there are no such events. */
static double perf_events(const char *definitions)
{
	struct perf_event_mmap_page *ring;
	int entry, exit, counter;
	double cost;

	if (!define_events(definitions))
		return NAN;
	counter = open_in_group(instructions(), -1);
	entry = open_in_group(event_tracepoint("bench/entry", 1), counter);
	exit = open_in_group(event_tracepoint("bench/exit", 1), counter);
	ring = stock_map(entry, RING);
	CHECK_EQ(ioctl(exit, PERF_EVENT_IOC_SET_OUTPUT, entry), 0);
	stock_enable(counter);
	cost = per_call();
	CHECK_EQ(stock_drain(ring).samples, 2 * ALL_CALLS);
	close(exit);
	stock_close(entry, ring);
	close(counter);
	while (!define_events("-:bench/entry\n-:bench/exit\n") && errno == EBUSY)
		usleep(10000);
	return cost;
}

static double perf_with(size_t kind)
{
	return perf_events(kind ? "f:bench/entry " FUNCTION "\nf:bench/exit " FUNCTION "%return\n" :
				  "p:bench/entry " FUNCTION "\nr:bench/exit " FUNCTION "\n");
}

enum { FENTRY, MULTI, KPROBE };

static struct bpf_link *attach(struct bpf_program *program, size_t kind, bool end)
{
	const char *symbol = FUNCTION;
	LIBBPF_OPTS(bpf_kprobe_multi_opts, options, .syms = &symbol, .cnt = 1, .retprobe = end);

	if (kind == FENTRY)
		return bpf_program__attach_trace(program);
	if (kind == MULTI)
		return bpf_program__attach_kprobe_multi_opts(program, NULL, &options);
	return bpf_program__attach_kprobe(program, end, FUNCTION);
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
	static const char *const prefixes[] = { "fentry_", "multi_", "kprobe_" };
	struct bpf_program *program, *programs[2] = { 0 };
	struct bpf_link *links[2] = { 0 };
	struct bpf_object *object;
	bool possible = true;
	double cost = NAN;
	char path[256];

	snprintf(path, sizeof(path), "%s/function.bpf.o", getenv("BENCH"));
	object = bpf_object__open(path);
	CHECK(object);
	bpf_object__for_each_program(program, object) {
		const char *name = bpf_program__name(program);
		bool wanted = !strncmp(name, prefixes[kind], strlen(prefixes[kind])) &&
			      !strstr(name, grouped ? "_end" : "_by");

		bpf_program__set_autoload(program, wanted);
		if (wanted)
			programs[!strstr(name, "_begin")] = program;
		if (wanted && kind == FENTRY && bpf_program__set_attach_target(program, 0, FUNCTION))
			possible = false;
	}
	if (possible && !bpf_object__load(object)) {
		int cpu = sched_getcpu(), counter = stock_open(stock_attr(instructions()), -1, cpu);

		CHECK_EQ(bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "counters"), &cpu,
					     &counter, 0), 0);
		for (int end = 0; end < 2; end++)
			links[end] = attach(programs[end], kind, end);
		if (links[0] && links[1]) {
			cost = per_call();
			check_passes(grouped ? bpf_own_passes(object) : bpf_passes(object));
		}
		bpf_link__destroy(links[0]);
		bpf_link__destroy(links[1]);
		close(counter);
	}
	bpf_object__close(object);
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

static void print_row(const char *name, double cost, const char *peer, double target,
		      double (*measure)(size_t kind), const char *const *kinds)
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
	bench_row(name, cost, least, peer, target, "%s", note);
}

int main(void)
{
	static const char *const bpf_kinds[] = { "fentry", "kprobe.multi", "kprobe", NULL };
	double cost;

	if (!bench_wanted("function") && !bench_wanted("function-vs-bpf") && !bench_wanted("function-by") &&
	    !bench_wanted("function-worst"))
		return 0;
	libbpf_set_print(NULL);
	alone = bench_cost(calls, NULL);
	cost = ours(PMU_NOTIFY_BY_NOTHING, 0);
	if (bench_wanted("function-worst"))
		bench_row("function-worst", ours(PMU_NOTIFY_BY_NOTHING, 10), cost, "the row function", 1.05,
			  "a pass that is not among the worst");
	if (bench_wanted("function"))
		print_row("function", cost, "probe events with a group read", 0.38, perf_with,
			  (const char *[]){ "kprobe", "fprobe", NULL });
	if (bench_wanted("function-vs-bpf"))
		print_row("function-vs-bpf", cost, "BPF programs and a histogram map", 1.00, bpf_with, bpf_kinds);
	if (bench_wanted("function-by"))
		print_row("function-by", ours(PMU_NOTIFY_BY_COMM, 0), "BPF programs and a map of histograms", 0.70,
			  bpf_by_comm_with, bpf_kinds);
	return 0;
}
