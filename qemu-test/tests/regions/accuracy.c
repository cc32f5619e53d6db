// SPDX-License-Identifier: MIT OR Apache-2.0
/* Regions of known lengths, by every kind of point. Without icount, only passes are counted. */
#include <stdio.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "workload.h"

#define PASSES 51

static const long lengths[] = { 0, 100, 10000 };

/* Where instructions are not exact, the page faults are: there are none. */
static struct pmu_notify_event measure(void)
{
	return test_icount() ? exact_instructions() : all_faults();
}

static void check(const struct monitor *m, uint32_t region, long length, long margin)
{
	struct result r = region_result(m, region, 0);

	printf("%ld instructions: median %ld, overhead %lld\n", length, r.median, r.total.overhead);
	CHECK_PASSES(r, PASSES, test_icount() ? length : 0, test_icount() ? margin : 0);
	CHECK_EQ(r.total.state, 0);
	CHECK_EQ(r.total.overhead > 0, test_icount());
}

static void repeat(enum subject_call call, long number)
{
	for (int pass = 0; pass < PASSES; pass++)
		subject(call, number);
}

TEST(markers_in_c)
{
	subject_load();
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(marker("subject:exact"))));

	for (size_t i = 0; i < LENGTH(lengths); i++) {
		monitor_reset(&m);
		repeat(SUBJECT_MARKER, lengths[i]);
		check(&m, 0, lengths[i], 2);
	}
}

TEST(markers_in_rust)
{
	uint32_t wait = PMU_NOTIFY_REGION_WAIT;
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(
		with_flags(marker("rust_0"), wait), with_flags(marker("rust_100"), wait),
		with_flags(marker("rust_10000"), wait))));

	module_load("rusty", "");
	for (size_t i = 0; i < LENGTH(lengths); i++)
		check(&m, i, lengths[i], 2);
}

TEST(markers_in_built_in_code)
{
	const char *run = "/sys/module/builtin_marker/parameters/run";

	if (test_native() || access(run, W_OK))
		SKIP("this kernel was not built with qemu-test/builtin");
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(marker("vmlinux:builtin"))));

	for (size_t i = 0; i < LENGTH(lengths); i++) {
		char text[16];

		snprintf(text, sizeof(text), "%ld", lengths[i]);
		monitor_reset(&m);
		for (int pass = 0; pass < PASSES; pass++)
			write_text(text, "%s", run);
		check(&m, 0, lengths[i], 2);
	}
}

TEST(functions_in_c)
{
	subject_load();
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(
		function("subject_run_0"), function("subject:subject_run_100"),
		function("subject_run_10000"))));

	for (size_t i = 0; i < LENGTH(lengths); i++) {
		repeat(SUBJECT_FUNCTION, lengths[i]);
		check(&m, i, lengths[i], 10);
	}
}

/* Ftrace does not see Rust, so these are kretprobes on every kernel. */
TEST(functions_in_rust)
{
	module_load("rusty", "");
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(
		function("rusty_run_0"), function("rusty_run_100"), function("rusty_run_10000"))));

	/* It runs them as it goes. */
	module_unload("rusty");
	for (size_t i = 0; i < LENGTH(lengths); i++) {
		struct result r = region_result(&m, i, 0);

		CHECK_PASSES(r, PASSES, test_icount() ? lengths[i] : 0, test_icount() ? 10 : 0);
		CHECK_EQ(r.total.state, PMU_NOTIFY_RESULT_DETACHED);
	}
}

/* The way into the second function is inside the pass, and is a trap where ftrace has no site. */
TEST(from_return_to_return_in_rust)
{
	need_icount();
	module_load("rusty", "");
	struct monitor m = regions_start(exact_instructions(), ATTACH(REGIONS(
		between(return_of("rusty_run_0"), return_of("rusty_run_100")))));

	module_unload("rusty");
	CHECK_PASSES(region_result(&m, 0, 0), PASSES, 100, 10);
	CHECK_EQ(region_result(&m, 0, 0).total.state, PMU_NOTIFY_RESULT_DETACHED);
}

static void check_pair(struct pmu_notify_point begin, struct pmu_notify_point end, long length)
{
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(between(begin, end))));

	repeat(SUBJECT_LINES, 0);
	check(&m, 0, length, 10);
	monitor_close(&m);
}

TEST(from_instruction_to_instruction)
{
	const char *line = "subject:subject_line", *jumps = "subject_jumps";

	for (size_t i = 0; i < LENGTH(lengths); i++)
		check_pair(instruction(line, subject(SUBJECT_LINE_OFFSET, 0)),
			   instruction(line, subject(SUBJECT_LINE_OFFSET, lengths[i] + 1)), lengths[i]);
	check_pair(instruction(jumps, subject(SUBJECT_JUMP_OFFSET, 0)),
		   instruction(NULL, symbol_address(jumps) + subject(SUBJECT_JUMP_OFFSET, 101)), 100);
}

/* On x86 the kernel wraps a kprobe that it could optimise. Near a function's end it cannot. */
TEST(an_instruction_costs_the_same_anywhere)
{
	const long ends[] = { 300, 1400, 9990, 9998, 9999, 10000 };
	const char *line = "subject:subject_line";

	for (size_t i = 0; i < LENGTH(ends); i++)
		check_pair(instruction(line, subject(SUBJECT_LINE_OFFSET, 0)),
			   instruction(line, subject(SUBJECT_LINE_OFFSET, ends[i] + 1)), ends[i]);
}

