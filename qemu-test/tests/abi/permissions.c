// SPDX-License-Identifier: MIT OR Apache-2.0
/* Who may watch what, and what a file allows in other hands. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 16)

enum who { ROOT, USER_WITH_PERFMON, USER, ROOT_OF_A_USER_NAMESPACE };

static void become(enum who who)
{
	if (who != ROOT)
		become_user(USER_ID, who == USER_WITH_PERFMON);
	if (who == ROOT_OF_A_USER_NAMESPACE && unshare(CLONE_NEWUSER))
		SKIP("this machine allows no user namespaces");
}

struct choice {
	const char *name;
	bool privileged;
	struct pmu_notify_config config;
};

static void try(enum who who, const struct choice *target, const struct choice *mode)
{
	bool allowed = who <= USER_WITH_PERFMON || (!target->privileged && !mode->privileged);
	struct monitor m = { .fd = device_open(), .config = target->config };
	uint32_t reason;

	m.config.events = mode->config.events;
	m.config.nr_events = 1;
	m.config.fields = mode->config.fields;
	m.config.ring_size = getpagesize();
	if (ioctl(m.fd, PMU_NOTIFY_IOC_CONFIGURE, &m.config)) {
		reason = m.config.call.reason;
		if (allowed || errno != EACCES ||
		    !((target->privileged && reason == PMU_NOTIFY_REASON_PERFMON_TARGET) ||
		      (mode->privileged && reason == PMU_NOTIFY_REASON_PERFMON_KERNEL)))
			FAIL("%s, %s: refused with reason %u", target->name, mode->name, reason);
	} else if (allowed) {
		monitor_start(&m);
		monitor_stop(&m);
	} else {
		FAIL("%s, %s: allowed", target->name, mode->name);
	}
	monitor_close(&m);
}

static void try_every_target_and_mode(enum who who)
{
	struct pmu_notify_event tracepoint = event_tracepoint(GETPPID_TRACEPOINT, 1);
	struct pmu_notify_event user_tracepoint = event_user(tracepoint.type, tracepoint.config, 1);

	open_device_to_all();
	become(who);

	const struct worker child = worker_process(), sibling = worker_thread();
	const struct choice targets[] = {
		{ "this thread", false, CONFIG() },
		{ "a sibling thread", false, CONFIG(.pid = sibling.tid) },
		{ "this process", false, CONFIG(ON_PROCESS) },
		{ "this process by its pid", false, CONFIG(ON_PROCESS, .pid = getpid()) },
		{ "with children", true, CONFIG(ON_PROCESS, .call.flags = PMU_NOTIFY_CONFIG_CHILDREN) },
		{ "a child's thread", true, CONFIG(.pid = child.pid) },
		{ "a child", true, CONFIG(ON_PROCESS, .pid = child.pid) },
		{ "root's process", true, CONFIG(ON_PROCESS, .pid = getppid()) },
		{ "one CPU", true, CONFIG(ON_CPUS(1)) },
		{ "all CPUs", true, CONFIG(ON_ALL_CPUS) },
	};
	const struct choice modes[] = {
		{ "user mode", false, CONFIG(EVENTS(event_faults(1))) },
		{ "user stacks", false,
		  CONFIG(EVENTS(event_faults(1)), .fields = PMU_NOTIFY_FIELD_USER_STACK | PMU_NOTIFY_FIELD_ADDR) },
		{ "kernel mode", true, CONFIG(EVENTS(with_kernel(event_faults(0)))) },
		{ "kernel stacks", true,
		  CONFIG(EVENTS(event_faults(1)), .fields = PMU_NOTIFY_FIELD_KERNEL_STACK) },
		{ "a tracepoint", true, CONFIG(EVENTS(tracepoint)) },
		{ "a tracepoint in user mode", true, CONFIG(EVENTS(user_tracepoint)) },
	};

	for (size_t t = 0; t < LENGTH(targets); t++) {
		for (size_t m = 0; m < LENGTH(modes); m++)
			try(who, &targets[t], &modes[m]);
	}
}

TEST(root_may_do_everything)
{
	try_every_target_and_mode(ROOT);
}

TEST(cap_perfmon_is_enough)
{
	try_every_target_and_mode(USER_WITH_PERFMON);
}

TEST(a_user_may_watch_only_their_own_process_in_user_mode)
{
	try_every_target_and_mode(USER);
}

TEST(a_user_namespace_gives_no_rights)
{
	try_every_target_and_mode(ROOT_OF_A_USER_NAMESPACE);
}

TEST(the_device_is_for_root_until_it_is_opened_up)
{
	if (test_native())
		SKIP("this machine may have a udev rule for the device");
	become(USER_WITH_PERFMON);
	CHECK_ERRNO(open(PMU_NOTIFY_DEVICE, O_RDONLY), EACCES);
}

TEST(a_user_gets_records_and_signals)
{
	open_device_to_all();
	become(USER);
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .ring_size = RING,
					   .target = target);

		catch_signal(SIGPROF, NULL);
		prefault();
		monitor_start(&m);
		fault_pages(20);
		fault_in_kernel(5);
		monitor_stop(&m);
		CHECK_EQ(check_all_caught(&m).delivered, 20);
		CHECK_EQ(touches_by(monitor_samples(&m), gettid()), 20);
	}
}

TEST(not_even_root_signals_another_process)
{
	struct worker w = worker_process();
	const struct pmu_notify_config targets[] = {
		CONFIG(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .pid = w.pid),
		CONFIG(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .pid = w.pid, ON_PROCESS),
		CONFIG(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), ON_PROCESS,
		       .call.flags = PMU_NOTIFY_CONFIG_CHILDREN),
		CONFIG(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), ON_ALL_CPUS),
	};

	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct pmu_notify_config config = targets[i];

		CHECK_REFUSED(device_open(), CONFIGURE, &config, EPERM, STRANGER, -1);
	}
}

static void check_privileges_are_refused(int fd)
{
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(with_kernel(event_faults(0)))), EACCES,
		      PERFMON_KERNEL, 0);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(0)), ON_ALL_CPUS), EACCES,
		      PERFMON_TARGET, -1);
}

TEST(roots_file_gives_a_user_no_rights)
{
	struct monitor m = MONITOR(EVENTS(with_kernel(event_faults(1))), .ring_size = RING);
	int fresh = device_open();
	char buffer[256];

	monitor_start(&m);
	fault_in_kernel(1);
	become(USER);
	check_privileges_are_refused(fresh);
	CHECK_ERRNO(read(m.fd, buffer, sizeof(buffer)), EACCES);
	CHECK_ERRNO((intptr_t)mmap(NULL, m.config.ring_stride, PROT_READ, MAP_SHARED, m.fd,
				   PMU_NOTIFY_MMAP_RINGS), EACCES);
}

TEST(a_users_file_gains_no_rights_in_roots_hands)
{
	int fd;

	open_device_to_all();
	CHECK_EQ(seteuid(USER_ID), 0);
	fd = device_open();
	CHECK_EQ(seteuid(0), 0);
	check_privileges_are_refused(fd);
}

static struct monitor shared;

/* SIGPROF would kill this process. */
static void start_and_fault(size_t faults)
{
	signal(SIGPROF, SIG_DFL);
	monitor_start(&shared);
	fault_pages(faults);
}

