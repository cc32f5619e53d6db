// SPDX-License-Identifier: MIT OR Apache-2.0
/* Prints the meter's rise over 100 atomics, 100 barriers, 100 lines and one read of a counter. */
#include <stdio.h>

#include "bench.h"
#include "stock.h"

static volatile _Alignas(64) char lines[100][64];

static void atomics(void *times)
{
	for (size_t i = 0; i < (size_t)times; i++)
		__atomic_fetch_add(&lines[0][0], 1, __ATOMIC_RELAXED);
}

static void barriers(void *times)
{
	for (size_t i = 0; i < (size_t)times; i++) {
#ifdef __x86_64__
		__builtin_ia32_mfence();
#else
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
	}
}

static void stores(void *times)
{
	for (size_t i = 0; i < (size_t)times; i++)
		lines[i][0] = lines[i][63] = 1;
}

static int counter;

static void reads(void *times)
{
	for (size_t i = 0; i < (size_t)times; i++)
		stock_read(counter);
}

static double rise(void (*work)(void *times), size_t times)
{
	return bench_cost(work, (void *)times) - bench_cost(work, NULL);
}

int main(void)
{
	counter = stock_open(stock_attr(event_instructions(0)), 0, -1);
	printf("%.0f %.0f %.0f %.0f\n", rise(atomics, 100), rise(barriers, 100), rise(stores, 100), rise(reads, 1));
	return 0;
}
