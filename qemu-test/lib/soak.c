// SPDX-License-Identifier: MIT OR Apache-2.0
#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"
#include "soak.h"
#include "test.h"

#define MAX_SAMPLE_RATE "/proc/sys/kernel/perf_event_max_sample_rate"
#define EVENT_CACHE "/sys/kernel/slab/perf_event"

uint64_t parse_number(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 10);

	if (!isdigit(*text) || *end) {
		fprintf(stderr, "%s: '%s' is not a number\n", program_invocation_short_name, text);
		exit(2);
	}
	return number;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

double seconds_now(void)
{
	return clock_ns(CLOCK_MONOTONIC) / 1e9;
}

void doze(uint64_t microseconds)
{
	struct timespec time = { microseconds / 1000000, microseconds % 1000000 * 1000 };

	ppoll(NULL, 0, &time, NULL);
}

double patience(void)
{
	return 60 * test_slowness();
}

void show_tasks(void)
{
	fflush(stdout);
	if (system("for task in /proc/[0-9]*/task/*; do [ ! -e $task/exe ] || "
		   "{ cut -d' ' -f1-4 $task/stat; cat $task/stack; }; done 2>/dev/null"))
		puts("(some tasks could not be shown)");
}

static char old_rate[24];
static pid_t throttler;

static void restore_rate(void)
{
	if (getpid() == throttler)
		write_text(old_rate, MAX_SAMPLE_RATE);
}

void throttle_early(void)
{
	sprintf(old_rate, "%ld", read_number(MAX_SAMPLE_RATE));
	throttler = getpid();
	atexit(restore_rate);
	write_text("1000", MAX_SAMPLE_RATE);
}

/* Returns 0 where the cache is merged with others, and so tells nothing. */
long perf_events_alive(void)
{
	if (access(EVENT_CACHE, F_OK) || read_number(EVENT_CACHE "/aliases"))
		return 0;
	/* This empties KASAN's quarantine and the CPUs' own lists. */
	write_text("1", EVENT_CACHE "/shrink");
	return read_number(EVENT_CACHE "/objects");
}

void check_perf_events_freed(long before)
{
	double deadline = seconds_now() + patience() / 4;

	while (perf_events_alive() > before && seconds_now() < deadline)
		doze(100000);
	CHECK_LE(perf_events_alive(), before);
}
