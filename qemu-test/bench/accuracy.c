// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lbpf
/*
 * What each tool says of a kernel function's instructions, as the median of its calls, beside
 * the truth. Of a peer's kinds of probe, the nearest counts.
 *
 * One function has a known length. The other sleeps while a busy task has the CPU. Its truth is
 * what stock perf counts for the task around the system call, with no probe anywhere, less the
 * same for an empty function.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "peers.h"
#include "regions.h"

#define CALLS 101

static const struct function {
	const char *row, *name;
	enum subject_call call;
	/* NAN if it has to be counted. */
	double length;
} functions[] = {
	{ "accuracy-known", "subject_run_100", SUBJECT_FUNCTION, 100 },
	{ "accuracy-sleep", "subject_nap", SUBJECT_NAP, NAN },
};

static int device;
static uint64_t values[CALLS];

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static double median(void)
{
	qsort(values, CALLS, sizeof(*values), ascending);
	return values[CALLS / 2];
}

static void call_all(const struct function *function)
{
	for (int i = 0; i < CALLS; i++)
		CHECK_EQ(ioctl(device, function->call, 100), 0);
}

static double count_around(enum subject_call call)
{
	int counter = stock_open(stock_attr(with_kernel(event_instructions(0))), 0, -1);

	for (int i = 0; i < CALLS; i++) {
		uint64_t before = stock_read(counter).count;

		CHECK_EQ(ioctl(device, call, 0), 0);
		values[i] = stock_read(counter).count - before;
	}
	close(counter);
	return median();
}

/* The command runs this program again, to make the calls. */
static double with_between(const struct function *function)
{
	char command[256];
	double found;
	FILE *output;

	snprintf(command, sizeof(command),
		 "pmu-notify between %s -e instructions --json -- /proc/%d/exe %td |"
		 "jq '.regions[0] | select(.passes == %d).events.instructions.median'",
		 function->name, getpid(), function - functions, CALLS);
	output = popen(command, "r");
	CHECK(output && fscanf(output, "%lf", &found) == 1);
	CHECK_EQ(pclose(output), 0);
	return found;
}

static double with_perf(const struct function *function, size_t kind)
{
	const struct perf_probe_sample *samples;
	struct perf_probes probes;

	if (!perf_probes_open(&probes, function->name, kind))
		return NAN;
	call_all(function);
	CHECK_EQ(probes.ring->data_head, 2 * CALLS * sizeof(*samples));
	samples = (const void *)((const char *)probes.ring + probes.ring->data_offset);
	for (int i = 0; i < CALLS; i++)
		values[i] = samples[2 * i + 1].instructions - samples[2 * i].instructions;
	perf_probes_close(&probes);
	return median();
}

static double with_bpf(const struct function *function, size_t kind)
{
	struct bpf_probes probes;
	double found = NAN;

	if (bpf_probes_open(&probes, "function.bpf.o", function->name, kind, "each")) {
		int rises = bpf_object__find_map_fd_by_name(probes.object, "rises");

		call_all(function);
		for (int i = 0; i < CALLS; i++)
			CHECK_EQ(bpf_map_lookup_and_delete_elem(rises, NULL, &values[i]), 0);
		found = median();
	}
	bpf_probes_close(&probes);
	return found;
}

static void peer_row(const struct function *function, double truth, const char *peer,
		     double (*measure)(const struct function *function, size_t kind), const char *const *kinds)
{
	const char *best = "none runs";
	double nearest = NAN;
	char name[64];

	for (size_t kind = 0; kinds[kind]; kind++) {
		double found = measure(function, kind);

		if (!isnan(found) && !(fabs(found - truth) >= fabs(nearest - truth))) {
			nearest = found;
			best = kinds[kind];
		}
	}
	snprintf(name, sizeof(name), "%s-%s", function->row, peer);
	bench_row(name, nearest, truth, "the truth", "%s, by %s", peer, best);
}

static void compare(const struct function *function)
{
	double truth = function->length;
	pid_t busy = fork();

	CHECK_GE(busy, 0);
	/* At the lowest priority, it gives the CPU back as soon as the sleeper wakes. */
	if (!busy) {
		CHECK_EQ(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }), 0);
		for (;;)
			;
	}
	if (isnan(truth))
		truth = count_around(function->call) - count_around(SUBJECT_FUNCTION);
	peer_row(function, truth, "perf", with_perf, perf_probe_kinds);
	peer_row(function, truth, "bpf", with_bpf, bpf_probe_kinds);
	bench_row(function->row, with_between(function), truth, "the truth", "pmu-notify between");
	kill(busy, SIGKILL);
	waitpid(busy, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		bench_now();
		subject_load();
	}
	device = open("/dev/subject", O_RDONLY | O_CLOEXEC);
	CHECK_GE(device, 0);
	for (size_t i = 0; i < LENGTH(functions); i++) {
		if (argc > 1 && i == strtoul(argv[1], NULL, 10))
			call_all(&functions[i]);
		else if (argc == 1 && bench_wanted(functions[i].row))
			compare(&functions[i]);
	}
	close(device);
	return 0;
}
