// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * poll(), epoll, read(), eventfds and O_ASYNC. A wake-up that is due is awaited
 * without a limit, so a missing one shows as a time-out.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define SAMPLE_SIZE sizeof(struct pmu_notify_record_sample)
#define RING (1 << 16)
#define EVERY_TEN .ring_size = RING, .watermark = 10 * SAMPLE_SIZE

/* Long enough for a wake-up that should not come to show itself. */
#define QUIET 20

static struct monitor started(struct monitor m)
{
	prefault();
	monitor_start(&m);
	return m;
}

static void fault_after_a_pause(size_t faults)
{
	usleep(QUIET * 1000);
	fault_pages(faults);
}

TEST(poll_is_ready_at_the_watermark)
{
	pin_to_cpu(0);
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN, .target = target));

		for (int i = 0; i < 3; i++) {
			fault_pages(9);
			CHECK_EQ(monitor_poll(&m, QUIET), 0);
			fault_pages(1);
			CHECK_EQ(monitor_poll(&m, -1), POLLIN);
			CHECK_EQ(monitor_poll(&m, 0), POLLIN);
			CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
		}
		monitor_close(&m);
	}
}

TEST(a_sleeping_poll_and_a_sleeping_read_are_woken)
{
	struct worker w = worker_thread();
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN, .pid = w.tid));
	struct pmu_notify_record_sample records[20];

	worker_begin(&w, fault_after_a_pause, 10);
	CHECK_EQ(monitor_poll(&m, -1), POLLIN);
	worker_wait(&w);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
	worker_begin(&w, fault_after_a_pause, 10);
	CHECK_GE(read(m.fd, records, sizeof(records)), SAMPLE_SIZE);
	CHECK_EQ(records[0].tid, w.tid);
}

TEST(an_interrupt_wakes_poll)
{
	struct worker w = worker_thread();
	struct monitor m = started(MONITOR(EVENTS(event_time(1000000)), .ring_size = RING, .pid = w.tid));

	worker_begin(&w, spin, 1ULL << 62);
	CHECK_EQ(monitor_poll(&m, -1), POLLIN);
	CHECK_GT(monitor_drain(&m, NULL, NULL).samples, 0);
}

TEST(a_stop_makes_the_rest_ready)
{
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN));

	fault_pages(3);
	monitor_stop(&m);
	CHECK_EQ(monitor_poll(&m, -1), POLLIN);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 3);
	CHECK_EQ(monitor_poll(&m, 0), 0);
}

TEST(a_read_that_does_not_block_takes_what_there_is)
{
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN));
	struct pmu_notify_record_sample records[20];

	CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
	fault_pages(3);
	CHECK_EQ(read(m.fd, records, sizeof(records)), 3 * SAMPLE_SIZE);
}

TEST(epoll_sees_each_edge)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int fd = device_open(), epoll = epoll_create1(0);
	struct monitor m;

	/* An event loop may well add the file before it is configured. */
	CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), 0);
	m = started(monitor_configure(fd, CONFIG(EVENTS(event_faults(1)), EVERY_TEN)));
	for (int i = 0; i < 5; i++) {
		CHECK_EQ(epoll_wait(epoll, &event, 1, QUIET), 0);
		fault_pages(10);
		CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
		CHECK_EQ(event.events, EPOLLIN);
		CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
	}
}

TEST(an_eventfd_counts_wakeups)
{
	int fd = eventfd(0, 0), other = dup(fd);
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN, .eventfd = other,
					   .call.flags = PMU_NOTIFY_CONFIG_EVENTFD));
	eventfd_t wakeups;

	/* The monitor holds the eventfd itself, not its number. */
	close(other);
	for (int i = 0; i < 5; i++) {
		fault_pages(9);
		CHECK_EQ(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, QUIET), 0);
		fault_pages(1);
		CHECK_EQ(eventfd_read(fd, &wakeups), 0);
		CHECK_EQ(wakeups, 1);
		CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
	}
}

