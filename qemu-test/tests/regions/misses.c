// SPDX-License-Identifier: MIT OR Apache-2.0
/* A pass that has no value is missed by its true cause. */
#include <stdio.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "stock.h"
#include "workload.h"

static struct result stop(const struct monitor *m)
{
	monitor_stop(m);
	return region_result(m, 0, 0);
}

TEST(recursion_is_too_deep)
{
	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("inner"))));

	subject(SUBJECT_RECURSE, PMU_NOTIFY_MAX_DEPTH + 8);
	struct result r = stop(&m);

	CHECK_EQ(NO_SLOT(r, DEPTH), 8);
	CHECK_EQ(r.missed, 8);
}

TEST(begins_without_ends_pile_up)
{
	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("inner"))));

	for (int pass = 0; pass < PMU_NOTIFY_MAX_DEPTH + 8; pass++)
		subject(SUBJECT_BEGIN, 1);
	struct result r = stop(&m);

	CHECK_EQ(NO_SLOT(r, NO_END), 8);
	CHECK_EQ(MISSED(r, NO_END), PMU_NOTIFY_MAX_DEPTH);
	CHECK_EQ(r.missed, PMU_NOTIFY_MAX_DEPTH + 8);
}

TEST(a_function_leaves_its_interrupt)
{
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(function("irq_exit_rcu"))));

	for (int nap = 0; nap < 8 * PMU_NOTIFY_MAX_DEPTH; nap++)
		usleep(200);
	struct result r = stop(&m);

	CHECK_GT(NO_SLOT(r, CONTEXT), 0);
	CHECK_EQ(NO_SLOT(r, CONTEXT), MISSED(r, NO_SLOT));
}

static void need_x86_pmu(void)
{
#ifndef __x86_64__
	SKIP("this is about x86's PMU");
#endif
	need_cycles();
}

TEST(the_pmu_runs_in_an_nmi_that_is_not_its_own)
{
	need_x86_pmu();
	subject_load();
	struct monitor m = regions_start(exact_instructions(), ATTACH(REGIONS(marker("exact"))));

	subject(SUBJECT_NMIS, 21);
	CHECK_PASSES(stop(&m), 21, 100, 2);
}

/* Perf has the PMU down as running before its driver has turned it on. */
TEST(the_pmu_is_paused_until_it_runs)
{
	need_x86_pmu();
	struct monitor m = regions_start(exact_instructions(), ATTACH(
		REGIONS(function("x86_pmu_enable")), .call.flags = PMU_NOTIFY_ATTACH_PROCESS));
	int rival = stock_open(stock_attr(event_cycles(0)), 0, -1);

	for (int round = 0; round < 10; round++) {
		stock_enable(rival);
		usleep(1000);
	}
	close(rival);
	struct result r = stop(&m);

	printf("%llu passes, median %ld\n", r.total.passes, r.median);
	CHECK_EQ(r.total.passes, 0);
	CHECK_GE(MISSED(r, PAUSED), 10);
}
