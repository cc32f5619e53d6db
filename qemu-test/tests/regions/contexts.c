// SPDX-License-Identifier: MIT OR Apache-2.0
/* Passes and marks in interrupts, inside each other, and inside pmu_notify itself. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "stock.h"
#include "workload.h"

#define TIMERS 9

/* The least time that a loop with a timer in it takes. A nanosecond is an instruction. */
static long run_timers(bool soft)
{
	long least = __LONG_MAX__;

	for (int pass = 0; pass < TIMERS; pass++) {
		long time = subject(SUBJECT_TIMER, soft);

		least = time < least ? time : least;
	}
	return least;
}

static void check_timer(bool soft)
{
	struct pmu_notify_event event = exact_instructions();
	long unobserved = run_timers(soft);
	struct monitor m = regions_start(event, ATTACH(REGIONS(marker("outer"), marker("inner"))));

	run_timers(soft);
	struct result outer = region_result(&m, 0, 0);

	printf("%ld by the clock, %lld by the region\n", unobserved, outer.total.min);
	CHECK_PASSES(region_result(&m, 1, 0), TIMERS, 100, 2);
	CHECK(outer.total.passes == TIMERS && !outer.missed);
	CHECK_GT(outer.total.min, SUBJECT_LOOP + 100);
	/* The clock's figure includes reading the clock. */
	CHECK_NEAR(outer.total.min, unobserved - 50, 50);
}

TEST(a_timer_interrupt_inside_a_region)
{
	check_timer(false);
}

TEST(a_softirq_inside_a_region)
{
	check_timer(true);
}

TEST(an_interrupt_has_passes_of_its_own)
{
	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("inner"))));

	prefault();
	subject(SUBJECT_BEGIN, 1);
	fault_pages(5);
	subject(SUBJECT_TIMER, 0);
	subject(SUBJECT_TIMER, 1);
	subject(SUBJECT_END, 1);
	struct result r = region_result(&m, 0, 0);

	CHECK_PASSES(r, 3, 0, 0);
	CHECK_EQ(r.total.max, 5);
}

struct seen {
	size_t length;
	struct {
		struct pmu_notify_record_region head;
		int64_t values[2];
	} at[64];
};

static void keep(const struct pmu_notify_record *record, void *arg)
{
	struct seen *seen = arg;

	CHECK_LT(seen->length, LENGTH(seen->at));
	CHECK_LE(record->size, sizeof(seen->at[0]));
	memcpy(&seen->at[seen->length++], record, record->size);
}

static struct seen stop_and_drain(const struct monitor *m)
{
	struct seen seen = { 0 };

	monitor_stop(m);
	CHECK_EQ(monitor_drain(m, keep, &seen).lost, 0);
	return seen;
}

static struct monitor recording(struct pmu_notify_event event, struct pmu_notify_attach attach)
{
	struct monitor m = MONITOR(EVENTS(event, all_faults()), ON_ALL_CPUS, .ring_size = 1 << 16);

	subject_load();
	pin_to_cpu(0);
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	return m;
}

TEST(the_pmu_interrupt_has_marks_and_no_false_zero)
{
	need_cycle_overflows();
	struct monitor m = recording(with_kernel(event_cycles(0)), ATTACH(REGIONS(marker("inner"))));
	long in_nmi = subject(SUBJECT_OVERFLOWS, 10);
	uint64_t handler = symbol_address("subject_overflow");
	struct seen seen = stop_and_drain(&m);
	struct result r = region_result(&m, 0, 0);

	if (overflows_are_nmis())
		CHECK_EQ(in_nmi, 10);
	CHECK_EQ(r.total.passes, 0);
	CHECK_EQ(MISSED(r, PAUSED), 10);
	CHECK_EQ(r.missed, 10);
	CHECK_EQ(r.total.marks, 10);
	/* Page faults need no PMU. */
	CHECK_PASSES(region_result(&m, 0, 1), 10, 0, 0);

	CHECK_EQ(seen.length, 10);
	for (size_t i = 0; i < seen.length; i++) {
		CHECK_EQ(seen.at[i].head.record.type, PMU_NOTIFY_RECORD_MARK);
		CHECK_NEAR(seen.at[i].head.ip - handler, 1024, 1024);
		CHECK_EQ(seen.at[i].head.missing, 0);
		/* A cycle is a nanosecond, but for those in which the PMU stands still. */
		if (i && test_icount())
			CHECK_NEAR(seen.at[i].values[0] - seen.at[i - 1].values[0],
				   seen.at[i].head.time - seen.at[i - 1].head.time, 10000);
	}
}

