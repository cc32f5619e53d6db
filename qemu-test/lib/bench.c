// SPDX-License-Identifier: MIT OR Apache-2.0
#include <regex.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../emulator/meter.h"
#include "bench.h"
#include "machine.h"
#include "stock.h"
#include "workload.h"

bool bench_wanted(const char *name)
{
	const char *filter = getenv("FILTER");
	regex_t pattern;
	bool wanted;

	if (!filter || !*filter)
		return true;
	CHECK_EQ(regcomp(&pattern, filter, REG_EXTENDED | REG_NOSUB), 0);
	wanted = !regexec(&pattern, name, 0, NULL, 0);
	regfree(&pattern);
	return wanted;
}

/* Returns a counter of cycles, or -1 if the clock counts instructions. */
static int open_meter(void)
{
	struct perf_event_attr attr = stock_attr(with_kernel(event_cycles(0)));
	int cpu = sched_getcpu(), fd;

	pin_to_cpu(cpu);
	/* The clock is better: one more event would slow perf's own paths. */
	if (test_icount() && !test_native())
		return -1;
	attr.pinned = 1;
	fd = stock_try_open(attr, -1, cpu);
	if (fd < 0)
		FAIL("the benchmark needs a counter of cycles");
	return fd;
}

static uint64_t read_emulators_meter(void)
{
#if defined(__aarch64__)
	register uint64_t reading __asm__("x0") = UINT64_MAX;

	__asm__ volatile(".inst %c1" : "+r"(reading) : "n"(METER_READ_ARM64) : "memory");
#elif defined(__x86_64__)
	uint64_t reading = UINT64_MAX;

	__asm__ volatile("nopl %c1(%%rax)" : "+a"(reading) : "n"(METER_READ_X86) : "memory");
#else
	uint64_t reading = UINT64_MAX;
#endif
	if (reading == UINT64_MAX)
		FAIL("the emulator has no meter");
	return reading;
}

int bench_repeats(int usual)
{
	return strcmp(getenv("METER") ?: "", "lines") ? usual : 1;
}

uint64_t bench_now(void)
{
	static bool opened, in_emulator;
	static int meter;

	if (!opened) {
		meter = open_meter();
		in_emulator = *(getenv("METER") ?: "");
	}
	opened = true;
	if (in_emulator)
		return read_emulators_meter();
	return meter < 0 ? clock_ns(CLOCK_MONOTONIC) : stock_read(meter).count;
}

double bench_cost(void (*work)(void *arg), void *arg)
{
	double least = INFINITY;

	for (int run = 0; run < BENCH_RUNS; run++) {
		uint64_t start = bench_now();

		work(arg);
		least = fmin(least, bench_now() - start);
	}
	return least;
}

void bench_faults(size_t faults)
{
	const size_t most = 256, size = most * getpagesize();
	static char *first;

	/* The lowest mapping, and aligned so that one page table covers it. */
	if (!first)
		first = mmap((void *)size, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(first != MAP_FAILED);
	while (faults) {
		size_t pages = faults < most ? faults : most;

		CHECK_EQ(madvise(first, size, MADV_DONTNEED), 0);
		load_pages(first, pages);
		faults -= pages;
	}
	CHECK_EQ(madvise(first, size, MADV_DONTNEED), 0);
}

static void print_figure(double figure)
{
	if (isnan(figure))
		fputs("-\t", stdout);
	else
		printf("%.2f\t", figure);
}

void bench_row(const char *name, double ours, double peer, const char *peer_name, const char *note, ...)
{
	va_list args;

	printf("row\t%s\t", name);
	print_figure(ours);
	print_figure(peer);
	printf("%s\t", peer_name);
	va_start(args, note);
	vprintf(note, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
}
