// SPDX-License-Identifier: MIT OR Apache-2.0
/* A mark costs the pass around it next to nothing, whatever else is asked of the monitor. */
#include <stdio.h>

#include "regions.h"
#include "worker.h"

#define PASSES 51
#define MARKS 10
#define LENGTH_OF_PASS 201
#define ERROR_PER_MARK 4

static void make_passes(size_t passes)
{
	while (passes--)
		subject(SUBJECT_MARKED_PASS, 0);
}

/* The first region is around the marks, and the first counter is of instructions. */
static void check(struct monitor m, struct pmu_notify_attach attach, long margin)
{
	subject_load();
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	if (attach.call.flags & PMU_NOTIFY_ATTACH_DESCENDANTS)
		in_child(make_passes, PASSES);
	else
		make_passes(PASSES);
	struct result r = region_result(&m, 0, 0);

	printf("flags %#x: median %ld\n", attach.call.flags, r.median);
	CHECK_PASSES(r, PASSES, LENGTH_OF_PASS, MARKS * ERROR_PER_MARK + margin);
	CHECK_EQ(region_result(&m, 1, 0).total.marks, PASSES * MARKS);
	monitor_close(&m);
}

static void check_every_shape(struct pmu_notify_region around, long margin)
{
	const uint32_t process = PMU_NOTIFY_ATTACH_PROCESS, record = PMU_NOTIFY_REGION_RECORD;
	const uint32_t filters[] = { 0, process, process | PMU_NOTIFY_ATTACH_DESCENDANTS };
	struct pmu_notify_region marks = marker("subject:outer");

	for (size_t i = 0; i < LENGTH(filters); i++) {
		struct pmu_notify_attach plain = ATTACH(REGIONS(around, marks), .call.flags = filters[i]);
		struct pmu_notify_attach recorded = ATTACH(
			REGIONS(with_flags(around, record), with_flags(marks, record)),
			.call.flags = filters[i]);

		check(MONITOR(EVENTS(exact_instructions()), ON_ALL_CPUS), plain, margin);
		check(MONITOR(EVENTS(exact_instructions(), all_faults()), ON_ALL_CPUS), plain, margin);
		/* The second ring fills, and a mark that finds no room takes another path. */
		check(MONITOR(EVENTS(exact_instructions()), ON_ALL_CPUS, .ring_size = 1 << 16), plain,
		      margin);
		check(MONITOR(EVENTS(exact_instructions(), all_faults()), ON_ALL_CPUS,
			      .ring_size = 1 << 12), recorded, margin);
	}
}

TEST(in_a_marker)
{
	check_every_shape(marker("exact"), 0);
}

TEST(in_a_function)
{
	check_every_shape(function("subject_marked_pass"), 10);
}

TEST(in_rust)
{
	struct monitor m = regions_start(exact_instructions(), ATTACH(REGIONS(
		with_flags(marker("rust_marks"), PMU_NOTIFY_REGION_WAIT))));

	module_load("rusty", "");
	struct result r = region_result(&m, 0, 0);

	printf("median %ld\n", r.median);
	CHECK_PASSES(r, PASSES, 200, 2 * ERROR_PER_MARK + 2);
}