TEST(a_mark_has_its_address_and_the_totals)
{
	struct monitor m = recording(test_icount() ? exact_instructions() : all_faults(),
				     ATTACH(REGIONS(marker("exact"), marker("outer"))));
	uint64_t function = symbol_address("subject_marks"), before = clock_ns(CLOCK_MONOTONIC);

	prefault();
	subject(SUBJECT_MARKS, 0);
	fault_pages(12);
	subject(SUBJECT_MARKS, 0);
	struct seen seen = stop_and_drain(&m);

	CHECK_EQ(seen.length, 4);
	for (size_t i = 0; i < seen.length; i++) {
		struct pmu_notify_record_region *head = &seen.at[i].head;

		CHECK_EQ(head->record.type, PMU_NOTIFY_RECORD_MARK);
		CHECK_EQ(head->record.index, 1);
		CHECK_NEAR(head->ip - function, 2500, 2500);
		CHECK_EQ(head->ip, seen.at[i % 2].head.ip);
		CHECK(head->time >= before && head->time <= clock_ns(CLOCK_MONOTONIC));
		CHECK(head->pid == (uint32_t)getpid() && head->tid == head->pid && head->cpu == 0);
		CHECK(head->nr_values == 2 && !head->missing);
		CHECK_EQ(seen.at[i].values[1] - seen.at[0].values[1], i / 2 * 12);
	}
	CHECK_NE(seen.at[0].head.ip, seen.at[1].head.ip);
	/* Totals are raw, so one mark's own cost lies between. */
	if (test_icount())
		CHECK_NEAR(seen.at[3].values[0] - seen.at[2].values[0], 1500, 500);
	CHECK_EQ(region_result(&m, 1, 0).total.marks, 4);
}

TEST(a_mark_in_rust_has_its_address)
{
	struct monitor m = recording(all_faults(), ATTACH(REGIONS(
		with_flags(marker("rust_0"), PMU_NOTIFY_REGION_WAIT))));

	module_load("rusty", "");
	struct seen seen = stop_and_drain(&m);

	CHECK_EQ(seen.length, 1);
	CHECK_NEAR(seen.at[0].head.ip - symbol_address("rusty_mark"), 32, 31);
}

TEST(a_pass_is_recorded_on_request)
{
	struct monitor m = recording(all_faults(), ATTACH(REGIONS(
		marker("inner"), with_flags(marker("outer"), PMU_NOTIFY_REGION_RECORD))));

	prefault();
	for (int faults = 0; faults < 5; faults++) {
		subject(SUBJECT_BEGIN, 0);
		subject(SUBJECT_BEGIN, 1);
		fault_pages(faults);
		subject(SUBJECT_END, 1);
		subject(SUBJECT_END, 0);
	}
	struct seen seen = stop_and_drain(&m);

	CHECK_EQ(seen.length, 5);
	for (size_t i = 0; i < seen.length; i++) {
		CHECK_EQ(seen.at[i].head.record.type, PMU_NOTIFY_RECORD_PASS);
		CHECK_EQ(seen.at[i].head.record.index, 1);
		CHECK(seen.at[i].values[0] == (int64_t)i && seen.at[i].values[1] == (int64_t)i);
	}

	/* What does not fit is counted. */
	monitor_start(&m);
	for (int pass = 0; pass < 2000; pass++)
		subject(SUBJECT_NEST, 0);
	monitor_stop(&m);
	struct tally tally = monitor_drain(&m, NULL, NULL);

	CHECK_GT(tally.lost, 0);
	CHECK_EQ(tally.others + tally.lost, 2000);
	CHECK_EQ(region_result(&m, 1, 0).total.passes, 2005);
}

TEST(records_cost_the_pass_around_them_next_to_nothing)
{
	struct monitor m = recording(exact_instructions(), ATTACH(REGIONS(
		marker("outer"), with_flags(marker("inner"), PMU_NOTIFY_REGION_RECORD))));

	for (int pass = 0; pass < 9; pass++)
		subject(SUBJECT_NEST, 0);
	CHECK_PASSES(region_result(&m, 0, 0), 9, 1100, 20);
	CHECK_PASSES(region_result(&m, 1, 0), 9, 1000, 2);
}

TEST(passes_may_overlap)
{
	subject_load();
	struct monitor m = regions_start(all_faults(),
					 ATTACH(REGIONS(marker("outer"), marker("inner"))));

	prefault();
	subject(SUBJECT_BEGIN, 0);
	fault_pages(1);
	subject(SUBJECT_BEGIN, 1);
	fault_pages(2);
	subject(SUBJECT_BEGIN, 1);
	fault_pages(4);
	subject(SUBJECT_END, 0);
	fault_pages(8);
	subject(SUBJECT_END, 1);
	fault_pages(16);
	subject(SUBJECT_END, 1);
	CHECK_PASSES(region_result(&m, 0, 0), 1, 7, 0);
	CHECK_EQ(region_result(&m, 1, 0).total.min, 12);
	CHECK_EQ(region_result(&m, 1, 0).total.max, 30);
}