TEST(a_passed_file_neither_counts_nor_signals_its_new_holder)
{
	FOR_THREAD_AND_PROCESS(target) {
		shared = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .target = target);
		catch_signal(SIGPROF, NULL);
		in_child(start_and_fault, 1000);
		fault_pages(5);
		monitor_stop(&shared);
		CHECK_NEAR(monitor_count(&shared), 100, 95);
		check_all_caught(&shared);
		monitor_close(&shared);
	}
}

static void configure_as_user(size_t target)
{
	become(USER);
	monitor_configure(shared.fd, CONFIG(EVENTS(event_faults(10)), .target = target));
}

static void exec_program(size_t unused)
{
	(void)unused;
	execl("./program", "program", "1000", "stop", NULL);
	FAIL("exec failed");
}

/* Any of these may be refused. None may attach to the new program. */
static void try_to_attach_again(size_t unused)
{
	(void)unused;
	become(USER);
	ioctl(shared.fd, PMU_NOTIFY_IOC_STOP, &ARGUMENT(counts));
	ioctl(shared.fd, PMU_NOTIFY_IOC_START, &CALL());
	ioctl(shared.fd, PMU_NOTIFY_IOC_SET_PERIOD, &ARGUMENT(period, .period = 5));
	ioctl(shared.fd, PMU_NOTIFY_IOC_RESET, &CALL());
}

/* A user's process watches itself, and then runs a program that causes 1000 faults. */
static void exec_while_watched(job *configure, uint32_t target, bool started)
{
	struct worker w;
	int status;

	shared = (struct monitor){ .fd = device_open() };
	w = worker_process();
	worker_run(&w, configure, target);
	if (started)
		monitor_start(&shared);
	worker_begin(&w, exec_program, 0);
	CHECK_EQ(waitpid(w.pid, &status, WUNTRACED), w.pid);
	CHECK(WIFSTOPPED(status));
	in_child(try_to_attach_again, 0);
	kill(w.pid, SIGCONT);
	wait_for_child(w.pid);
}

static uint64_t faults_seen_after_exec(uint32_t target, bool started)
{
	exec_while_watched(configure_as_user, target, started);
	return monitor_read(&shared).values[0].count;
}

