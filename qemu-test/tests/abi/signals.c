// SPDX-License-Identifier: MIT OR Apache-2.0
/* Signals, as a raw sigaction() handler sees them. */
#include <sys/resource.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

/* A started monitor that signals at every page fault. */
static struct monitor every_fault(int number, uint32_t target, int id)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(number), .target = target,
				   .signal_id = id);

	catch_signal(number, NULL);
	prefault();
	monitor_start(&m);
	return m;
}

/* At new addresses, because a fault that repeats the last one is taken for a retry. */
static void new_faults(size_t faults)
{
	touch_pages(fresh_pages(faults), faults);
}

static uint32_t last_flags(void)
{
	return (caught().info.si_errno & ~PMU_NOTIFY_SI_MAGIC_MASK) >> PMU_NOTIFY_SI_FLAGS_SHIFT;
}

TEST(the_handler_is_called_for_every_page_fault)
{
	const int numbers[] = { SIGPROF, SIGIO, SIGRTMIN, SIGRTMAX };

	for (size_t i = 0; i < LENGTH(numbers); i++) {
		FOR_THREAD_AND_PROCESS(target) {
			struct monitor m = every_fault(numbers[i], target, -12345);

			fault_pages(300);
			monitor_stop(&m);
			fault_pages(10);
			CHECK_EQ(check_all_caught(&m).delivered, 300);
			CHECK_EQ(caught().info.si_timerid, -12345);
			CHECK(caught().info.si_ptr == touch_instruction);
			CHECK_EQ(caught().context_ip, (uintptr_t)touch_instruction);
			CHECK_EQ(last_flags(), PMU_NOTIFY_SAMPLE_EXACT);
			monitor_close(&m);
		}
	}
}

TEST(the_siginfo_names_the_counter_and_the_mode)
{
	struct pmu_notify_event in_kernel = event_faults(1);
	struct monitor m;

	in_kernel.exclude = PMU_NOTIFY_EXCLUDE_USER;
	m = MONITOR(EVENTS(event_faults(0), event_faults(1), in_kernel), BY_SIGNAL(SIGRTMIN));
	catch_signal(SIGRTMIN, NULL);
	prefault();
	monitor_start(&m);
	new_faults(1);
	CHECK_EQ(caught().info.si_errno & PMU_NOTIFY_SI_COUNTER_MASK, 1);
	CHECK_EQ(caught().kernel_ips, 0);
	fault_in_kernel(1);
	/* A signal from kernel mode may wait for an interrupt. */
	while (caught().calls < 2)
		usleep(1000);
	CHECK_EQ(caught().info.si_errno & PMU_NOTIFY_SI_COUNTER_MASK, 2);
	CHECK_EQ(caught().kernel_ips, 1);
	CHECK(last_flags() & PMU_NOTIFY_SAMPLE_KERNEL);
	CHECK(!is_kernel_address(caught().context_ip));
}

static uint64_t in_the_loop;

static void note_place(void)
{
	in_the_loop += in_spin((uintptr_t)caught().info.si_ptr) && in_spin(caught().context_ip);
}

TEST(cycles_call_the_handler_once_a_period)
{
	struct monitor m;

	need_icount();
	m = MONITOR(EVENTS(event_cycles(200000)), BY_SIGNAL(SIGPROF));
	catch_signal(SIGPROF, note_place);
	monitor_start(&m);
	spin(20000000);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).delivered, 100);
	CHECK_EQ(in_the_loop, 100);
}

TEST(a_ring_records_merged_overflows_too)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .ring_size = 1 << 16);

	catch_signal(SIGPROF, NULL);
	prefault();
	monitor_start(&m);
	new_faults(5);
	block_signal(SIGPROF, true);
	new_faults(5);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).delivered, 5);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 10);
}

static void expect_calls(size_t calls)
{
	CHECK_EQ(caught().calls, calls);
}

static void spin_until_called(size_t calls)
{
	while (caught().calls < calls)
		spin(100000);
}

TEST_SMP(the_signal_goes_to_the_thread_that_was_busy)
{
	struct worker workers[4];
	struct monitor m;

	for (int i = 0; i < 4; i++)
		workers[i] = worker_thread();
	m = every_fault(SIGPROF, PMU_NOTIFY_TARGET_PROCESS, 0);
	worker_run(&workers[2], fault_pages, 200);
	monitor_stop(&m);
	for (int i = 0; i < 4; i++)
		worker_run(&workers[i], expect_calls, i == 2 ? 200 : 0);
	expect_calls(0);

	/* The same from an interrupt, for a monitor that another thread made. */
	m = MONITOR(EVENTS(event_time(2000000)), BY_SIGNAL(SIGPROF), .pid = workers[1].tid);
	monitor_start(&m);
	worker_run(&workers[1], spin_until_called, 3);
	monitor_stop(&m);
	worker_run(&workers[0], expect_calls, 0);
	expect_calls(0);
}

