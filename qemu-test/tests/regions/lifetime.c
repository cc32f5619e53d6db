// SPDX-License-Identifier: MIT OR Apache-2.0
/* Modules that come and go. The harness fails a test that leaves an error in the kernel's log. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "stock.h"

static void wait_for_passes(const struct monitor *m, uint32_t region)
{
	uint64_t before = region_result(m, region, 0).total.passes;

	while (region_result(m, region, 0).total.passes < before + 10)
		usleep(2000);
}

static bool is_detached(const struct monitor *m, uint32_t region)
{
	return region_result(m, region, 0).total.state & PMU_NOTIFY_RESULT_DETACHED;
}

static struct monitor listen_to_load(void)
{
	struct monitor m = MONITOR(EVENTS(all_faults(), with_kernel(event_time(0))), ON_ALL_CPUS,
				   .ring_size = 1 << 14);

	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(
		with_flags(marker("outer"), PMU_NOTIFY_REGION_RECORD), marker("inner"),
		function("subject_recurse"), between(instruction("subject_marks", 0),
						     tracepoint("timer/hrtimer_cancel")))));
	monitor_start(&m);
	for (int region = 0; region < 3; region++)
		wait_for_passes(&m, region);
	return m;
}

/* Bit 0 of an order says whether the subject comes first, and bit 1 whether it goes first. */
static void come_and_go(int first_order, int last_order)
{
	if (test_native())
		SKIP("pmu_notify.ko must stay loaded");
	module_unload("pmu_notify");
	for (int order = first_order; order <= last_order; order++) {
		bool subject_comes_first = order & 1, subject_goes_first = order & 2;

		if (subject_comes_first)
			module_load("subject", "load=1");
		module_load_for_good("pmu_notify");
		if (!subject_comes_first)
			module_load("subject", "load=1");
		struct monitor m = listen_to_load();

		if (subject_goes_first) {
			module_unload("subject");
			for (int region = 0; region < 4; region++)
				CHECK(is_detached(&m, region));
		}
		monitor_close(&m);
		module_unload("pmu_notify");
		if (!subject_goes_first) {
			usleep(10000);
			module_unload("subject");
		}
	}
	module_load_for_good("pmu_notify");
}

TEST(both_modules_come_and_go_in_every_order)
{
	come_and_go(0, 3);
}

TEST_SMP(both_modules_come_and_go_on_four_cpus)
{
	come_and_go(1, 2);
}

TEST(a_marker_follows_its_module)
{
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(
		with_flags(marker("subject:exact"), PMU_NOTIFY_REGION_WAIT))));

	for (int round = 1; round <= 3; round++) {
		CHECK(is_detached(&m, 0));
		subject(SUBJECT_MARKER, 0);
		CHECK(!is_detached(&m, 0));
		subject_unload();
		CHECK_PASSES(region_result(&m, 0, 0), round, 0, 0);
	}
}

TEST(start_stop_and_reset_act_on_regions)
{
	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(marker("exact"))));
	struct monitor other = regions_start(all_faults(), ATTACH(REGIONS(marker("exact"))));

	subject(SUBJECT_MARKER, 0);
	monitor_stop(&m);
	subject(SUBJECT_MARKER, 0);
	monitor_start(&m);
	subject(SUBJECT_MARKER, 0);
	CHECK_PASSES(region_result(&m, 0, 0), 2, 0, 0);
	monitor_stop(&m);
	monitor_start_with(&m, PMU_NOTIFY_START_RESET);
	subject(SUBJECT_MARKER, 0);
	CHECK_PASSES(region_result(&m, 0, 0), 1, 0, 0);
	monitor_reset(&m);
	CHECK_PASSES(region_result(&m, 0, 0), 0, 0, 0);

	monitor_teardown(&m);
	CHECK_REFUSED(m.fd, RESULT, &ARGUMENT(result), EBADFD, TORN_DOWN, -1);
	subject(SUBJECT_MARKER, 0);
	CHECK_PASSES(region_result(&other, 0, 0), 5, 0, 0);
}

TEST(calibration_shows_in_no_count)
{
	struct monitor m = MONITOR(EVENTS(with_kernel(event_time(0))), ON_ALL_CPUS);

	subject_load();
	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(marker("exact"))));
	CHECK_EQ(monitor_read(&m).values[0].count, 0);
	CHECK_EQ(monitor_read(&m).values[0].state, PMU_NOTIFY_VALUE_NEVER_RAN);
	CHECK_PASSES(region_result(&m, 0, 0), 0, 0, 0);
}

static int count_markers(const char *module)
{
	struct pmu_notify_marker_name names[64];
	struct pmu_notify_markers markers = ARGUMENT(markers);
	int fd = device_open(), found = 0;
	uint32_t all;

	CHECK_CALL(fd, MARKERS, &markers);
	all = markers.nr_names;
	markers = ARGUMENT(markers, .names = (uintptr_t)names, .max_names = LENGTH(names));
	CHECK_CALL(fd, MARKERS, &markers);
	CHECK_EQ(markers.nr_names, all);
	for (uint32_t i = 0; i < all && i < LENGTH(names); i++)
		found += !strcmp((char *)names[i].module, module) &&
			 strstr("exact outer inner builtin", (char *)names[i].name);
	close(fd);
	return found;
}

TEST(markers_are_listed)
{
	subject_load();
	CHECK_EQ(count_markers("subject"), 3);
	CHECK_EQ(count_markers(""), !access("/sys/module/builtin_marker", F_OK));
	subject_unload();
	CHECK_EQ(count_markers("subject"), 0);
}

/* Whether a callback of ftrace at that function may change the IP. */
static bool may_redirect(const char *function)
{
	FILE *list = fopen("/sys/kernel/tracing/enabled_functions", "re");
	char line[512], name[512];

	CHECK(list);
	while (fgets(line, sizeof(line), list)) {
		if (sscanf(line, "%511s", name) == 1 && !strcmp(name, function)) {
			fclose(list);
			return strstr(line, " I ");
		}
	}
	fclose(list);
	return false;
}

/*
 * A kprobe with a post handler would move the other to ftrace's callback that may change the IP.
 * Older kernels forget that move, and go on calling the last of the kprobes after it is freed.
 */
TEST(anothers_kprobe_is_left_as_it_was)
{
	const char *name = "subject_run_100";
	struct pmu_notify_region kinds[] = {
		function(name), between(instruction(name, 0), return_of(name)),
	};

	subject_load();
	tracing_append("kprobe_events", "p:other/probe subject_run_100\n");
	int other = stock_open(stock_attr(event_tracepoint("other/probe", 0)), 0, -1);

	for (size_t i = 0; i < LENGTH(kinds); i++) {
		struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(kinds[i])));

		subject(SUBJECT_FUNCTION, 100);
		CHECK(!may_redirect(name));
		CHECK_PASSES(region_result(&m, 0, 0), 1, 0, 0);
		CHECK_EQ(stock_read(other).count, i + 1);
		monitor_close(&m);
	}
	close(other);
	tracing_append("kprobe_events", "-:other/probe\n");
}
