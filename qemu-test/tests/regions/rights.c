// SPDX-License-Identifier: MIT OR Apache-2.0
/* Who may have regions, and how many. */
#include <sched.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 16)

static struct pmu_notify_region getppid_call(void)
{
	return between(tracepoint(GETPPID_TRACEPOINT), tracepoint("syscalls/sys_exit_getppid"));
}

static void check_refused(int fd)
{
	CHECK_REFUSED(fd, ATTACH, &ATTACH(REGIONS(function("schedule"))), EACCES, PERFMON_KERNEL, -1);
	/* Nor does a refusal tell which addresses are the kernel's text. */
	CHECK_REFUSED(fd, ATTACH, &ATTACH(REGIONS(between(instruction("no_such_symbol", 0),
							 instruction("schedule", 0)))),
		      EACCES, PERFMON_KERNEL, -1);
	CHECK_REFUSED(fd, ATTACH, &ATTACH(REGIONS(with_flags(marker("any"), PMU_NOTIFY_REGION_WAIT))),
		      EACCES, PERFMON_KERNEL, -1);
	CHECK_REFUSED(fd, SET_NAME, &ARGUMENT(name, .name = "mine"), EACCES, PERFMON_KERNEL, -1);
}

TEST(cap_perfmon_is_enough)
{
	struct pmu_notify_region region = getppid_call();
	struct monitor m;

	open_device_to_all();
	become_user(USER_ID, true);
	m = regions_start(all_faults(), ATTACH(REGIONS(region), .call.flags = PMU_NOTIFY_ATTACH_PROCESS));
	CHECK_CALL(m.fd, SET_NAME, &ARGUMENT(name, .name = "perfmon"));
	call_getppid(5);
	CHECK_PASSES(region_result(&m, 0, 0), 5, 0, 0);
}

TEST(a_user_has_none_even_with_roots_monitor)
{
	struct monitor roots = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);

	open_device_to_all();
	become_user(USER_ID, false);
	check_refused(roots.fd);
	check_refused(MONITOR(EVENTS(event_faults(0))).fd);
	if (unshare(CLONE_NEWUSER))
		SKIP("this machine allows no user namespaces");
	check_refused(roots.fd);
}

TEST(a_users_file_has_none_in_roots_hands)
{
	int fd;

	open_device_to_all();
	CHECK_EQ(seteuid(USER_ID), 0);
	fd = MONITOR(EVENTS(event_faults(0))).fd;
	CHECK_EQ(seteuid(0), 0);
	check_refused(fd);
}

static void check_pass_is_of_pid_1(const struct pmu_notify_record *record, void *unused)
{
	const struct pmu_notify_record_region *pass = (const void *)record;

	(void)unused;
	CHECK_EQ(record->type, PMU_NOTIFY_RECORD_PASS);
	CHECK(pass->pid == 1 && pass->tid == 1);
}

static void look_from_inside(size_t outer_pid)
{
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS, .ring_size = RING);
	struct pmu_notify_attach attach = ATTACH(REGIONS(with_flags(getppid_call(), PMU_NOTIFY_REGION_RECORD)),
						 .call.flags = PMU_NOTIFY_ATTACH_PROCESS, .pid = outer_pid);

	CHECK_REFUSED(m.fd, ATTACH, &attach, ESRCH, PID, -1);
	attach.pid = 1;
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	call_getppid(3);
	monitor_stop(&m);
	CHECK_EQ(monitor_drain(&m, check_pass_is_of_pid_1, NULL).others, 3);
}

TEST(pids_are_those_of_the_callers_namespace)
{
	CHECK_EQ(unshare(CLONE_NEWPID), 0);
	in_child(look_from_inside, getpid());
}

TEST(the_most_regions_and_sleepers_work_and_one_more_is_refused)
{
	static struct pmu_notify_region regions[PMU_NOTIFY_MAX_REGIONS];
	struct pmu_notify_attach attach = ATTACH(.regions = (uintptr_t)regions,
						 .nr_regions = PMU_NOTIFY_MAX_MANY_REGIONS + 1,
						 .max_sleepers = PMU_NOTIFY_MAX_SLEEPERS);
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
	struct result last;

	subject_load();
	for (size_t i = 0; i < LENGTH(regions); i++)
		regions[i] = marker(i < PMU_NOTIFY_MAX_REGIONS - 1 ? "subject:outer" : "subject:exact");
	CHECK_REFUSED(m.fd, ATTACH, &attach, EINVAL, REGIONS, -1);
	attach.nr_regions = LENGTH(regions);
	attach.max_sleepers++;
	CHECK_REFUSED(m.fd, ATTACH, &attach, ENOSPC, THREADS, -1);
	attach.max_sleepers--;
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	subject(SUBJECT_MARKER, 100);
	last = region_result(&m, PMU_NOTIFY_MAX_REGIONS - 1, 0);
	CHECK_PASSES(last, 1, 0, 0);
}

/* The monitor is older than the lockdown, so only the call's own check can refuse. */
TEST_ALONE(lockdown_refuses_every_kind_of_point)
{
	const struct pmu_notify_region regions[] = { with_flags(marker("any"), PMU_NOTIFY_REGION_WAIT),
						     function("schedule"), getppid_call() };
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);

	write_text("confidentiality", "/sys/kernel/security/lockdown");
	for (size_t i = 0; i < LENGTH(regions); i++)
		CHECK_REFUSED(m.fd, ATTACH, &ATTACH(REGIONS(regions[i])), EPERM, LOCKDOWN, -1);
}
