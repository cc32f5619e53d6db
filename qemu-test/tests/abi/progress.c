// SPDX-License-Identifier: MIT OR Apache-2.0
/* A program that is signalled at any rate still gets its work done. A loop shows as a time-out. */
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

/* Signals the process at the shortest period, from the event's own, that is accepted. */
static struct monitor storm(struct pmu_notify_event event, void (*in_handler)(void))
{
	struct monitor m = { .fd = device_open() };

	m.config = CONFIG(.events = (uintptr_t)&event, .nr_events = 1, BY_SIGNAL(SIGPROF), ON_PROCESS);
	while (ioctl(m.fd, PMU_NOTIFY_IOC_CONFIGURE, &m.config)) {
		CHECK_EQ(m.config.call.reason, PMU_NOTIFY_REASON_PERIOD_SHORT);
		event.period *= 2;
	}
	catch_signal(SIGPROF, in_handler);
	monitor_start(&m);
	return m;
}

static struct pmu_notify_stats calm(struct monitor *m)
{
	struct pmu_notify_stats stats;

	monitor_stop(m);
	stats = check_all_caught(m);
	CHECK_GT(stats.delivered, 0);
	monitor_close(m);
	return stats;
}

static void fault_twice(void)
{
	fault_pages(2);
}

TEST(a_handler_is_not_called_for_its_own_events)
{
	struct pmu_notify_stats stats;
	struct monitor m;
	char *pages;

	prefault();
	pages = fresh_pages(50);
	m = storm(event_faults(1), fault_twice);
	touch_pages(pages, 50);
	stats = calm(&m);
	CHECK(stats.delivered == 50 && stats.merged == 98 && stats.lost == 2);
}

TEST(faults_on_file_mappings_that_need_a_retry)
{
	const int kinds[] = { MAP_PRIVATE, MAP_SHARED };
	int file = open("file", O_RDWR | O_CREAT, 0600);
	size_t page = getpagesize();
	struct monitor m;

	CHECK_EQ(ftruncate(file, 40 * page), 0);
	m = storm(event_faults(1), fault_twice);
	for (size_t i = 0; i < 20; i++) {
		char *two = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, kinds[i % 2], file, 2 * i * page);
		struct __attribute__((packed)) {
			volatile uint64_t word;
		} *across = (void *)(two + page - 4);

		/* One instruction that needs two pages. */
		CHECK(two != MAP_FAILED);
		across->word = i;
		CHECK_EQ(across->word, i);
		CHECK_EQ(munmap(two, 2 * page), 0);
	}
	CHECK_GE(calm(&m).delivered, 20);
}

/* On arm64 and riscv the handler itself returns through the vDSO. */
TEST(faults_on_the_vdso)
{
	struct monitor m = storm(event_faults(1), NULL);

	for (int i = 0; i < 20; i++) {
		CHECK_EQ(madvise((void *)getauxval(AT_SYSINFO_EHDR), getpagesize(), MADV_DONTNEED), 0);
		clock_ns(CLOCK_MONOTONIC);
	}
	calm(&m);
}

static void nothing(size_t unused)
{
	(void)unused;
}

/* Computes, faults, forks, makes a thread and sleeps on it. */
static void work_in(struct pmu_notify_event event)
{
	struct monitor m = storm(event, NULL);
	struct worker w;

	do {
		spin(20000);
		fault_pages(5);
		fault_in_kernel(2);
	} while (!caught().calls);
	in_child(nothing, 0);
	w = worker_thread();
	worker_run(&w, fault_pages, 2);
	worker_end(&w);
	monitor_stop(&m);
	/* A thread that exits can leave a signal in its queue. */
	CHECK_NEAR(monitor_check_identity(&m).delivered, caught_by_all().calls + 0.5, 0.5);
	monitor_close(&m);
}

TEST(at_every_page_fault)
{
	work_in(event_faults(1));
	work_in(with_kernel(event_faults(1)));
}

TEST(at_the_shortest_period_of_cycles)
{
	need_cycles();
	work_in(event_cycles(1));
}

TEST(at_the_shortest_period_of_cycles_in_every_mode)
{
	need_cycles();
	work_in(with_kernel(event_cycles(1)));
}

TEST(at_the_shortest_period_of_the_clock)
{
	work_in(event_clock(625));
}

TEST(at_the_shortest_period_of_the_clock_in_every_mode)
{
	work_in(with_kernel(event_clock(625)));
}

/* fork() starts again if it finds a signal waiting, and so passes the tracepoint again. */
TEST(at_the_start_of_every_system_call)
{
	work_in(event_tracepoint("raw_syscalls/sys_enter", 1));
}

/* The return from a handler is a system call, and ends with the signal unblocked. */
TEST(at_the_end_of_every_system_call)
{
	work_in(event_tracepoint("raw_syscalls/sys_exit", 1));
}

TEST(at_every_context_switch)
{
	struct monitor m = storm(event_switches(1), NULL);
	struct timespec rest = { .tv_nsec = 5000000 };

	do {
		while (nanosleep(&rest, &rest))
			CHECK_EQ(errno, EINTR);
		rest.tv_nsec = 5000000;
	} while (!caught().calls);
	calm(&m);
}

static struct pmu_notify_event exec_event;

/* SIGPROF would kill the new program. The monitor's file stays open in it. */
static void exec_in_a_storm(size_t unused)
{
	struct monitor m = storm(exec_event, NULL);

	(void)unused;
	CHECK_EQ(fcntl(m.fd, F_SETFD, 0), 0);
	execlp("fault-pages", "fault-pages", "50", NULL);
	FAIL("exec failed");
}

TEST(exec_with_a_signal_under_way)
{
	const struct pmu_notify_event events[] = {
		with_kernel(event_faults(1)),
		event_tracepoint("syscalls/sys_enter_execve", 1),
		event_tracepoint("kmem/kmem_cache_alloc", 1),
		with_kernel(event_time(200000)),
	};

	for (size_t i = 0; i < LENGTH(events); i++) {
		exec_event = events[i];
		in_child(exec_in_a_storm, 0);
	}
}

TEST(a_failed_exec_changes_nothing)
{
	struct monitor m;

	prefault();
	m = storm(event_faults(1), NULL);
	CHECK_ERRNO(execl("/dev/null", "null", NULL), EACCES);
	fault_pages(10);
	CHECK_EQ(calm(&m).delivered, 10);
}

static struct monitor inherited;

static void start_clean(size_t faults)
{
	struct monitor own;

	catch_signal(SIGPROF, NULL);
	fault_pages(faults);
	CHECK_EQ(caught().calls, 0);
	CHECK_ERRNO(msync(inherited.rings, 1, MS_ASYNC), ENOMEM);
	CHECK_ERRNO(msync(inherited.tails, 1, MS_ASYNC), ENOMEM);
	close(inherited.fd);

	prefault();
	own = storm(event_faults(1), NULL);
	fault_pages(faults);
	CHECK_EQ(calm(&own).delivered, faults);
}

TEST(a_forked_child_starts_clean_and_leaves_its_parent_alone)
{
	struct samples samples;

	catch_signal(SIGPROF, NULL);
	inherited = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), ON_PROCESS, .ring_size = 1 << 16);
	monitor_start(&inherited);
	in_child(start_clean, 100);
	fault_pages(30);
	monitor_stop(&inherited);
	check_all_caught(&inherited);
	samples = monitor_samples(&inherited);
	FOR_EACH_SAMPLE(s, samples)
		CHECK_EQ(s->head.pid, getpid());
	CHECK_GE(touches_by(samples, gettid()), 30);
}
