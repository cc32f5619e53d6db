// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * All that a recorder costs for one sample: the overflow, the wake-ups, the drain
 * and the write to a file. A recorder runs on a short workload and on a long one;
 * the extra cost, less the workload's own, is divided by the extra samples. What
 * does not grow with the samples has a row of its own.
 *
 * Both sides record the IP, the event, CLOCK_MONOTONIC, pid, tid and CPU, and
 * follow mappings. perf is spared its build-id cache and its BPF thread.
 */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "test.h"

#define FILE_NAME "perf.data"

struct row {
	const char *name, *note;
	const char *event, *workload;
	/* The period, and the workload's argument for the short run and the long. */
	int period, sizes[2];
};

struct run {
	double cost;
	uint64_t samples;
};

/*
 * A recorder sleeps, and with icount bench_now() would count that. The CPU time of
 * children does not, and unlike a counter it runs on during the PMU's interrupt.
 */
static double spent(void)
{
	uint64_t now = bench_now();
	struct rusage used;

	if (!test_icount() || test_native())
		return now;
	CHECK_EQ(getrusage(RUSAGE_CHILDREN, &used), 0);
	return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e9 +
	       (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1e3;
}

/* The samples in the file, which must have no gap. */
static uint64_t count_samples(void)
{
	int fd = open(FILE_NAME, O_RDONLY | O_CLOEXEC);
	const struct perf_event_header *record;
	const uint64_t *header;
	uint64_t samples = 0;
	struct stat file;

	CHECK_EQ(fstat(fd, &file), 0);
	header = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	CHECK(header != MAP_FAILED);
	/* These two words hold the offset and the size of the records. */
	for (uint64_t at = header[5]; at < header[5] + header[6]; at += record->size) {
		record = (const void *)((const char *)header + at);
		CHECK_NE(record->type, PERF_RECORD_LOST);
		CHECK_NE(record->type, PERF_RECORD_THROTTLE);
		samples += record->type == PERF_RECORD_SAMPLE;
	}
	munmap((void *)header, file.st_size);
	close(fd);
	CHECK_EQ(unlink(FILE_NAME), 0);
	return samples;
}

/* The cheapest of a few runs of the workload, under a recorder if there is one. */
static struct run measure(const char *recorder, const struct row *row, int size)
{
	struct run best = { .cost = INFINITY };
	char command[256] = "exec ", *end = command + 5;
	char *argv[] = { "sh", "-c", command, NULL };

	if (recorder)
		end += sprintf(end, "%s -e %s -c %d -o " FILE_NAME " -- ", recorder, row->event,
			       row->period);
	sprintf(end, "%s %d 2>/dev/null", row->workload, size);
	for (int run = 0; run < (test_icount() ? 1 : BENCH_RUNS); run++) {
		double start = spent();
		struct run this;
		int status;
		pid_t pid;

		CHECK_EQ(posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ), 0);
		CHECK_EQ(waitpid(pid, &status, 0), pid);
		CHECK_EQ(status, 0);
		this.cost = spent() - start;
		this.samples = recorder ? count_samples() : 0;
		if (this.cost < best.cost)
			best = this;
	}
	return best;
}

static void compare(const struct row *row)
{
	const char *recorders[] = {
		"pmu-notify record",
		"perf record --sample-cpu --sample-identifier -k mono -N --buildid-mmap --no-bpf-event",
	};
	double alone[2], each[2], fixed[2];
	uint64_t samples[2];

	for (int size = 0; size < 2; size++)
		alone[size] = measure(NULL, row, row->sizes[size]).cost;
	for (int side = 0; side < 2; side++) {
		struct run few = measure(recorders[side], row, row->sizes[0]);
		struct run many = measure(recorders[side], row, row->sizes[1]);

		samples[side] = many.samples - few.samples;
		each[side] = ((many.cost - alone[1]) - (few.cost - alone[0])) / samples[side];
		fixed[side] = few.cost - alone[0] - each[side] * few.samples;
	}
	CHECK_GT(samples[1], 0);
	CHECK_NEAR(samples[0], samples[1], samples[1] / (test_native() ? 10 : 500));
	if (row->period == 1)
		CHECK_NEAR(samples[0], row->sizes[1] - row->sizes[0], 10);

	bench_row(row->name, each[0], each[1], "perf record", "%s", row->note);
	if (row->period == 1)
		bench_row("record-command-start", fixed[0], fixed[1], "perf record",
			  "per run: starting and finishing");
}

int main(void)
{
	const struct row rows[] = {
		{ "record-command", "per page fault, into a file",
		  "page-faults:u", "fault-pages", 1, { 10000, 40000 } },
		{ "record-command-cycles", "per overflow, into a file",
		  "cycles:u", "three-to-one", 20000, { 6, 36 } },
	};

	if (bench_wanted(rows[0].name) || bench_wanted("record-command-start"))
		compare(&rows[0]);
	if (bench_wanted(rows[1].name))
		compare(&rows[1]);
	return 0;
}
