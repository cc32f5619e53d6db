// SPDX-License-Identifier: MIT OR Apache-2.0
/* Process targets: their threads, their children and their execs. */
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

/* Starting a thread or a process faults, but never calls getppid(). */
#define CALLS(period) EVENTS(event_tracepoint(GETPPID_TRACEPOINT, period))

static void call_in_new_thread(size_t calls)
{
	struct worker w = worker_thread();

	worker_run(&w, call_getppid, calls);
	worker_end(&w);
}

static void call_in_child(size_t calls)
{
	in_child(call_getppid, calls);
}

static void call_in_grandchild(size_t calls)
{
	in_child(call_in_child, calls);
}

TEST(threads_count_whenever_they_were_made)
{
	struct worker early = worker_thread(), middle, late, stopped;
	struct monitor m = MONITOR(CALLS(0), ON_PROCESS);

	middle = worker_thread();
	monitor_start(&m);
	late = worker_thread();
	call_getppid(1);
	worker_run(&early, call_getppid, 2);
	worker_run(&middle, call_getppid, 4);
	worker_run(&late, call_getppid, 8);
	worker_run(&late, call_in_new_thread, 16);
	CHECK_EQ(monitor_stats(&m).threads, 4);
	worker_end(&early);
	CHECK_EQ(monitor_stats(&m).threads, 3);
	CHECK_EQ(monitor_stop(&m).values[0].count, 31);

	stopped = worker_thread();
	worker_run(&late, call_getppid, 1000);
	monitor_start(&m);
	worker_run(&stopped, call_getppid, 32);
	worker_run(&late, call_getppid, 64);
	CHECK_EQ(monitor_count(&m), 127);
}

TEST(a_thread_target_takes_in_no_others)
{
	struct monitor m = MONITOR(CALLS(0));

	monitor_start(&m);
	call_getppid(1);
	call_in_new_thread(2);
	call_in_child(4);
	CHECK_EQ(monitor_count(&m), 1);
}

TEST(children_count_only_when_asked_for)
{
	struct worker w = worker_process();
	struct monitor alone = MONITOR(CALLS(0), ON_PROCESS, .pid = w.pid);
	struct monitor family = MONITOR(CALLS(0), ON_PROCESS, .pid = w.pid,
					.call.flags = PMU_NOTIFY_CONFIG_CHILDREN);

	monitor_start(&alone);
	monitor_start(&family);
	call_getppid(1000);
	worker_run(&w, call_getppid, 1);
	worker_run(&w, call_in_new_thread, 2);
	worker_run(&w, call_in_child, 4);
	worker_run(&w, call_in_grandchild, 8);
	CHECK_EQ(monitor_count(&alone), 3);
	CHECK_EQ(monitor_count(&family), 15);
}

static struct worker offspring;

static void make_child(size_t unused)
{
	(void)unused;
	offspring = worker_process();
}

static void call_in_offspring(size_t calls)
{
	worker_run(&offspring, call_getppid, calls);
}

TEST(children_stay_in_over_a_reset_and_a_stop)
{
	struct worker w = worker_process();
	struct monitor m = MONITOR(CALLS(100), ON_PROCESS, .pid = w.pid,
				   .call.flags = PMU_NOTIFY_CONFIG_CHILDREN);

	monitor_start(&m);
	worker_run(&w, make_child, 0);
	monitor_reset(&m);
	worker_run(&w, call_in_offspring, 1);
	monitor_set_period(&m, 0, 50);
	worker_run(&w, call_in_offspring, 2);
	monitor_stop(&m);
	monitor_start(&m);
	worker_run(&w, call_in_offspring, 4);
	CHECK_EQ(monitor_count(&m), 7);
}

static int gate[2];

static void wait_at_gate(void)
{
	char byte;

	CHECK_EQ(read(gate[0], &byte, 1), 1);
}

static void open_gate(void)
{
	CHECK_EQ(write(gate[1], "", 1), 1);
}