TEST(o_async_names_the_file)
{
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN));
	const struct timespec quiet = { .tv_nsec = QUIET * 1000000 };
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	block_signal(SIGRTMIN, true);
	CHECK_EQ(fcntl(m.fd, F_SETOWN, getpid()), 0);
	CHECK_EQ(fcntl(m.fd, F_SETSIG, SIGRTMIN), 0);
	CHECK_EQ(fcntl(m.fd, F_SETFL, O_ASYNC), 0);
	for (int i = 0; i < 3; i++) {
		fault_pages(10);
		CHECK_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
		CHECK(info.si_fd == m.fd && info.si_code == POLL_IN);
		CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
	}
	CHECK_EQ(fcntl(m.fd, F_SETFL, 0), 0);
	fault_pages(10);
	CHECK_ERRNO(sigtimedwait(&set, &info, &quiet), EAGAIN);
}

TEST(without_a_delivery_the_rings_fill_and_nobody_is_woken)
{
	struct monitor m = started(MONITOR(EVENTS(event_faults(1)), .ring_size = RING,
					   .delivery = PMU_NOTIFY_DELIVERY_NONE));

	/* SIGIO would end the test. */
	CHECK_EQ(fcntl(m.fd, F_SETOWN, getpid()), 0);
	CHECK_EQ(fcntl(m.fd, F_SETFL, O_ASYNC), 0);
	fault_pages(30);
	usleep(QUIET * 1000);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 30);
}

TEST(without_a_ring_read_says_how_many_times)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = started(MONITOR(EVENTS(event_faults(10), event_faults(0), event_faults(25)),
						   .target = target));
		uint64_t times[4];

		fault_pages(9);
		CHECK_EQ(monitor_poll(&m, QUIET), 0);
		fault_pages(46);
		CHECK_EQ(monitor_poll(&m, -1), POLLIN);
		CHECK_ERRNO(read(m.fd, times, 23), EINVAL);
		CHECK_ERRNO(read(m.fd, bad_pointer(), 24), EFAULT);
		CHECK_EQ(read(m.fd, times, sizeof(times)), 24);
		CHECK(times[0] == 5 && times[1] == 0 && times[2] == 2);
		CHECK_EQ(monitor_poll(&m, 0), 0);

		CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
		CHECK_ERRNO(read(m.fd, times, sizeof(times)), EAGAIN);
		fault_pages(5);
		CHECK_EQ(read(m.fd, times, sizeof(times)), 24);
		CHECK(times[0] == 1 && times[1] == 0 && times[2] == 0);
		monitor_stop(&m);
		CHECK_EQ(monitor_check_identity(&m).delivered, 8);
		monitor_close(&m);
	}
}

TEST(without_a_ring_an_eventfd_hears_of_each_period)
{
	int fd = eventfd(0, 0);
	struct monitor m = started(MONITOR(EVENTS(event_faults(10)), .eventfd = fd,
					   .call.flags = PMU_NOTIFY_CONFIG_EVENTFD));
	eventfd_t wakeups;

	for (int i = 0; i < 5; i++) {
		fault_pages(10);
		CHECK_EQ(eventfd_read(fd, &wakeups), 0);
		CHECK_EQ(wakeups, 1);
	}
	CHECK_EQ(monitor_stats(&m).delivered, 5);
}

TEST(when_the_target_exits_poll_gives_the_data_and_then_hang_up)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct worker w = worker_process();
		struct monitor m = started(MONITOR(EVENTS(event_faults(1)), EVERY_TEN, .target = target,
						   .pid = w.pid));
		struct pmu_notify_record_sample records[20];

		worker_run(&w, fault_pages, 7);
		CHECK_EQ(monitor_poll(&m, 0), 0);
		worker_end(&w);
		CHECK_EQ(monitor_poll(&m, -1), POLLIN | POLLHUP);
		CHECK_EQ(read(m.fd, records, sizeof(records)), 7 * SAMPLE_SIZE);
		CHECK_EQ(monitor_poll(&m, -1), POLLHUP);
		CHECK_EQ(read(m.fd, records, sizeof(records)), 0);

		CHECK(monitor_stats(&m).state & PMU_NOTIFY_STATE_HUNG_UP);
		CHECK_EQ(monitor_stats(&m).threads, 0);
		CHECK_EQ(monitor_count(&m), 7);
		CHECK_EQ(monitor_stop(&m).values[0].count, 7);
		CHECK_EQ(monitor_check_identity(&m).delivered, 7);
		CHECK_REFUSED(m.fd, START, &CALL(), ESRCH, PID, -1);
		monitor_close(&m);
	}
}