TEST(recursion_past_the_limit_loses_the_outermost)
{
	int calls = PMU_NOTIFY_MAX_DEPTH + 8;

	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("outer"))));

	prefault();
	for (int depth = 0; depth < calls; depth++) {
		subject(SUBJECT_BEGIN, 0);
		fault_pages(1);
	}
	for (int depth = 0; depth < calls; depth++)
		subject(SUBJECT_END, 0);
	struct result r = region_result(&m, 0, 0);

	CHECK_EQ(r.total.passes, PMU_NOTIFY_MAX_DEPTH);
	CHECK(r.total.min == 1 && r.total.max == PMU_NOTIFY_MAX_DEPTH);
	CHECK(MISSED(r, NO_SLOT) == 8 && r.missed == 8);
}

TEST(a_second_begin_abandons_or_nests)
{
	struct pmu_notify_region pair = between(tracepoint(GETPPID_TRACEPOINT),
						tracepoint("syscalls/sys_enter_getsid"));
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(
		pair, with_flags(pair, PMU_NOTIFY_REGION_RECURSIVE))));

	prefault();
	call_getppid(1);
	fault_pages(1);
	call_getppid(1);
	fault_pages(2);
	getsid(0);
	getsid(0);
	struct result abandons = region_result(&m, 0, 0), nests = region_result(&m, 1, 0);

	CHECK(abandons.total.passes == 1 && abandons.total.sum == 2);
	CHECK(MISSED(abandons, NO_END) == 1 && MISSED(abandons, NO_BEGIN) == 1);
	CHECK(nests.total.passes == 2 && nests.total.sum == 2 + 3 && !nests.missed);
}

/* Every point reads the clock's event, and every record asks for the time and wakes the reader. */
TEST(probing_what_the_module_calls_does_not_recurse)
{
	static const char *const callees[] = { "cpu_clock_event_read", "arch_irq_work_raise" };

	for (size_t i = 0; i < LENGTH(callees); i++) {
		struct monitor m = recording(with_kernel(event_clock(0)), ATTACH(REGIONS(
			with_flags(marker("exact"), PMU_NOTIFY_REGION_RECORD),
			with_flags(function(callees[i]), PMU_NOTIFY_REGION_RECORD))));

		for (int pass = 0; pass < 20; pass++) {
			subject(SUBJECT_MARKER, 100);
			monitor_read(&m);
			monitor_drain(&m, NULL, NULL);
		}
		monitor_stop(&m);
		CHECK_EQ(region_result(&m, 0, 1).total.passes, 20);
		CHECK_GT(MISSED(region_result(&m, 1, 1), REENTERED), 0);
		monitor_close(&m);
	}
}

/* The driver reads a counter in a loop, until nobody else has; and it writes one in two steps. */
TEST(probing_the_driver_leaves_its_count_alone)
{
#if defined(__aarch64__)
	const char *name = "armv8pmu_write_counter";
#elif defined(__riscv)
	const char *name = "pmu_sbi_ctr_read";
#else
	const char *name = "x86_perf_event_set_period";
#endif
	struct monitor earlier, later, m;
	uint64_t before;

	need_cycles();
	if (!stock_has(event_instructions(0)))
		SKIP("this machine cannot count instructions");
	earlier = MONITOR(EVENTS(event_instructions(0)), ON_ALL_CPUS);
	later = MONITOR(EVENTS(event_cycles(0)), ON_ALL_CPUS);
	if (test_icount())
		monitor_start(&earlier);
	m = regions_start(with_kernel(event_instructions(0)), ATTACH(REGIONS(function(name))));
	before = monitor_read(&m).values[0].count;
	monitor_close(&earlier);
	/* Perf takes every event off the PMU, and puts ours back in the register that is now free. */
	monitor_start(&later);
	CHECK(monitor_stop(&m).values[0].count - before < 100000000 || !test_icount());
	CHECK_GT(region_result(&m, 0, 0).total.passes + region_result(&m, 0, 0).missed, 0);
}

TEST(probing_the_scheduler_and_interrupts)
{
	struct monitor m = regions_start(with_kernel(event_clock(0)), ATTACH(REGIONS(
		function("schedule"), function("try_to_wake_up"), function("hrtimer_interrupt"),
		between(tracepoint("timer/hrtimer_expire_entry"), tracepoint("timer/hrtimer_expire_exit")),
		between(tracepoint("sched/sched_switch"), tracepoint("sched/sched_switch")))));

	for (int pass = 0; pass < 20; pass++)
		usleep(1000);
	/* On a slow host, a short sleep can be over before the task has left its CPU. */
	for (int region = 0; region < 5; region++)
		for (int nap = 0; nap < 100 && region_result(&m, region, 0).total.passes < 10; nap++)
			usleep(50000);
	monitor_stop(&m);
	for (int region = 0; region < 5; region++)
		CHECK_GE(region_result(&m, region, 0).total.passes, 10);
}
