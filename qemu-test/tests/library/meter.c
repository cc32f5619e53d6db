// SPDX-License-Identifier: MIT OR Apache-2.0
/* Sections of the program's own code. */
#include <stdlib.h>

#include "library.h"

#define RUN(count) __asm__ volatile(".rept " #count "\nnop\n.endr")

static struct pmu_notify_meter *meter;

static void open_meter(const char *events, bool user_reads)
{
	allow_user_reads(user_reads);
	meter = pmu_notify_meter_open(events);
	if (!meter)
		FAIL("%s", pmu_notify_error());
	prefault();
}

static void close_meter(void)
{
	pmu_notify_meter_close(meter);
	allow_user_reads(false);
}

static struct pmu_notify_summary summary(struct pmu_notify_section *section, size_t event)
{
	struct pmu_notify_summary s = { .size = sizeof(s) };

	OK(pmu_notify_section_summary(section, event, &s));
	return s;
}

static void run_500(void *unused)
{
	(void)unused;
	RUN(500);
}

static void check_exact(bool user_reads)
{
	struct pmu_notify_section *outer, *inner, *empty;

	open_meter("instructions:u", user_reads);
	outer = pmu_notify_section_new(meter, "outer");
	inner = pmu_notify_section_new(meter, "inner");
	empty = pmu_notify_section_new(meter, "empty");
	for (int i = 0; i < 200; i++) {
		pmu_notify_section_begin(outer);
		RUN(1000);
		pmu_notify_section_begin(inner);
		RUN(100);
		pmu_notify_section_end(inner);
		pmu_notify_section_end(outer);
		pmu_notify_section_begin(empty);
		pmu_notify_section_end(empty);
	}
	CHECK_NEAR(summary(inner, 0).median, 100, 2);
	CHECK_NEAR(summary(empty, 0).median, 0, 2);
	CHECK_NEAR(summary(outer, 0).median, 1100, 10);
	CHECK(summary(outer, 0).passes == 200 && !summary(outer, 0).state && !summary(outer, 0).missed);
	CHECK_NEAR(summary(pmu_notify_bench(meter, "bench", run_500, NULL), 0).median, 500, 2);
	close_meter();
}

TEST_BOTH(instructions_are_exact_to_two)
{
	if (!stock_has(event_instructions(0)) || !(test_icount() || test_native()))
		SKIP("this machine cannot count instructions exactly");
	check_exact(true);
	check_exact(false);
}

static void fault_seven(void *calls)
{
	++*(int *)calls;
	fault_pages(7);
}

TEST_BOTH(a_benchmark_warms_up_and_repeats)
{
	struct pmu_notify_summary s;
	int calls = 0;

	open_meter("task-clock:u," FAULTS, false);
	s = summary(pmu_notify_bench(meter, "faults", fault_seven, &calls), 1);
	CHECK(s.min == 7 && s.max == 7 && s.passes >= 10);
	CHECK_GT(calls, s.passes);
	close_meter();
}

static struct pmu_notify_section *shared;

static void pass_elsewhere(size_t unused)
{
	(void)unused;
	pmu_notify_section_begin(shared);
	pmu_notify_section_end(shared);
}

TEST_BOTH(a_pass_without_a_value_is_counted)
{
	struct worker w = worker_thread();
	struct pmu_notify_summary s;

	open_meter(FAULTS, false);
	shared = pmu_notify_section_new(meter, "a");
	pmu_notify_section_end(shared);
	pmu_notify_section_begin(shared);
	fault_pages(5);
	pmu_notify_section_begin(shared);
	worker_run(&w, pass_elsewhere, 0);
	fault_pages(3);
	pmu_notify_section_end(shared);
	s = summary(shared, 0);
	CHECK(s.passes == 1 && s.sum == 3 && s.missed == 3);
	CHECK(s.missed_by[PMU_NOTIFY_CAUSE_NO_BEGIN] == 1 && s.missed_by[PMU_NOTIFY_CAUSE_NO_END] == 1);
	close_meter();
}

TEST(mistakes_are_explained)
{
	CHECK_FAILS(!pmu_notify_meter_open("cylces"), ENOENT, "did you mean cycles?");
	CHECK_FAILS(!pmu_notify_meter_open(FAULTS "," FAULTS), EINVAL, "named twice");
	CHECK_FAILS(!pmu_notify_section_new(NULL, "a"), EINVAL, "meter is NULL");
	open_meter(FAULTS, false);
	shared = pmu_notify_section_new(meter, "a");
	CHECK_FAILS(!pmu_notify_section_new(meter, "a"), EINVAL, "another section's");
	CHECK_FAILS(pmu_notify_section_summary(shared, 1, NULL) < 0, EINVAL, "no such event");
	CHECK_FAILS(pmu_notify_meter_save(meter, "missing/a.json") < 0, ENOENT, "cannot write missing/a.json");
	close_meter();
}
