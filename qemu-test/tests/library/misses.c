// SPDX-License-Identifier: MIT OR Apache-2.0
/* The README's first recipe, as it stands there. */
#include "library.h"

#define PERIOD 10000
#define ROUNDS 50

static volatile uint64_t last_ip;

static void on_miss(const struct pmu_notify_sample *sample, void *arg)
{
	(void)arg;
	last_ip = sample->ip;
}

TEST_BOTH(a_handler_on_cache_misses_names_the_instruction_that_missed)
{
	int calls = 0, in_loop = 0, exact = 0;
	struct pmu_notify *monitor;
	uint64_t overflows;

	if (!test_emulated_x86_pmu())
		SKIP("only the emulated x86 PMU has a known number of cache misses");
	prefault();
	miss_tlb(1);
	monitor = OPENED(pmu_notify_register_event("cache-misses:u", PERIOD, on_miss, NULL));
	/* A round is shorter than the period, so it has one call at most. */
	for (int round = 0; round < ROUNDS; round++) {
		last_ip = 0;
		miss_tlb(1);
		calls += last_ip != 0;
		in_loop += in_miss_tlb(last_ip);
		exact += last_ip == (uintptr_t)load_instruction;
	}
	overflows = stopped(monitor).overflows;
	CHECK_EQ(overflows, ROUNDS * TLB_PAGES / PERIOD);
	CHECK_EQ(calls, overflows);
	/* An overflow may fall on one of the few misses between rounds. */
	CHECK_GE(in_loop, calls - 1);
	if (!test_skid())
		CHECK_EQ(exact, in_loop);
}
