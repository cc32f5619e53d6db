// SPDX-License-Identifier: MIT OR Apache-2.0
/* Alarms: an overflow only when one counter rises enough within a window of another. */
#include <poll.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "workload.h"

/* So many page faults or more, within five calls of getppid(). */
#define ALARM(faults) \
	EVENTS(event_tracepoint(GETPPID_TRACEPOINT, 5), event_faults(0)), .alarm_counter = 1, \
	.alarm_threshold = (faults)

static void window(size_t faults)
{
	fault_pages(faults);
	call_getppid(5);
}

TEST(the_threshold_is_exact_and_each_window_starts_afresh)
{
	struct monitor m = MONITOR(ALARM(20), .ring_size = 1 << 16);
	struct pmu_notify_stats stats;

	prefault();
	monitor_start(&m);
	for (int i = 0; i < 4; i++)
		window(19);
	CHECK_EQ(monitor_poll(&m, 20), 0);
	window(20);
	CHECK_EQ(monitor_poll(&m, -1), POLLIN);
	window(0);
	window(100);
	window(19);
	monitor_stop(&m);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 2);
	stats = monitor_check_identity(&m);
	CHECK(stats.overflows == 2 && stats.suppressed == 6 && stats.skipped == 0);
}

TEST(a_quiet_window_does_not_spend_a_one_shot)
{
	struct monitor m = MONITOR(ALARM(20), BY_SIGNAL(SIGPROF));

	catch_signal(SIGPROF, NULL);
	prefault();
	monitor_set_budget(&m, 1);
	monitor_start(&m);
	window(3);
	CHECK_EQ(caught().calls, 0);
	window(30);
	window(30);
	CHECK_EQ(caught().calls, 1);
	monitor_set_budget(&m, 1);
	window(3);
	CHECK_EQ(caught().calls, 1);
	window(30);
	CHECK_EQ(caught().calls, 2);
}

TEST(a_window_holds_nothing_from_a_stop_or_before_a_reset)
{
	struct monitor m = MONITOR(ALARM(20));

	prefault();
	fault_pages(50);
	monitor_start(&m);
	window(1);
	monitor_stop(&m);
	fault_pages(50);
	monitor_start(&m);
	window(1);
	fault_pages(50);
	monitor_reset(&m);
	window(1);
	fault_pages(50);
	monitor_set_period(&m, 0, 5);
	window(1);
	CHECK_EQ(monitor_stats(&m).overflows, 0);
	window(20);
	CHECK_EQ(monitor_stats(&m).overflows, 1);
}

TEST_SMP(each_cpu_has_its_own_window)
{
	/* Other programs fault too, so the threshold is far above their noise. */
	struct monitor m = MONITOR(ALARM(1000), ON_CPUS(0xc), .ring_size = 1 << 16);
	struct samples samples;

	monitor_start(&m);
	pin_to_cpu(2);
	fault_pages(1000);
	pin_to_cpu(3);
	window(0);
	pin_to_cpu(2);
	window(0);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(samples.length, 1);
	CHECK_EQ(samples.at[0].head.cpu, 2);
}

TEST(a_burst_of_faults_within_a_window_of_cycles)
{
	struct monitor m;

	need_icount();
	m = MONITOR(EVENTS(event_faults(0), event_cycles(1000000)), .alarm_threshold = 100);
	prefault();
	monitor_start(&m);
	for (int i = 0; i < 100; i++) {
		fault_pages(2);
		spin(100000);
	}
	CHECK_EQ(monitor_poll(&m, 0), 0);
	fault_pages(200);
	spin(1000000);
	CHECK_EQ(monitor_poll(&m, -1), POLLIN);
}