static void *outlive(void *calls)
{
	wait_at_gate();
	call_getppid((size_t)calls);
	_exit(0);
}

static void leave_a_thread_behind(size_t calls)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, outlive, (void *)calls), 0);
	syscall(SYS_exit, 0);
}

static void leave_a_child_behind(size_t calls)
{
	if (!fork())
		outlive((void *)calls);
	_exit(0);
}

TEST(hang_up_waits_for_the_last_thread_or_child)
{
	job *const leavers[] = { leave_a_thread_behind, leave_a_child_behind };

	CHECK_EQ(pipe(gate), 0);
	for (size_t i = 0; i < LENGTH(leavers); i++) {
		struct worker w = worker_process();
		struct monitor first = MONITOR(CALLS(0), .pid = w.pid);
		struct monitor m = MONITOR(CALLS(0), ON_PROCESS, .pid = w.pid,
					   .call.flags = i ? PMU_NOTIFY_CONFIG_CHILDREN : 0);

		monitor_start(&first);
		monitor_start(&m);
		worker_begin(&w, leavers[i], 9);
		CHECK_EQ(monitor_poll(&first, -1), POLLHUP);
		CHECK_EQ(monitor_poll(&m, 20), 0);
		open_gate();
		CHECK_EQ(monitor_poll(&m, -1), POLLHUP);
		CHECK_EQ(monitor_count(&m), 9);
	}
}

static void run_fault_pages(size_t unused)
{
	(void)unused;
	execlp("fault-pages", "fault-pages", "1000", NULL);
	FAIL("exec failed");
}

TEST(start_on_exec_leaves_out_what_comes_before)
{
	struct worker w = worker_process();
	struct monitor m = MONITOR(EVENTS(event_faults(0), event_tracepoint(GETPPID_TRACEPOINT, 0)),
				   ON_PROCESS, .pid = w.pid);
	struct pmu_notify_counts counts;

	monitor_start_with(&m, PMU_NOTIFY_START_ON_EXEC);
	worker_run(&w, fault_pages, 2000);
	worker_run(&w, call_getppid, 5);
	CHECK_EQ(monitor_read(&m).values[0].count, 0);
	worker_begin(&w, run_fault_pages, 0);
	wait_for_child(w.pid);
	CHECK_EQ(monitor_poll(&m, -1), POLLHUP);
	counts = monitor_stop(&m);
	/* The rest are the program's own start. */
	CHECK_NEAR(counts.values[0].count, 1200, 200);
	CHECK_EQ(counts.values[0].state, 0);
	CHECK_EQ(counts.values[1].count, 0);
}

static void exec_from_second_thread(size_t unused)
{
	struct worker w = worker_thread();

	worker_run(&w, run_fault_pages, unused);
}

TEST(a_process_is_followed_through_an_exec_by_any_thread)
{
	job *const execs[] = { run_fault_pages, exec_from_second_thread };

	for (size_t i = 0; i < LENGTH(execs); i++) {
		struct worker w = worker_process();
		struct monitor m = MONITOR(EVENTS(event_faults(0)), ON_PROCESS, .pid = w.pid);

		monitor_start(&m);
		worker_begin(&w, execs[i], 0);
		CHECK_EQ(monitor_poll(&m, -1), POLLHUP);
		CHECK_NEAR(monitor_count(&m), 1200, 200);
		wait_for_child(w.pid);
	}
}

static struct monitor shared;

static void job_leave(size_t unused)
{
	(void)unused;
	monitor_leave(&shared);
}

