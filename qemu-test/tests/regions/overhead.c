// SPDX-License-Identifier: MIT OR Apache-2.0
/* The overhead tells how far it can be trusted. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "worker.h"

#define TRACEFS "/sys/kernel/tracing/"

static struct result run(const struct monitor *m, void (*meanwhile)(void))
{
	meanwhile();
	for (int pass = 0; pass < 51; pass++)
		subject(SUBJECT_FUNCTION, 100);
	monitor_stop(m);
	struct result r = region_result(m, 0, 0);

	printf("median %ld, overhead %lld then %lld, spread %llu, state %#x\n", r.median,
	       r.total.overhead, r.total.final_overhead, r.total.overhead_spread, r.total.state);
	return r;
}

static void nothing(void)
{
}

static void stop_tracer(void)
{
	write_text("nop", TRACEFS "current_tracer");
	write_text("\n", TRACEFS "set_ftrace_filter");
}

static void start_tracer(void)
{
	atexit(stop_tracer);
	write_text("vfs_write", TRACEFS "set_ftrace_filter");
	write_text("function_graph", TRACEFS "current_tracer");
}

static struct monitor start(struct pmu_notify_event event)
{
	subject_load();
	return regions_start(event, ATTACH(REGIONS(function("subject_run_100"))));
}

/* A kretprobe does not pass through the tracer, and so keeps its cost. */
static void check_right_or_marked(struct result r)
{
	long change = r.total.final_overhead - r.total.overhead;

	CHECK_NEAR(r.median - change, 100, 10);
	CHECK_EQ(r.total.state, labs(change) > 10 ? PMU_NOTIFY_RESULT_MOVED : 0);
	CHECK_EQ(r.total.overhead_spread, labs(change));
}

TEST(a_tracer_that_starts_marks_the_result)
{
	struct monitor m = start(exact_instructions());

	check_right_or_marked(run(&m, start_tracer));

	/* The mark lasts as long as the values do. */
	uint32_t state = region_result(&m, 0, 0).total.state;

	stop_tracer();
	monitor_start(&m);
	CHECK_EQ(run(&m, nothing).total.state, state);
	monitor_reset(&m);
	monitor_start(&m);
	CHECK_EQ(run(&m, nothing).total.state, 0);
}

TEST(a_tracer_that_stops_marks_the_result)
{
	/* Tracers take turns in the order of their arrival, and one that goes first costs us nothing. */
	regions_start(exact_instructions(), ATTACH(REGIONS(function("vfs_read"))));
	start_tracer();
	struct monitor m = start(exact_instructions());

	check_right_or_marked(run(&m, stop_tracer));
}

TEST(an_exact_counter_has_no_spread)
{
	struct monitor m = start(test_icount() ? exact_instructions() : all_faults());
	struct result r = run(&m, nothing);

	CHECK_EQ(r.total.state, 0);
	CHECK_EQ(r.total.overhead_spread, 0);
	CHECK_EQ(r.total.final_overhead, r.total.overhead);
}

TEST(a_noisy_counter_has_a_spread)
{
	need_cycles();
	if (test_icount())
		SKIP("with icount, cycles are exact");
	struct monitor m = start(with_kernel(event_cycles(0)));
	struct result r = run(&m, nothing);

	CHECK_GT(r.total.overhead_spread, 0);
	CHECK_GE(r.total.overhead_spread, labs(r.total.final_overhead - r.total.overhead));
}

static void job_hog(size_t unused)
{
	(void)unused;
	for (;;)
		;
}

// BOOT: cpus=2
TEST_ALONE(a_stop_does_not_wait_for_a_cpu_that_is_taken)
{
	const char *fair_share = "/sys/kernel/debug/sched/fair_server/cpu0/runtime";

	if (test_icount() || access(fair_share, W_OK))
		SKIP("it needs seconds of real time, and a scheduler that can starve a CPU");
	subject_load();
	pin_to_cpu(1);
	struct worker hog = worker_process();
	struct monitor one = MONITOR(EVENTS(all_faults()), ON_CPUS(1));
	struct monitor all = regions_start(all_faults(), ATTACH(REGIONS(marker("exact"))));

	CHECK_CALL(one.fd, ATTACH, &ATTACH(REGIONS(marker("exact"))));
	monitor_start(&one);
	write_text("-1", "/proc/sys/kernel/sched_rt_runtime_us");
	write_text("0", "%s", fair_share);
	worker_run(&hog, job_pin, 0);
	CHECK_EQ(sched_setscheduler(hog.pid, SCHED_FIFO, &(struct sched_param){ 1 }), 0);
	worker_begin(&hog, job_hog, 0);

	monitor_stop(&all);
	monitor_stop(&one);
	kill(hog.pid, SIGKILL);
	CHECK_EQ(region_result(&all, 0, 0).total.state, 0);
	CHECK_EQ(region_result(&one, 0, 0).total.state, PMU_NOTIFY_RESULT_UNCHECKED);
}
