// SPDX-License-Identifier: MIT OR Apache-2.0
/* Regions through libpmu_notify, and so through the Rust library too. */
#include <pmu_notify.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "worker.h"
#include "workload.h"

static struct pmu_notify *open_faults(uint32_t mode, uint64_t period)
{
	struct pmu_notify *monitor = pmu_notify_open(&(struct pmu_notify_options){
		.size = sizeof(struct pmu_notify_options), .mode = mode, .period = period,
		.scope = PMU_NOTIFY_SCOPE_ALL_CPUS, .events = "page-faults",
	});

	if (!monitor)
		FAIL("%s", pmu_notify_error());
	subject_load();
	return monitor;
}

#define SPANS(...)								\
	.size = sizeof(struct pmu_notify_regions),				\
	.spans = (struct pmu_notify_span[]){ __VA_ARGS__ },			\
	.nr_spans = LENGTH(((struct pmu_notify_span[]){ __VA_ARGS__ }))
#define TRY(monitor, ...) pmu_notify_attach_regions(monitor, &(struct pmu_notify_regions){ __VA_ARGS__ })

static struct pmu_notify_summary summary(struct pmu_notify *monitor, size_t region)
{
	struct pmu_notify_summary summary = { .size = sizeof(summary) };

	CHECK_EQ(pmu_notify_get_summary(monitor, region, 0, &summary), 0);
	return summary;
}

static void pass(size_t faults)
{
	subject(SUBJECT_BEGIN, 0);
	fault_pages(faults);
	subject(SUBJECT_END, 0);
}

TEST(every_kind_of_region_by_name)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_COUNT, 0);
	struct pmu_notify_bin bins[4];
	char first[64], last[64];
	int64_t value;

	snprintf(first, sizeof(first), "subject_line+%ld", subject(SUBJECT_LINE_OFFSET, 0));
	snprintf(last, sizeof(last), "subject:subject_line+%#lx", subject(SUBJECT_LINE_OFFSET, 99));
	CHECK_EQ(TRY(monitor, .pid = getpid(), SPANS(
		{ .begin = "outer" }, { .begin = "subject_run_100" }, { first, last, 0 },
		{ "syscalls:sys_enter_getcpu", "syscalls:sys_exit_getcpu", 0 },
		{ .begin = "later", .flags = PMU_NOTIFY_AS_AWAITED })), 0);
	CHECK_EQ(pmu_notify_start(monitor, 0), 0);
	in_child(pass, 1000);
	prefault();
	for (int faults = 1; faults <= 100; faults++)
		pass(faults);
	subject(SUBJECT_END, 0);
	subject(SUBJECT_FUNCTION, 100);
	subject(SUBJECT_LINES, 0);
	fault_in_kernel(6);
	CHECK_EQ(pmu_notify_stop(monitor, NULL, 0), 1);

	struct pmu_notify_summary s = summary(monitor, 0);

	CHECK(s.passes == 100 && s.sum == 5050 && s.min == 1 && s.median == 50 && s.max == 100);
	CHECK(s.missed == 1 && s.missed_by[PMU_NOTIFY_CAUSE_NO_BEGIN] == 1 && !s.state);
	CHECK(pmu_notify_get_percentile(monitor, 0, 0, 99, &value) == 1 && value == 99);
	CHECK_EQ(pmu_notify_get_histogram(monitor, 0, 0, bins, LENGTH(bins)), 100);
	CHECK(bins[3].min == 4 && bins[3].max == 4 && bins[3].passes == 1);
	CHECK(summary(monitor, 1).passes == 1 && summary(monitor, 2).passes == 1);
	CHECK(summary(monitor, 3).passes == 6 && summary(monitor, 3).sum == 6);
	CHECK_EQ(summary(monitor, 4).state, PMU_NOTIFY_SUMMARY_DETACHED);
	CHECK_EQ(pmu_notify_get_percentile(monitor, 4, 0, 50, &value), 0);
	CHECK_ERRNO(pmu_notify_get_percentile(monitor, 0, 0, 101, &value), EINVAL);
	CHECK_ERRNO(pmu_notify_get_histogram(monitor, 5, 0, NULL, 0), EINVAL);
}