TEST(a_setuid_program_is_out_of_reach)
{
	open_device_to_all();
	CHECK_EQ(system("cp \"$(command -v fault-pages)\" program && chmod 755 program"), 0);
	FOR_THREAD_AND_PROCESS(target)
		CHECK_GE(faults_seen_after_exec(target, true), 1000);

	CHECK_EQ(system("chmod u+s program"), 0);
	FOR_THREAD_AND_PROCESS(target) {
		CHECK_EQ(faults_seen_after_exec(target, false), 0);
		CHECK_LT(faults_seen_after_exec(target, true), 100);
		CHECK_EQ(monitor_stats(&shared).missed_threads, 1);
	}
}

static void configure_signals_as_user(size_t target)
{
	become(USER);
	catch_signal(SIGPROF, NULL);
	monitor_configure(shared.fd, CONFIG(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .target = target));
}

/* The program has no handler, so one signal would kill it. */
TEST(a_file_that_is_kept_signals_no_setuid_program)
{
	open_device_to_all();
	CHECK_EQ(system("cp \"$(command -v fault-pages)\" program && chmod 4755 program"), 0);
	FOR_THREAD_AND_PROCESS(target) {
		for (int started = 0; started < 2; started++) {
			exec_while_watched(configure_signals_as_user, target, started);
			CHECK_LT(monitor_stats(&shared).overflows, 100);
		}
	}
}

static int state_read_after_exec(void)
{
	pid_t pid = fork();
	char fd[16];
	int status;

	if (!pid) {
		become(USER);
		shared = MONITOR(EVENTS(event_faults(0)));
		monitor_start(&shared);
		snprintf(fd, sizeof(fd), "%d", dup(shared.fd));
		execl("./program", "program", fd, NULL);
		FAIL("exec failed");
	}
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK(WIFEXITED(status));
	return WEXITSTATUS(status);
}

TEST(a_setuid_program_that_reads_its_old_monitor_is_told_of_the_gap)
{
	open_device_to_all();
	CHECK_EQ(system("cp \"$(command -v own-count-state)\" program && chmod 755 program"), 0);
	CHECK_EQ(state_read_after_exec(), 0);
	CHECK_EQ(system("chmod u+s program"), 0);
	CHECK_EQ(state_read_after_exec(), PMU_NOTIFY_VALUE_INCOMPLETE);
}

static struct worker outsider;

static void look_from_inside(size_t outer_pid)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_ALL_CPUS, .ring_size = RING);
	struct worker w = worker_thread();
	struct monitor by_tid = MONITOR(EVENTS(event_faults(0)), .pid = w.tid);
	struct samples samples;

	CHECK_EQ(getpid(), 1);
	CHECK_REFUSED(device_open(), CONFIGURE, &CONFIG(EVENTS(event_faults(0)), .pid = outer_pid),
		      ESRCH, PID, -1);
	prefault();
	monitor_start(&m);
	monitor_start(&by_tid);
	fault_pages(3);
	worker_run(&w, fault_pages, 5);
	worker_run(&outsider, fault_pages, 7);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(monitor_count(&by_tid), 5);
	CHECK(touches_by(samples, 1) == 3 && touches_by(samples, 2) == 5 && touches_by(samples, 0) == 7);
	FOR_EACH_SAMPLE(s, samples)
		CHECK_EQ(s->head.pid, !!s->head.tid);
}

TEST(pids_are_those_of_the_callers_namespace)
{
	struct worker inside;
	struct monitor m;

	outsider = worker_process();
	CHECK_EQ(unshare(CLONE_NEWPID), 0);
	inside = worker_process();
	m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, .pid = inside.pid, .ring_size = RING);
	monitor_start(&m);
	worker_run(&inside, look_from_inside, outsider.pid);
	CHECK_EQ(touches_by(monitor_samples(&m), inside.pid), 3);
}

TEST_ALONE(lockdown_closes_the_kernel_even_to_root)
{
	struct pmu_notify_event tracepoint = event_tracepoint(GETPPID_TRACEPOINT, 0);
	struct monitor m;
	int fd = device_open();

	write_text("integrity", "/sys/kernel/security/lockdown");
	MONITOR(EVENTS(with_kernel(event_faults(1))));

	write_text("confidentiality", "/sys/kernel/security/lockdown");
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(with_kernel(event_faults(1)))), EPERM, LOCKDOWN, 0);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(tracepoint)), EPERM, LOCKDOWN, 0);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(1)), .ring_size = RING,
					     .fields = PMU_NOTIFY_FIELD_KERNEL_STACK), EPERM, LOCKDOWN, -1);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(0)), ON_ALL_CPUS), EPERM, LOCKDOWN, -1);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(0)), .pid = getppid()), EPERM, LOCKDOWN, -1);
	m = monitor_configure(fd, CONFIG(EVENTS(event_faults(0))));
	prefault();
	monitor_start(&m);
	fault_pages(4);
	CHECK_EQ(monitor_count(&m), 4);
}
