// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * delivered + merged + lost = overflows, with eight threads on four CPUs that
 * come and go and block the signal now and then. What the owner really heard
 * must match the statistics too.
 */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define LANES 8
#define LIVES 3
#define BURSTS 6
#define FAULTS 20

#define BOTH_KINDS EVENTS(event_faults(1), event_time(500000)), ON_PROCESS

static _Atomic int busy_lanes;
static uint64_t heard, gaps;

static void *live(void *unused)
{
	for (int i = 0; i < BURSTS; i++) {
		block_signal(SIGRTMIN, i % 3 == 1);
		fault_pages(FAULTS);
		spin(100000);
	}
	return unused;
}

static void run_lane(size_t lives)
{
	pthread_t thread;

	while (lives--) {
		CHECK_EQ(pthread_create(&thread, NULL, live, NULL), 0);
		pthread_join(thread, NULL);
	}
	busy_lanes--;
}

typedef void listener(const struct monitor *m);

static void drain_rings(const struct monitor *m)
{
	struct tally tally = monitor_drain(m, NULL, NULL);

	heard += tally.samples;
	gaps += tally.lost;
}

static void read_times(const struct monitor *m)
{
	uint64_t times[2];

	if (read(m->fd, times, sizeof(times)) > 0)
		heard += times[0] + times[1];
}

static void read_records(const struct monitor *m)
{
	uint64_t buffer[512];
	ssize_t size;

	while ((size = read(m->fd, buffer, sizeof(buffer))) > 0) {
		struct tally tally = records_walk(buffer, size, NULL, NULL);

		heard += tally.samples;
		gaps += tally.lost;
	}
}

/* With restarts, the monitor is stopped and checked again and again in mid-storm. */
static struct pmu_notify_stats run(struct monitor m, listener *listen, bool restarts)
{
	struct worker lanes[LANES];

	catch_signal(SIGRTMIN, NULL);
	CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
	for (int i = 0; i < LANES; i++) {
		if (i == LANES / 2)
			monitor_start(&m);
		lanes[i] = worker_thread();
	}
	busy_lanes = LANES;
	for (int i = 0; i < LANES; i++)
		worker_begin(&lanes[i], run_lane, LIVES);
	while (busy_lanes) {
		usleep(5000);
		if (listen)
			listen(&m);
		if (restarts) {
			monitor_stop(&m);
			monitor_check_identity(&m);
			monitor_start(&m);
		}
	}
	monitor_stop(&m);
	if (listen)
		listen(&m);
	if (!restarts) {
		CHECK_GE(monitor_count(&m), LANES * LIVES * BURSTS * FAULTS);
		CHECK_EQ(monitor_counter_stats(&m, 0).overflows, monitor_count(&m));
	}
	return monitor_check_identity(&m);
}

static void check_rings(struct pmu_notify_stats stats)
{
	CHECK_EQ(heard, stats.delivered);
	CHECK_EQ(gaps, stats.lost);
}

TEST_SMP(with_mapped_rings)
{
	check_rings(run(MONITOR(BOTH_KINDS, .ring_size = getpagesize()), drain_rings, false));
}

TEST_SMP(with_read_and_an_eventfd)
{
	int fd = eventfd(0, EFD_NONBLOCK);
	eventfd_t wakeups;

	check_rings(run(MONITOR(BOTH_KINDS, .ring_size = getpagesize(), .eventfd = fd,
				.call.flags = PMU_NOTIFY_CONFIG_EVENTFD), read_records, false));
	CHECK_EQ(eventfd_read(fd, &wakeups), 0);
}

TEST_SMP(with_no_delivery)
{
	check_rings(run(MONITOR(BOTH_KINDS, .ring_size = getpagesize(),
				.delivery = PMU_NOTIFY_DELIVERY_NONE), drain_rings, false));
}

TEST_SMP(with_no_ring)
{
	struct pmu_notify_stats stats = run(MONITOR(BOTH_KINDS), read_times, false);

	CHECK_EQ(heard, stats.overflows);
}

TEST_SMP(with_signals_from_faults)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, BY_SIGNAL(SIGRTMIN));

	CHECK_GE(run(m, NULL, false).merged, LANES * LIVES * 2 * FAULTS);
	check_all_caught(&m);
}

TEST_SMP(with_signals_from_interrupts_too_and_rings)
{
	struct monitor m = MONITOR(BOTH_KINDS, BY_SIGNAL(SIGRTMIN), .ring_size = getpagesize());
	struct pmu_notify_stats stats = run(m, drain_rings, false);

	CHECK_EQ(heard, stats.recorded);
	CHECK_EQ(gaps, stats.dropped);
	/* A thread can exit with the last signal of an interrupt in its queue. */
	CHECK_LE(caught_by_all().calls, stats.delivered);
	CHECK_GE(caught_by_all().calls + LANES * LIVES, stats.delivered);
}

TEST_SMP(with_rings_through_stops)
{
	struct pmu_notify_stats stats = run(MONITOR(BOTH_KINDS, .ring_size = 1 << 18), drain_rings, true);

	check_rings(stats);
}

TEST_SMP(with_signals_through_stops)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), ON_PROCESS, BY_SIGNAL(SIGRTMIN));

	run(m, NULL, true);
	check_all_caught(&m);
}
