// SPDX-License-Identifier: MIT OR Apache-2.0
/* Hybrid CPUs, precise sampling and guests, as the toy PMUs play them. */
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "stock.h"
#include "toy.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 18)
#define STACKS (PMU_NOTIFY_FIELD_KERNEL_STACK | PMU_NOTIFY_FIELD_USER_STACK)

static struct monitor on_both_kinds(void)
{
	return MONITOR(EVENTS(event_toy("toy_even", TOY_UNITS, 0), event_toy("toy_odd", TOY_UNITS, 0)),
		       ON_PROCESS, .call.flags = PMU_NOTIFY_CONFIG_CHILDREN);
}

static void count_on_cpu(size_t cpu)
{
	pin_to_cpu(cpu);
	toy_count(100);
	spin(1000000);
}

TEST_SMP(children_that_exit_on_one_kind_of_core_leave_whole_counts)
{
	struct monitor m = on_both_kinds();
	struct pmu_notify_counts counts;

	monitor_start(&m);
	for (size_t cpu = 0; cpu < 3; cpu++)
		in_child(count_on_cpu, cpu);
	counts = monitor_stop(&m);
	monitor_close(&m);
	CHECK_EQ(counts.values[0].count, 200);
	CHECK_EQ(counts.values[1].count, 100);
	CHECK_EQ(counts.values[0].state, 0);
	CHECK_EQ(counts.values[1].state, 0);
}

/* A CPU's pinned events come before a task's, so the running thread loses its counter. */
static void lose_counter(size_t cpu)
{
	struct perf_event_attr attr = stock_attr(event_toy("toy_even", TOY_UNITS, 0));
	int fds[TOY_COUNTERS];

	attr.pinned = 1;
	for (int i = 0; i < TOY_COUNTERS; i++)
		fds[i] = stock_open(attr, -1, cpu);
	for (int i = 0; i < TOY_COUNTERS; i++)
		close(fds[i]);
}

TEST_SMP(a_child_that_loses_its_counter_marks_the_count_alive_or_gone)
{
	struct monitor m = on_both_kinds();
	struct pmu_notify_counts counts;
	struct worker child;

	pin_to_cpu(1);
	monitor_start(&m);
	child = worker_process();
	worker_run(&child, job_pin, 0);
	worker_run(&child, lose_counter, 0);
	CHECK_EQ(monitor_read(&m).values[0].state, PMU_NOTIFY_VALUE_EVICTED);
	worker_end(&child);
	counts = monitor_stop(&m);
	CHECK_EQ(counts.values[0].state, PMU_NOTIFY_VALUE_EVICTED);
	CHECK_EQ(counts.values[1].state, 0);

	monitor_start_with(&m, PMU_NOTIFY_START_RESET);
	in_child(count_on_cpu, 0);
	CHECK_EQ(monitor_stop(&m).values[0].state, 0);
	monitor_close(&m);
}

static int shared_file;

static void lose_counter_and_exec(size_t target)
{
	struct monitor m = monitor_configure(shared_file,
					     CONFIG(EVENTS(event_toy("toy_even", TOY_UNITS, 100)),
						    .target = target, BY_SIGNAL(SIGUSR1)));

	monitor_start(&m);
	lose_counter(0);
	execlp("true", "true", NULL);
	FAIL("cannot run true");
}

/* With signals, an exec takes the events away. */
TEST(an_exec_does_not_hide_a_lost_counter)
{
	toy_load();
	pin_to_cpu(0);
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = { .fd = shared_file = device_open() };

		in_child(lose_counter_and_exec, target);
		CHECK_EQ(monitor_stop(&m).values[0].state, PMU_NOTIFY_VALUE_EVICTED);
		monitor_close(&m);
	}
}

TEST(a_period_that_the_pmu_would_round_is_refused)
{
	struct pmu_notify_event event = event_toy("toy_precise", TOY_UNITS, 10 * TOY_STEP + 1);

	CHECK_REFUSED(device_open(), CONFIGURE, &CONFIG(EVENTS(event_faults(0), event)), EINVAL,
		      PERIOD_STEP, 1);
	event.period = TOY_STEP - 1;
	CHECK_REFUSED(device_open(), CONFIGURE, &CONFIG(EVENTS(event)), ERANGE, PERIOD_SHORT, 0);
}

TEST(a_refused_period_changes_nothing)
{
	const uint32_t targets[] = { PMU_NOTIFY_TARGET_THREAD, PMU_NOTIFY_TARGET_PROCESS,
				     PMU_NOTIFY_TARGET_ALL_CPUS };

	pin_to_cpu(0);
	for (size_t i = 0; i < LENGTH(targets); i++) {
		struct monitor m = MONITOR(EVENTS(event_toy("toy_precise", TOY_UNITS, 160)),
					   .target = targets[i], .ring_size = RING);
		struct samples samples;

		monitor_start(&m);
		toy_count(159);
		CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 1000), EINVAL,
			      PERIOD_STEP, 0);
		toy_count(1);
		monitor_set_period(&m, 0, 1008);
		toy_count(1008);
		samples = monitor_samples(&m);
		monitor_close(&m);
		CHECK_EQ(samples.length, 2);
		CHECK_EQ(samples.at[0].head.period, 160);
		CHECK_EQ(samples.at[1].head.period, 1008);
	}
}