TEST(a_thread_that_leaves_is_not_counted_nor_are_its_threads)
{
	struct worker before = worker_thread(), after = worker_thread(), inheritor;

	shared = MONITOR(CALLS(1), ON_PROCESS);
	worker_run(&before, job_leave, 0);
	monitor_start(&shared);
	inheritor = worker_thread();
	worker_run(&after, call_getppid, 1);
	worker_run(&inheritor, call_getppid, 2);
	worker_run(&after, job_leave, 0);
	worker_run(&inheritor, job_leave, 0);
	for (int round = 0; round < 2; round++) {
		const struct worker *gone[] = { &before, &after, &inheritor };

		for (size_t i = 0; i < LENGTH(gone); i++) {
			worker_run(gone[i], call_getppid, 100);
			worker_run(gone[i], call_in_new_thread, 1000);
		}
		call_getppid(4);
		monitor_stop(&shared);
		monitor_start(&shared);
	}
	CHECK_EQ(monitor_count(&shared), 11);
	CHECK_EQ(monitor_stats(&shared).overflows, 11);
	CHECK_EQ(monitor_stats(&shared).threads, 1);
}

/* Stock perf swaps the contexts of sibling threads, and their part-used periods too. */
TEST(each_thread_has_its_own_period)
{
	struct monitor m = MONITOR(CALLS(10), ON_PROCESS, .ring_size = 1 << 16);
	struct worker busy, slow;
	struct samples samples;
	size_t by_slow = 0;

	pin_to_cpu(0);
	monitor_start(&m);
	busy = worker_thread();
	slow = worker_thread();
	for (int i = 0; i < 50; i++) {
		worker_run(&busy, call_getppid, 9);
		worker_run(&slow, call_getppid, 1);
	}
	monitor_stop(&m);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples)
		by_slow += s->head.tid == (uint32_t)slow.tid;
	CHECK_EQ(samples.length, 50);
	CHECK_EQ(by_slow, 5);
}

#define CHAINS 3
#define LINKS 8

static pthread_rwlock_t not_yet = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic int links_made;

/* Makes the next thread of a chain at once, and calls getppid() when all is started. */
static void *chain_link(void *left)
{
	pthread_attr_t small;
	pthread_t next;

	links_made++;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	if (left)
		CHECK_EQ(pthread_create(&next, &small, chain_link, left - 1), 0);
	pthread_rwlock_rdlock(&not_yet);
	call_getppid(1);
	pthread_rwlock_unlock(&not_yet);
	if (left)
		pthread_join(next, NULL);
	return NULL;
}

static void check_each_thread_once(const struct monitor *m)
{
	struct pmu_notify_value value = monitor_read(m).values[0];
	uint64_t missed = monitor_stats(m).missed_threads;
	struct samples samples = monitor_samples(m);

	FOR_EACH_SAMPLE(s, samples) {
		for (const struct sample *other = samples.at; other < s; other++)
			CHECK_NE(other->head.tid, s->head.tid);
	}
	CHECK_EQ(value.count, samples.length);
	CHECK_LE(samples.length, CHAINS * LINKS);
	/* A clone that spans the whole start gets its events late, and the monitor must say so. */
	CHECK_GE(samples.length + missed, CHAINS * LINKS);
	CHECK_EQ(value.state, missed ? PMU_NOTIFY_VALUE_INCOMPLETE : 0);
}

TEST_SMP(threads_that_clone_during_a_start_or_a_reset_count_once)
{
	for (int round = 0; round < 16; round++) {
		struct monitor m = MONITOR(CALLS(1), ON_PROCESS, .ring_size = 1 << 14);
		pthread_t heads[CHAINS];

		if (round % 2)
			monitor_start(&m);
		links_made = 0;
		pthread_rwlock_wrlock(&not_yet);
		for (int i = 0; i < CHAINS; i++)
			CHECK_EQ(pthread_create(&heads[i], NULL, chain_link, (void *)LINKS - 1), 0);
		while (links_made < round)
			sched_yield();
		if (round % 2)
			monitor_reset(&m);
		else
			monitor_start(&m);
		pthread_rwlock_unlock(&not_yet);
		for (int i = 0; i < CHAINS; i++)
			pthread_join(heads[i], NULL);
		monitor_stop(&m);
		check_each_thread_once(&m);
		monitor_close(&m);
	}
}