static struct monitor pass_three_entries(struct pmu_notify_attach attach)
{
	struct monitor m = regions_start(exact_instructions(), attach);

	for (int pass = 0; pass < PASSES; pass++) {
		for (size_t i = 0; i < LENGTH(lengths); i++)
			subject(SUBJECT_FUNCTION, lengths[i]);
	}
	return m;
}

TEST(regions_that_meet_at_a_point_do_not_overlap)
{
	struct pmu_notify_point middle = instruction("subject_run_100", 0);
	struct pmu_notify_region halves[] = {
		between(instruction("subject_run_0", 0), middle),
		between(middle, instruction("subject_run_10000", 0)),
	};
	struct monitor m;
	int64_t alone[2];

	need_icount();
	subject_load();
	for (int i = 0; i < 2; i++) {
		m = pass_three_entries(ATTACH(REGIONS(halves[i])));
		alone[i] = region_result(&m, 0, 0).median;
		monitor_close(&m);
	}
	m = pass_three_entries(ATTACH(REGIONS(halves[0], halves[1])));
	for (int i = 0; i < 2; i++)
		CHECK_PASSES(region_result(&m, i, 0), PASSES, alone[i], 30);
}

TEST(from_tracepoint_to_tracepoint)
{
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(between(
		tracepoint("syscalls/sys_enter_getcpu"), tracepoint("syscalls/sys_exit_getcpu")))));

	fault_in_kernel(PASSES);
	CHECK_PASSES(region_result(&m, 0, 0), PASSES, 1, 0);
}

TEST(from_a_tracepoint_to_itself)
{
	struct pmu_notify_point point = tracepoint(GETPPID_TRACEPOINT);
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(between(point, point))));

	for (int pass = 0; pass <= PASSES; pass++) {
		call_getppid(1);
		fault_pages(7);
	}
	struct result r = region_result(&m, 0, 0);

	CHECK_EQ(r.total.passes, PASSES);
	CHECK_EQ(r.median, 7);
	CHECK_EQ(MISSED(r, NO_BEGIN), 1);
}

TEST(from_a_tracepoint_to_an_instruction)
{
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(between(
		tracepoint(GETPPID_TRACEPOINT),
		instruction("subject_line", subject(SUBJECT_LINE_OFFSET, 0))))));

	for (int pass = 0; pass < PASSES; pass++) {
		call_getppid(1);
		fault_pages(3);
		subject(SUBJECT_LINES, 0);
	}
	CHECK_PASSES(region_result(&m, 0, 0), PASSES, 3, 0);
	CHECK_EQ(region_result(&m, 0, 0).total.state, 0);
}

TEST(each_counter_is_calibrated)
{
	struct monitor m = MONITOR(EVENTS(all_faults(), with_kernel(event_cycles(0)),
					  exact_instructions(), event_instructions(0)), ON_ALL_CPUS);

	subject_load();
	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(marker("exact"), function("subject_run_100"))));
	monitor_start(&m);
	repeat(SUBJECT_MARKER, 100);
	repeat(SUBJECT_FUNCTION, 100);
	for (int region = 0; region < 2; region++) {
		CHECK_PASSES(region_result(&m, region, 0), PASSES, 0, 0);
		CHECK_PASSES(region_result(&m, region, 1), PASSES, 100, region ? 10 : 2);
		CHECK_PASSES(region_result(&m, region, 2), PASSES, 100, region ? 10 : 2);
		/* This one counts user mode. */
		CHECK_PASSES(region_result(&m, region, 3), PASSES, 0, 0);
	}
}

TEST(an_outer_pass_is_not_charged_for_measuring_an_inner)
{
	subject_load();
	struct monitor m = regions_start(measure(), ATTACH(REGIONS(marker("outer"), marker("inner"))));

	repeat(SUBJECT_NEST, 0);
	check(&m, 0, 1100, 4);
	check(&m, 1, 1000, 2);
}

TEST(a_function_is_not_charged_for_measuring_itself)
{
	int64_t least[2];

	subject_load();
	struct monitor m = regions_start(exact_instructions(),
					 ATTACH(REGIONS(function("subject_recurse"))));

	for (int i = 0; i < 2; i++) {
		int depth = i ? 10 : 1;

		least[i] = INT64_MAX;
		for (int try = 0; try < 3; try++) {
			monitor_reset(&m);
			subject(SUBJECT_RECURSE, depth);
			struct result r = region_result(&m, 0, 0);

			CHECK_EQ(r.total.passes, depth);
			least[i] = r.total.max < least[i] ? r.total.max : least[i];
		}
	}
	CHECK_NEAR(least[0], 110, 10);
	CHECK_NEAR(least[1], 10 * least[0], 100);
}

TEST(the_histogram_has_every_pass)
{
	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("outer"))));

	prefault();
	for (int faults = 0; faults <= 300; faults += 3) {
		subject(SUBJECT_BEGIN, 0);
		fault_pages(faults);
		subject(SUBJECT_END, 0);
	}
	struct result r = region_result(&m, 0, 0);

	CHECK_PASSES(r, 101, 150, 0);
	CHECK_EQ(r.total.min, 0);
	CHECK_EQ(r.total.max, 300);
	CHECK_EQ(r.total.sum, 101 * 150);
}