/* The same interrupt's sample from an ordinary PMU, and then from the precise one. */
static struct samples sample_on_both(uint32_t exclude)
{
	struct pmu_notify_event plain = event_toy("toy_even", TOY_UNITS, TOY_STEP);
	struct pmu_notify_event precise = event_toy("toy_precise", TOY_UNITS, TOY_STEP);
	struct samples samples;
	struct monitor m;

	pin_to_cpu(0);
	plain.exclude = precise.exclude = exclude;
	m = MONITOR(EVENTS(plain, precise), .ring_size = RING, .fields = STACKS);
	monitor_start(&m);
	toy_count(TOY_STEP);
	samples = monitor_samples(&m);
	monitor_close(&m);
	CHECK_EQ(samples.length, 2);
	CHECK_EQ(samples.at[1].head.ip, samples.at[0].head.ip - TOY_SKID);
	CHECK_EQ(samples.at[1].head.record.flags & PMU_NOTIFY_SAMPLE_TRUNCATED, 0);
	return samples;
}

static void check_same_callers(struct words precise, uint64_t ip, struct words plain)
{
	CHECK_EQ(precise.length, plain.length);
	CHECK_EQ(precise.at[0], ip);
	for (size_t i = 1; i < plain.length; i++)
		CHECK_EQ(precise.at[i], plain.at[i]);
}

TEST(a_kernel_stack_starts_at_the_precise_ip)
{
	struct sample *s;

#ifndef __x86_64__
	SKIP("only x86's drivers call back with a copy of the registers");
#endif
	s = sample_on_both(0).at;
	CHECK_GT(s[0].kernel_stack.length, 2);
	check_same_callers(s[1].kernel_stack, s[1].head.ip, s[0].kernel_stack);
}

TEST(a_user_stack_starts_at_the_precise_ip)
{
	struct sample *s = sample_on_both(PMU_NOTIFY_EXCLUDE_KERNEL).at;

	check_same_callers(s[1].user_stack, s[1].head.ip, s[0].user_stack);
}

#define OF_A_GUEST (PMU_NOTIFY_SAMPLE_GUEST | PMU_NOTIFY_SAMPLE_NO_IP)

static void run_until(const struct monitor *m, job *work, size_t argument, uint64_t overflows)
{
	while (monitor_stats(m).overflows < overflows)
		work(argument);
}

static void spin_job(size_t instructions)
{
	spin(instructions);
}

TEST(a_guests_samples_are_marked_and_have_nothing_of_the_hosts)
{
	const struct pmu_notify_event events[] = { event_clock(1000000), event_time(1000000) };

	toy_load();
	for (size_t i = 0; i < 2 * LENGTH(events); i++) {
		struct monitor m = MONITOR(EVENTS(with_kernel(events[i / 2])), .ring_size = RING,
					   .fields = i % 2 ? STACKS : 0);
		size_t guests = 0, spins = 0;
		struct samples samples;

		monitor_start(&m);
		run_until(&m, toy_run_guest, 5000, 20);
		run_until(&m, spin_job, 2000000, monitor_stats(&m).overflows + 20);
		monitor_stop(&m);
		samples = monitor_samples(&m);
		FOR_EACH_SAMPLE(s, samples) {
			uint32_t flags = s->head.record.flags & ~PMU_NOTIFY_SAMPLE_THROTTLED;

			spins += in_spin(s->head.ip);
			if (!(flags & PMU_NOTIFY_SAMPLE_GUEST))
				continue;
			guests++;
			CHECK_EQ(flags, OF_A_GUEST);
			CHECK_EQ(s->head.ip | s->kernel_stack.length | s->user_stack.length, 0);
			CHECK_EQ(s->head.tid, gettid());
		}
		CHECK_GE(guests, 10);
		CHECK_GE(spins, 10);
		monitor_close(&m);
	}
}

/* A PMU that is told to leave guests out interrupts only for the host's own events. */
TEST(an_event_that_excludes_guests_stays_the_hosts)
{
	struct pmu_notify_event event = with_kernel(event_cycles(1000000));
	struct samples samples;
	struct monitor m;

	need_icount();
	toy_load();
	event.exclude = PMU_NOTIFY_EXCLUDE_GUEST;
	m = MONITOR(EVENTS(event), .ring_size = RING);
	monitor_start(&m);
	run_until(&m, toy_run_guest, 5000, 10);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples)
		CHECK_EQ(s->head.record.flags & OF_A_GUEST, 0);
}