struct heard {
	int64_t passes, faults, marks;
};

static void hear(const struct pmu_notify_sample *sample, void *arg)
{
	struct heard *heard = arg;
	int64_t value;

	CHECK_EQ(pmu_notify_sample_region(sample), 1);
	CHECK_EQ(pmu_notify_sample_region_value(sample, 1, &value), 0);
	CHECK_EQ(pmu_notify_sample_region_value(sample, 0, &value), 1);
	CHECK_EQ(sample->pid, getpid());
	CHECK_EQ(is_kernel_address(sample->ip), sample->flags == PMU_NOTIFY_IS_MARK);
	heard->marks += sample->flags == PMU_NOTIFY_IS_MARK;
	heard->passes += sample->flags == PMU_NOTIFY_IS_PASS;
	heard->faults += sample->flags == PMU_NOTIFY_IS_PASS ? value : 0;
}

TEST(passes_and_marks_are_drained)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_REGIONS, 0);
	struct heard heard = { 0 };

	CHECK_EQ(TRY(monitor, SPANS({ .begin = "exact" },
				    { "subject:outer", NULL, PMU_NOTIFY_AS_RECORDED })), 0);
	CHECK_EQ(pmu_notify_start(monitor, 0), 0);
	prefault();
	pass(3);
	pass(4);
	subject(SUBJECT_MARKS, 0);
	CHECK_EQ(pmu_notify_drain(monitor, hear, &heard), 0);
	CHECK(heard.passes == 2 && heard.faults == 7 && heard.marks == 2);
	CHECK_EQ(summary(monitor, 1).marks, 2);
}

static void keep_name(const char *name, void *names)
{
	strcat(strcat(names, name), " ");
}

static void keep_group(const struct pmu_notify_keyed *group, void *kept)
{
	if (group->number == 3)
		*(struct pmu_notify_keyed *)kept = *group;
}

static void keep_pass(const struct pmu_notify_dear_pass *pass, void *kept)
{
	CHECK(pass->nr_frames && is_kernel_address(pass->stack[0]));
	*(struct pmu_notify_dear_pass *)kept = *pass;
}

TEST(lists_groups_and_the_worst)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_COUNT, 0);
	struct pmu_notify_dear_pass dearest = { 0 };
	struct pmu_notify_keyed group = { 0 };
	char names[128] = "";

	CHECK_EQ(TRY(monitor, .key = PMU_NOTIFY_KEY_ARG1, .worst = 1, .visit = keep_name, .arg = names,
		     SPANS({ "subject_recur?e,subject_marks", NULL, PMU_NOTIFY_AS_LIST })), 0);
	CHECK_EQ(strcmp(names, "subject:subject_recurse subject_marks "), 0);
	CHECK_EQ(pmu_notify_start(monitor, 0), 0);
	subject(SUBJECT_RECURSE, 3);
	subject(SUBJECT_RECURSE, 4);
	CHECK_EQ(pmu_notify_get_groups(monitor, 0, 0, keep_group, &group), 4);
	CHECK(group.passes == 2 && !group.is_other);
	CHECK_EQ(pmu_notify_get_worst(monitor, 0, keep_pass, &dearest), 1);
	CHECK(dearest.flags == PMU_NOTIFY_PASS_IS_CALL && dearest.pid == (uint32_t)getpid());
	CHECK_EQ(pmu_notify_get_worst(monitor, 1, NULL, NULL), 0);
	CHECK_ERRNO(pmu_notify_get_tree(monitor, 0, NULL, NULL), EINVAL);
}

static void add_path(const struct pmu_notify_call_path *path, void *faults)
{
	*(int64_t *)faults += path->self;
	CHECK(path->parent >= 0 || (path->total == 7 && path->calls == 2));
}

