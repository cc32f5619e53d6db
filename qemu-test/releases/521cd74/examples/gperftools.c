// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lprofiler
/*
 * A program that profiles itself with gperftools, and knows nothing of pmu_notify.
 *
 *	LD_PRELOAD=libpmu_notify_preload.so PMU_NOTIFY_EVENT=page-faults:u gperftools
 *	pprof --text gperftools gperftools.prof
 *
 * Page faults blame allocate(), and cycles:u blames compute().
 */
#include <gperftools/profiler.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTES (16 << 20)

/* Sections of their own, so that a profile can be read without pprof. */
extern const char __start_allocating[], __stop_allocating[];
extern const char __start_computing[], __stop_computing[];

__attribute__((noinline, section("allocating"))) static void allocate(void)
{
	volatile char *memory = malloc(BYTES);

	for (size_t at = 0; memory && at < BYTES; at += 4096)
		memory[at] = 1;
	free((void *)memory);
}

__attribute__((noinline, section("computing"))) static void compute(void)
{
	for (volatile unsigned int i = 0; i < 40000000; i++)
		;
}

int main(void)
{
	if (!ProfilerStart("gperftools.prof"))
		return 1;
	allocate();
	compute();
	ProfilerStop();
	printf("allocate %p %p\n", (const void *)__start_allocating, (const void *)__stop_allocating);
	printf("compute %p %p\n", (const void *)__start_computing, (const void *)__stop_computing);
	return 0;
}