TEST(when_the_target_exits_with_its_ring_full_the_gap_is_marked)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct worker w = worker_process();
		struct monitor m = started(MONITOR(EVENTS(event_faults(1)), .ring_size = getpagesize(),
						   .target = target, .pid = w.pid));
		struct tally tally;

		worker_run(&w, job_pin, 0);
		worker_run(&w, fault_pages, 2000);
		worker_end(&w);
		CHECK_EQ(monitor_poll(&m, -1), POLLIN | POLLHUP);
		monitor_stop(&m);
		tally = monitor_drain(&m, NULL, NULL);
		CHECK_EQ(tally.samples + tally.lost, 2000);
		monitor_close(&m);
	}
}

static void exit_after_a_pause(size_t status)
{
	usleep(QUIET * 1000);
	_exit(status);
}

TEST(hang_up_wakes_a_monitor_that_only_counts)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct worker w = worker_process();
		struct monitor m = started(MONITOR(EVENTS(event_faults(0)), .target = target, .pid = w.pid));

		worker_begin(&w, exit_after_a_pause, 0);
		CHECK_EQ(monitor_poll(&m, -1), POLLHUP);
		monitor_close(&m);
	}
}

static struct monitor shared;

static void read_until_the_end(size_t size)
{
	char buffer[size];

	CHECK_EQ(read(shared.fd, buffer, size), 0);
}

TEST(a_teardown_wakes_a_sleeping_reader)
{
	struct worker w = worker_thread();

	shared = started(MONITOR(EVENTS(event_faults(1000000)), EVERY_TEN));
	worker_begin(&w, read_until_the_end, 256);
	usleep(QUIET * 1000);
	/* Nor does the reader hold up other calls. */
	monitor_reset(&shared);
	monitor_teardown(&shared);
	worker_wait(&w);
	CHECK_EQ(monitor_poll(&shared, -1), POLLHUP);
}

static void do_nothing(int number)
{
	(void)number;
}

TEST(a_signal_interrupts_a_read)
{
	struct monitor m = started(MONITOR(EVENTS(event_faults(1000000)), EVERY_TEN));
	char buffer[256];

	CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = do_nothing }, NULL), 0);
	ualarm(QUIET * 1000, QUIET * 1000);
	CHECK_ERRNO(read(m.fd, buffer, sizeof(buffer)), EINTR);
}

/* Each fault waits for the reader to have seen the last, so one lost wake-up hangs both. */
static _Atomic size_t seen;

static void fault_in_step(size_t faults)
{
	for (size_t i = 0; i < faults; i++) {
		fault_pages(1);
		while (seen <= i)
			sched_yield();
	}
}

TEST_SMP(no_wakeup_is_lost_between_cpus)
{
	struct worker w = worker_thread();
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = RING, .pid = w.tid);

	pin_to_cpu(0);
	worker_run(&w, job_pin, 1);
	m = started(m);
	worker_begin(&w, fault_in_step, 300);
	while (seen < 300) {
		CHECK_EQ(monitor_poll(&m, -1), POLLIN);
		seen += monitor_drain(&m, NULL, NULL).samples;
	}
	worker_wait(&w);
}

/*
 * Each wake-up sends a SIGIO, which is the event. The budget turns what would be
 * an endless interrupt into a failed check.
 */
static void check_wakeups_do_not_feed_themselves(uint32_t ring_size)
{
	struct monitor m = MONITOR(EVENTS(event_tracepoint("signal/signal_generate", 1)), ON_CPUS(0x1),
				   .ring_size = ring_size);
	uint64_t overflows;

	pin_to_cpu(0);
	signal(SIGIO, SIG_IGN);
	CHECK_EQ(fcntl(m.fd, F_SETOWN, getpid()), 0);
	CHECK_EQ(fcntl(m.fd, F_SETFL, O_ASYNC), 0);
	if (ring_size)
		*monitor_tail(&m, 0) = 1ULL << 40;
	monitor_set_budget(&m, 1000);
	monitor_start(&m);
	raise(SIGIO);
	while (monitor_stats(&m).overflows < 2)
		usleep(1000);
	usleep(20000);
	monitor_stop(&m);
	overflows = monitor_check_identity(&m).overflows;
	CHECK_LT(overflows, 100);
}

TEST(a_wakeup_that_causes_its_own_event_does_not_loop)
{
	check_wakeups_do_not_feed_themselves(0);
}

TEST(a_wild_tail_does_not_make_wakeups_loop)
{
	check_wakeups_do_not_feed_themselves(RING);
}