TEST(a_tree)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_COUNT, 0);
	int64_t faults = 0;
	int attached;

	if (trees_crawl())
		SKIP("a probe on every function makes this kernel crawl");
	attached = TRY(monitor, .flags = PMU_NOTIFY_FOR_TREE, SPANS({ .begin = "outer" }));
	if (!(device_info().features & PMU_NOTIFY_FEATURE_FPROBES)) {
		CHECK_ERRNO(attached, EOPNOTSUPP);
		return;
	}
	CHECK_EQ(pmu_notify_start(monitor, 0), 0);
	prefault();
	pass(3);
	pass(4);
	CHECK_GT(pmu_notify_get_tree(monitor, 0, add_path, &faults), 2);
	CHECK_EQ(faults, 7);
}

static void count_overflows(const struct pmu_notify_sample *sample, void *count)
{
	*(uint64_t *)count += sample->overflows;
}

TEST(a_handler_within_a_region)
{
	struct pmu_notify_statistics statistics = { .size = sizeof(statistics) };
	struct pmu_notify *monitor;
	uint64_t heard = 0;

	subject_load();
	monitor = pmu_notify_open(&(struct pmu_notify_options){
		.size = sizeof(struct pmu_notify_options), .mode = PMU_NOTIFY_MODE_IMMEDIATE, .period = 1,
		.events = "page-faults:u", .handler = count_overflows, .arg = &heard,
		.within = &(struct pmu_notify_regions){ SPANS({ .begin = "outer" }) },
	});
	CHECK(monitor);
	prefault();
	CHECK_EQ(pmu_notify_start(monitor, 0), 0);
	fault_pages(30);
	pass(5);
	CHECK_EQ(pmu_notify_stop(monitor, NULL, 0), 1);
	CHECK_EQ(heard, 5);
	CHECK_EQ(pmu_notify_get_statistics(monitor, &statistics), 0);
	CHECK_GE(statistics.suppressed, 30);
}

#define CHECK_SAYS(call, error, words)				\
	do {							\
		CHECK_ERRNO(call, error);			\
		if (!strstr(pmu_notify_error(), words))		\
			FAIL("%s", pmu_notify_error());		\
	} while (0)

TEST(a_bad_region_is_named)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_COUNT, 0);

	module_load("client", "");
	CHECK_SAYS(TRY(monitor, SPANS({ .begin = "exact" }, { .begin = "absent" })), ENOENT, "absent");
	CHECK_SAYS(TRY(monitor, SPANS({ .begin = "outer" })), ENOTUNIQ, "module:name");
	CHECK_SAYS(TRY(monitor, SPANS({ .begin = "cleanup_module" })), ENOTUNIQ, "subject:cleanup_module");
	CHECK_SAYS(TRY(monitor, SPANS({ .begin = "get_kprobe" })), EINVAL, "no probe");
	CHECK_SAYS(TRY(monitor, SPANS({ "sched:sched_switch", "sched:absent", 0 })), ENOENT, "sched:absent");
	CHECK_SAYS(TRY(monitor, SPANS({ "exact", NULL, PMU_NOTIFY_AS_RECORDED })), EINVAL, "ring");
	CHECK_SAYS(TRY(monitor, SPANS({ "a", "b", PMU_NOTIFY_AS_MARKER })), EINVAL, "flags");
	CHECK_SAYS(TRY(monitor, SPANS({ 0 })), EINVAL, "NULL");
	CHECK_SAYS(pmu_notify_attach_regions(monitor, NULL), EINVAL, "NULL");
	CHECK_EQ(TRY(monitor, SPANS({ .begin = "exact" })), 0);
}

static void count_subject(const char *name, void *found)
{
	*(int *)found += !strncmp(name, "subject:", strlen("subject:"));
}

TEST(markers_and_names)
{
	struct pmu_notify *monitor = open_faults(PMU_NOTIFY_MODE_KERNEL, 10);
	struct pmu_notify *other = open_faults(PMU_NOTIFY_MODE_COUNT, 0);
	int found = 0;

	CHECK_GE(pmu_notify_list_markers(NULL, NULL), 3);
	CHECK_GE(pmu_notify_list_markers(count_subject, &found), 3);
	CHECK_EQ(found, 3);
	CHECK_EQ(pmu_notify_set_name(monitor, "feed"), 0);
	CHECK_SAYS(pmu_notify_set_name(other, "feed"), EEXIST, "name");
	CHECK_SAYS(pmu_notify_set_name(other, NULL), EINVAL, "name");
}
