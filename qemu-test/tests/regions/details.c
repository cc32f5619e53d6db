// SPDX-License-Identifier: MIT OR Apache-2.0
/* The ioctls for groups, worst passes, trees, many regions, and overflows within a region. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "audit.h"
#include "machine.h"
#include "recipe.h"
#include "regions.h"
#include "worker.h"
#include "workload.h"

#define LIST(flag, array) ARGUMENT(result, .call.flags = PMU_NOTIFY_LIST_##flag, .items = (uintptr_t)(array), \
				   .item_size = sizeof((array)[0]), .max_items = LENGTH(array))
#define OUTER(...) ATTACH(REGIONS(marker("outer")), __VA_ARGS__)

static void need_fprobes(void)
{
	if (!(device_info().features & PMU_NOTIFY_FEATURE_FPROBES))
		SKIP("this kernel's fprobes cannot follow every function");
	if (trees_crawl())
		SKIP("a probe on every function makes this kernel crawl");
}

static void pass(size_t faults)
{
	subject(SUBJECT_BEGIN, 0);
	fault_pages(faults);
	subject(SUBJECT_END, 0);
}

TEST(lists_give_what_fits_and_a_reset_empties_them)
{
	struct pmu_notify_worst worst[3] = { [2].tid = 77 };
	struct pmu_notify_result dearest = LIST(WORST, worst);
	struct pmu_notify_group groups[2];
	struct pmu_notify_result keys = LIST(GROUPS, groups), group;
	struct monitor m;

	subject_load();
	m = regions_start(all_faults(), OUTER(.worst = 3, .by = PMU_NOTIFY_BY_PID));
	prefault();
	for (int i = 0; i < 10; i++)
		pass(i * 7 % 10);
	dearest.max_items = 2;
	CHECK_CALL(m.fd, RESULT, &dearest);
	CHECK(dearest.nr_items == 3 && worst[0].values[0] == 9 && worst[1].values[0] == 8);
	CHECK(worst[0].tid == (uint32_t)gettid() && worst[2].tid == 77);
	CHECK(!(worst[0].flags & PMU_NOTIFY_WORST_CALL) && worst[0].nr_frames > 1);

	CHECK_CALL(m.fd, RESULT, &keys);
	CHECK(keys.nr_items == 1 && groups[0].key[0] == (uint64_t)getpid());
	group = ARGUMENT(result, .group = groups[0].group);
	CHECK_CALL(m.fd, RESULT, &group);
	CHECK(group.passes == 10 && group.sum == 45);

	monitor_reset(&m);
	CHECK_REFUSED(m.fd, RESULT, &group, EINVAL, DETAILS, -1);
	pass(1);
	CHECK_CALL(m.fd, RESULT, &dearest);
	CHECK(dearest.nr_items == 1 && worst[0].values[0] == 1);
}

TEST(details_that_make_no_sense_are_refused)
{
	struct pmu_notify_event time = { .type = PMU_NOTIFY_TYPE_TIME };
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
	struct pmu_notify_node nodes[1];
	struct pmu_notify_result result = LIST(NODES, nodes);

	subject_load();
	CHECK_REFUSED(device_open(), CONFIGURE, &CONFIG(EVENTS(time)), EINVAL, TIME, 0);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.worst = PMU_NOTIFY_MAX_WORST + 1), EINVAL, DETAILS, -1);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.by = PMU_NOTIFY_BY_ARG6 + 1), EINVAL, DETAILS, -1);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.by = PMU_NOTIFY_BY_PID, .max_groups = PMU_NOTIFY_MAX_GROUPS + 1),
		      EINVAL, DETAILS, -1);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.by = PMU_NOTIFY_BY_RETVAL), EINVAL, NO_CALL, 0);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.tree_depth = 1), EINVAL, RESERVED, -1);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.above = 1), EINVAL, RESERVED, -1);
	CHECK_CALL(m.fd, ATTACH, &OUTER());
	CHECK_REFUSED(m.fd, RESULT, &result, EINVAL, DETAILS, -1);
	result.item_size = 8;
	CHECK_REFUSED(m.fd, RESULT, &result, EINVAL, SIZE, -1);
	result.call.flags |= PMU_NOTIFY_LIST_WORST;
	CHECK_REFUSED(m.fd, RESULT, &result, EINVAL, FLAGS, -1);
}

TEST(arguments_and_stacks_are_only_for_those_who_may_profile_the_kernel)
{
	struct pmu_notify_worst worst[1] = { 0 };
	struct pmu_notify_group groups[1] = { 0 };
	struct pmu_notify_node nodes[1];
	struct monitor roots;

	roots = regions_start(all_faults(), ATTACH(REGIONS(function("vfs_read")), .worst = 1, .by = PMU_NOTIFY_BY_ARG1));
	read_number("/proc/uptime");
	become_user(USER_ID, false);
	CHECK_REFUSED(roots.fd, RESULT, &LIST(WORST, worst), EACCES, PERFMON_KERNEL, -1);
	CHECK_REFUSED(roots.fd, RESULT, &LIST(GROUPS, groups), EACCES, PERFMON_KERNEL, -1);
	CHECK_REFUSED(roots.fd, RESULT, &LIST(NODES, nodes), EACCES, PERFMON_KERNEL, -1);
	CHECK(!worst[0].args[0] && !groups[0].key[0]);
	CHECK_GT(region_result(&roots, 0, 0).total.passes, 0);
}

TEST_ALONE(a_lockdown_hides_them_too)
{
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(function("vfs_read")), .worst = 1));
	struct pmu_notify_worst worst[1];

	write_text("confidentiality", "/sys/kernel/security/lockdown");
	CHECK_REFUSED(m.fd, RESULT, &LIST(WORST, worst), EPERM, LOCKDOWN, -1);
}

TEST(a_probe_in_a_program_needs_more_than_cap_perfmon)
{
	struct pmu_notify_region region = function("/proc/self/exe");

	if (access("/sys/bus/event_source/devices/uprobe", F_OK))
		SKIP("this kernel has no uprobes");
	region.begin.kind = PMU_NOTIFY_POINT_USER_FUNCTION;
	open_device_to_all();
	become_user(USER_ID, true);
	CHECK_REFUSED(MONITOR(EVENTS(all_faults()), ON_ALL_CPUS).fd, ATTACH, &ATTACH(REGIONS(region)),
		      EACCES, ADMIN, 0);
}

TEST(a_child_of_vfork_leaves_its_parents_probe_alone)
{
	struct monitor m;
	struct place place;
	pid_t child;

	recipes_prepare();
	if (!place_in_program(&place))
		SKIP("this kernel has no uprobes");
	m = regions_start(all_faults(), ATTACH(REGIONS(place_region(&place)), .call.flags = PMU_NOTIFY_ATTACH_PROCESS));
	child = vfork();
	if (!child) {
		call_getppid(1);
		_exit(0);
	}
	wait_for_child(child);
	call_getppid(1);
	CHECK_EQ(region_result(&m, 0, 0).total.passes, 1);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	(void)number;
	signals++;
}

TEST(signals_come_only_from_within)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .call.flags = PMU_NOTIFY_CONFIG_WITHIN);
	struct pmu_notify_result result = ARGUMENT(result);
	struct pmu_notify_stats stats;

	subject_load();
	signal(SIGPROF, count_signal);
	raise(SIGPROF);
	CHECK_REFUSED(m.fd, ATTACH, &OUTER(.worst = 1), EINVAL, DETAILS, -1);
	CHECK_CALL(m.fd, ATTACH, &OUTER());
	prefault();
	pass(1);
	monitor_start(&m);
	fault_pages(20);
	pass(5);
	fault_pages(20);
	monitor_stop(&m);
	stats = monitor_check_identity(&m);
	CHECK(signals == 1 + 5 && stats.delivered == 5 && stats.suppressed == 40);
	CHECK_CALL(m.fd, RESULT, &result);
	CHECK(result.passes == 1 && all_passes(&result) == 1);
}

static void sleep_in_the_subject(size_t unused)
{
	(void)unused;
	subject(SUBJECT_SLEEP, 0);
}

TEST(a_tree_may_go_while_a_task_is_inside_it)
{
	struct pmu_notify_attach attach = OUTER(.call.flags = PMU_NOTIFY_ATTACH_TREE);
	struct pmu_notify_node nodes[8];
	struct pmu_notify_result result = LIST(NODES, nodes);
	struct worker sleeper;
	struct monitor m;

	need_fprobes();
	subject_load();
	sleeper = worker_thread();
	for (int closes = 0; closes < 2; closes++) {
		m = regions_start(all_faults(), attach);
		worker_begin(&sleeper, sleep_in_the_subject, 0);
		while (!subject(SUBJECT_SLEEPERS, 0))
			usleep(1000);
		if (closes)
			monitor_close(&m);
		else
			monitor_reset(&m);
		subject(SUBJECT_WAKE, 0);
		worker_wait(&sleeper);
		if (closes)
			break;
		pass(3);
		monitor_stop(&m);
		CHECK_CALL(m.fd, RESULT, &result);
		CHECK(nodes[PMU_NOTIFY_NODE_ROOT].calls == 1 && result.sum == 3 && result.nr_items > 2);
		monitor_close(&m);
	}
	worker_end(&sleeper);
}

/* The kernel knows an fprobe by its address, which a later one may get. */
TEST(a_return_that_outlives_its_probe_is_ignored)
{
	struct monitor keeper, m;
	struct worker sleeper;

	need_fprobes();
	subject_load();
	sleeper = worker_thread();
	keeper = regions_start(all_faults(), ATTACH(REGIONS(function("subject_marks"))));
	m = regions_start(all_faults(), ATTACH(REGIONS(function("subject_sleep"))));
	worker_begin(&sleeper, sleep_in_the_subject, 0);
	while (!subject(SUBJECT_SLEEPERS, 0))
		usleep(1000);
	monitor_close(&m);
	m = regions_start(all_faults(), ATTACH(REGIONS(marker("exact")), .call.flags = PMU_NOTIFY_ATTACH_TREE));
	subject(SUBJECT_WAKE, 0);
	worker_wait(&sleeper);
	subject(SUBJECT_MARKER, 100);
	CHECK_PASSES(region_result(&m, 0, 0), 1, 0, 0);
	worker_end(&sleeper);
	monitor_close(&keeper);
}

// BOOT: cpus=2 possible_cpus=64
TEST_ALONE(two_thousand_regions_fit_in_256_mib)
{
	struct monitor m = MONITOR(EVENTS(all_faults(), event_switches(0)), ON_ALL_CPUS);
	struct pmu_notify_attach attach;
	long before, grown;

	need_fprobes();
	attach = many_functions(2000, "vfs_read");
	before = kernel_kilobytes();
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	grown = kernel_kilobytes() - before;
	printf("%ld KiB\n", grown);
	CHECK_LE(grown, 256 << 10);
	read_number("/proc/uptime");
	CHECK_GT(region_result(&m, 0, 1).total.passes, 0);
}