TEST(overflows_while_blocked_ride_on_the_next_signal)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = every_fault(SIGRTMIN, target, 0);

		block_signal(SIGRTMIN, true);
		new_faults(40);
		CHECK_EQ(monitor_stats(&m).pending, 40);
		block_signal(SIGRTMIN, false);
		new_faults(1);
		CHECK_EQ(caught().calls, 1);
		CHECK_EQ(caught().info.si_overrun, 40);
		new_faults(1);
		CHECK_EQ(caught().info.si_overrun, 0);
		monitor_stop(&m);
		CHECK_EQ(check_all_caught(&m).lost, 0);
		monitor_close(&m);
	}
}

static void fault_while_blocked(size_t faults)
{
	block_signal(SIGPROF, true);
	new_faults(faults);
	block_signal(SIGPROF, false);
}

static void expect_overrun(size_t overrun)
{
	new_faults(1);
	CHECK_EQ(caught().info.si_overrun, overrun);
}

TEST(merges_stay_with_their_thread)
{
	struct worker a = worker_thread(), b = worker_thread();
	struct monitor m = every_fault(SIGPROF, PMU_NOTIFY_TARGET_PROCESS, 0);

	worker_run(&a, fault_while_blocked, 5);
	worker_run(&b, fault_while_blocked, 9);
	expect_overrun(0);
	worker_run(&a, expect_overrun, 5);
	worker_run(&b, expect_overrun, 9);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).merged, 14);
}

TEST(merges_still_owed_at_an_exit_or_a_stop_are_lost)
{
	struct worker w = worker_thread();
	struct monitor m = every_fault(SIGPROF, PMU_NOTIFY_TARGET_PROCESS, 0);

	worker_run(&w, fault_while_blocked, 5);
	worker_end(&w);
	CHECK_EQ(monitor_stats(&m).lost, 5);
	fault_while_blocked(9);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).lost, 14);
	monitor_start(&m);
	expect_overrun(0);
}

TEST(a_merged_overflow_does_not_spend_the_budget)
{
	struct monitor m = every_fault(SIGPROF, PMU_NOTIFY_TARGET_THREAD, 0);

	monitor_set_budget(&m, 1);
	fault_while_blocked(5);
	new_faults(10);
	monitor_stop(&m);
	CHECK_EQ(check_all_caught(&m).delivered, 1);
	CHECK_EQ(caught().info.si_overrun, 5);
}

/* A standard signal would get through a full queue, but without its siginfo. */
TEST(overflows_wait_while_the_queue_is_full)
{
	const int numbers[] = { SIGRTMIN, SIGPROF };
	struct rlimit usual;

	CHECK_EQ(getrlimit(RLIMIT_SIGPENDING, &usual), 0);
	for (size_t i = 0; i < LENGTH(numbers); i++) {
		struct monitor m = every_fault(numbers[i], PMU_NOTIFY_TARGET_THREAD, 0);

		CHECK_EQ(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, usual.rlim_max }), 0);
		new_faults(12);
		CHECK_EQ(caught().calls, 0);
		CHECK_EQ(setrlimit(RLIMIT_SIGPENDING, &usual), 0);
		expect_overrun(12);
		monitor_stop(&m);
		CHECK_EQ(check_all_caught(&m).lost, 0);
		monitor_close(&m);
	}
}

TEST(monitors_share_a_real_time_signal)
{
	struct monitor m[3];

	for (int id = 0; id < 3; id++)
		m[id] = MONITOR(EVENTS(event_faults(id + 1)), BY_SIGNAL(SIGRTMIN), .signal_id = id);
	catch_signal(SIGRTMIN, NULL);
	prefault();
	for (int id = 0; id < 3; id++)
		monitor_start(&m[id]);
	fault_pages(120);
	for (int id = 0; id < 3; id++)
		CHECK_EQ(caught().calls_by_id[id], 120 / (id + 1));
}

TEST(a_standard_signal_that_coalesces_is_not_called_delivered)
{
	struct monitor m[2];

	for (int id = 0; id < 2; id++)
		m[id] = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF), .signal_id = id);
	catch_signal(SIGPROF, NULL);
	prefault();
	for (int id = 0; id < 2; id++)
		monitor_start(&m[id]);
	fault_pages(50);
	for (int id = 0; id < 2; id++) {
		monitor_stop(&m[id]);
		CHECK_EQ(monitor_check_identity(&m[id]).overflows, 50);
		CHECK_EQ(monitor_stats(&m[id]).delivered, caught().calls_by_id[id]);
	}
}

static struct monitor shared;

static void tear_down(void)
{
	monitor_teardown(&shared);
}

static void stop(void)
{
	monitor_stop(&shared);
}

static void close_monitor(void)
{
	monitor_close(&shared);
}

TEST(a_handler_may_end_its_own_monitor)
{
	void (*const endings[])(void) = { stop, tear_down, close_monitor };

	for (size_t i = 0; i < LENGTH(endings); i++) {
		FOR_THREAD_AND_PROCESS(target) {
			shared = every_fault(SIGPROF, target, 0);
			catch_signal(SIGPROF, endings[i]);
			new_faults(10);
			CHECK_EQ(caught().calls, 1);
		}
	}
}
