// SPDX-License-Identifier: MIT OR Apache-2.0
/* Passes that sleep, migrate and exit, and whose passes count. */
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "worker.h"
#include "workload.h"

static void job_sleep(size_t unused)
{
	(void)unused;
	subject(SUBJECT_SLEEP, 0);
}

static void job_pass(size_t passes)
{
	while (passes--) {
		subject(SUBJECT_MARKER, 100);
		subject(SUBJECT_FUNCTION, 100);
	}
}

static void wait_for_sleepers(long sleepers)
{
	while (subject(SUBJECT_SLEEPERS, 0) < sleepers)
		usleep(1000);
}

TEST(a_sleeper_is_not_charged_for_others)
{
	subject_load();
	struct worker sleeper = worker_process();
	struct monitor m = regions_start(exact_instructions(),
					 ATTACH(REGIONS(marker("outer"), function("subject_sleep"))));
	int64_t charged[2][2];

	for (int busy = 0; busy < 2; busy++) {
		monitor_reset(&m);
		for (int pass = 0; pass < 5; pass++) {
			worker_begin(&sleeper, job_sleep, 0);
			wait_for_sleepers(1);
			spin(busy ? 10000000 : 2);
			subject(SUBJECT_WAKE, 0);
			worker_wait(&sleeper);
		}
		for (int region = 0; region < 2; region++) {
			struct result r = region_result(&m, region, 0);

			CHECK_EQ(r.total.passes, 5);
			CHECK_EQ(r.missed, 0);
			charged[busy][region] = r.median;
		}
		CHECK_GE(monitor_count(&m), busy * 50000000);
	}
	/* What is left is the scheduler's work on the way out and in, which varies a little. */
	for (int region = 0; region < 2; region++) {
		CHECK_NEAR(charged[0][region], 2500, 2400);
		CHECK_NEAR(charged[1][region], charged[0][region], 1000);
	}
}

TEST(a_sleeper_is_not_charged_for_faults_of_others)
{
	subject_load();
	struct worker sleeper = worker_process();
	struct monitor m = regions_start(all_faults(),
					 ATTACH(REGIONS(marker("outer"), function("subject_sleep"))));

	worker_begin(&sleeper, job_sleep, 0);
	wait_for_sleepers(1);
	fault_pages(500);
	subject(SUBJECT_WAKE, 0);
	worker_wait(&sleeper);
	CHECK_PASSES(region_result(&m, 0, 0), 1, 0, 0);
	CHECK_PASSES(region_result(&m, 1, 0), 1, 0, 0);
}

TEST_SMP(a_migrant_has_exactly_its_own_faults)
{
	struct worker noise[4];

	subject_load();
	for (int cpu = 0; cpu < 4; cpu++) {
		noise[cpu] = worker_process();
		worker_run(&noise[cpu], job_pin, cpu);
	}
	struct monitor m = regions_start(all_faults(),
					 ATTACH(REGIONS(marker("outer"), marker("inner"))));

	prefault();
	for (int pass = 0; pass < 5; pass++) {
		subject(SUBJECT_BEGIN, 0);
		fault_pages(10);
		subject(SUBJECT_BEGIN, 1);
		for (int cpu = 0; cpu < 4; cpu++) {
			worker_begin(&noise[cpu], fault_pages, 100);
			pin_to_cpu(cpu);
			CHECK_EQ(sched_getcpu(), cpu);
			fault_pages(25);
			worker_wait(&noise[cpu]);
		}
		subject(SUBJECT_END, 1);
		subject(SUBJECT_END, 0);
	}
	for (int region = 0; region < 2; region++) {
		struct result r = region_result(&m, region, 0);

		CHECK_PASSES(r, 5, region ? 100 : 110, 0);
		CHECK_EQ(r.total.min, r.total.max);
	}
	CHECK_GE(monitor_count(&m), 5 * 510);
}

/* In user mode, where neither the scheduler nor a tick adds anything. */
TEST_SMP(a_migrant_has_only_its_own_instructions)
{
	const long leg = 100000, noisy = 20 * leg;
	struct worker noise[4];
	int64_t least[2];

	need_exact_smp();
	subject_load();
	for (int cpu = 0; cpu < 4; cpu++) {
		noise[cpu] = worker_process();
		worker_run(&noise[cpu], job_pin, cpu);
	}
	struct monitor m = MONITOR(EVENTS(event_instructions(0)), ON_ALL_CPUS);

	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(marker("outer"))));
	monitor_start(&m);
	for (int legs = 1; legs <= 2; legs++) {
		monitor_reset(&m);
		for (int pass = 0; pass < 3; pass++) {
			for (int cpu = 0; cpu < 4; cpu++)
				worker_begin(&noise[cpu], spin, noisy);
			subject(SUBJECT_BEGIN, 0);
			for (int cpu = 0; cpu < 4; cpu++) {
				pin_to_cpu(cpu);
				spin(legs * leg);
			}
			subject(SUBJECT_END, 0);
			for (int cpu = 0; cpu < 4; cpu++)
				worker_wait(&noise[cpu]);
		}
		struct result r = region_result(&m, 0, 0);

		CHECK(r.total.passes == 3 && !r.missed);
		CHECK_GE(monitor_count(&m), 3 * 4 * noisy);
		least[legs - 1] = r.total.min;
	}
	CHECK_EQ(least[1] - least[0], 4 * leg);
	/* The rest is the C library's part of the calls. */
	CHECK_NEAR(least[0], 4 * leg + 500, 500);
}

static void *thread_sleep(void *unused)
{
	job_sleep(0);
	return unused;
}

/* So many tasks sleep in subject_sleep() at once. */
static struct monitor crowd(int tasks, uint32_t max_sleepers)
{
	pthread_t threads[tasks];
	pthread_attr_t small;

	subject_load();
	struct monitor m = regions_start(all_faults(), ATTACH(
		REGIONS(function("subject_sleep"), marker("outer")), .max_sleepers = max_sleepers));

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (int i = 0; i < tasks; i++)
		CHECK_EQ(pthread_create(&threads[i], &small, thread_sleep, NULL), 0);
	wait_for_sleepers(tasks);
	subject(SUBJECT_WAKE, 0);
	for (int i = 0; i < tasks; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	monitor_stop(&m);
	return m;
}

TEST(five_hundred_sleepers_fit)
{
	struct monitor m = crowd(500, 0);

	CHECK_PASSES(region_result(&m, 0, 0), 500, 0, 0);
	CHECK_PASSES(region_result(&m, 1, 0), 500, 0, 0);
}

TEST(past_the_limit_every_call_is_accounted_for)
{
	/* The kernel's own count of what a kretprobe missed is not atomic. */
	pin_to_cpu(0);
	struct monitor m = crowd(200, 20);

	for (int region = 0; region < 2; region++) {
		struct result r = region_result(&m, region, 0);

		CHECK_GE(r.total.passes, 10);
		CHECK_GT(MISSED(r, NO_SLOT), 0);
		CHECK_EQ(r.missed, NO_SLOT(r, SLEEPERS));
		CHECK_EQ(r.total.passes + r.missed, 200);
	}
}

static void job_begin(size_t region)
{
	subject(SUBJECT_BEGIN, region);
}

TEST(an_exit_or_a_stop_cuts_a_pass_off)
{
	subject_load();
	struct worker leaver = worker_process(), stayer = worker_process();
	struct monitor m = regions_start(all_faults(),
					 ATTACH(REGIONS(marker("outer"), marker("inner"))));

	worker_run(&leaver, job_begin, 0);
	worker_run(&stayer, job_begin, 1);
	subject(SUBJECT_BEGIN, 1);
	worker_end(&leaver);
	/* Its last switch comes after its parent has been told. */
	while (!MISSED(region_result(&m, 0, 0), NO_END))
		usleep(1000);
	CHECK_EQ(region_result(&m, 1, 0).missed, 0);

	monitor_stop(&m);
	for (int region = 0; region < 2; region++) {
		struct result r = region_result(&m, region, 0);

		CHECK_EQ(r.total.passes, 0);
		CHECK_EQ(MISSED(r, NO_END), region + 1);
		CHECK_EQ(r.missed, region + 1);
	}
}

TEST(a_start_in_mid_region_is_a_miss)
{
	subject_load();
	struct worker sleeper = worker_process();
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);

	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(marker("outer"), function("subject_sleep"))));
	worker_begin(&sleeper, job_sleep, 0);
	wait_for_sleepers(1);
	monitor_start(&m);
	subject(SUBJECT_WAKE, 0);
	worker_wait(&sleeper);
	for (int region = 0; region < 2; region++) {
		struct result r = region_result(&m, region, 0);

		CHECK_EQ(r.total.passes, 0);
		CHECK_EQ(MISSED(r, NO_BEGIN), 1);
		CHECK_EQ(r.missed, 1);
	}
}

static struct monitor filtered(uint32_t flags, pid_t pid)
{
	return regions_start(all_faults(), ATTACH(
		REGIONS(marker("exact"), function("subject_run_100")),
		.call.flags = PMU_NOTIFY_ATTACH_PROCESS | flags, .pid = pid));
}

static void check_both(const struct monitor *m, uint64_t passes)
{
	CHECK_PASSES(region_result(m, 0, 0), passes, 0, 0);
	CHECK_PASSES(region_result(m, 1, 0), passes, 0, 0);
}

static void job_have_a_child_pass(size_t passes)
{
	in_child(job_pass, passes);
}

TEST(a_process_with_and_without_descendants)
{
	subject_load();
	struct worker child = worker_process();
	struct monitor own = filtered(0, 0), family = filtered(PMU_NOTIFY_ATTACH_DESCENDANTS, 0);
	struct monitor branch = filtered(PMU_NOTIFY_ATTACH_DESCENDANTS, child.pid);
	struct worker thread = worker_thread();

	job_pass(1);
	worker_run(&thread, job_pass, 2);
	worker_run(&child, job_pass, 4);
	worker_run(&child, job_have_a_child_pass, 8);
	in_child(job_pass, 16);
	check_both(&own, 1 + 2);
	check_both(&family, 31);
	check_both(&branch, 4 + 8);
}

TEST(a_process_from_its_exec)
{
	int go[2], status;
	pid_t child;
	char byte;

	CHECK_EQ(pipe(go), 0);
	child = fork();
	if (!child) {
		CHECK_EQ(read(go[0], &byte, 1), 1);
		CHECK_EQ(chdir("."), 0);
		execlp("sh", "sh", "-c", "cd /; cd /", NULL);
		FAIL("cannot run sh");
	}
	struct monitor m = regions_start(all_faults(), ATTACH(
		REGIONS(between(tracepoint("syscalls/sys_enter_chdir"),
				tracepoint("syscalls/sys_exit_chdir"))),
		.call.flags = PMU_NOTIFY_ATTACH_PROCESS | PMU_NOTIFY_ATTACH_ON_EXEC, .pid = child));

	CHECK_EQ(write(go[1], "", 1), 1);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_EQ(region_result(&m, 0, 0).total.passes, 2);
	CHECK_EQ(region_result(&m, 0, 0).missed, 0);
}

TEST_SMP(only_the_chosen_cpus_count)
{
	subject_load();
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_CPUS(0xa));

	CHECK_CALL(m.fd, ATTACH,
		   &ATTACH(REGIONS(marker("exact"), function("subject_run_100"), marker("outer"))));
	monitor_start(&m);
	for (int cpu = 0; cpu < 4; cpu++) {
		pin_to_cpu(cpu);
		job_pass(1 << cpu);
	}
	check_both(&m, 2 + 8);

	/* A pass that leaves them has no value, even if it comes back. */
	subject(SUBJECT_BEGIN, 0);
	pin_to_cpu(2);
	pin_to_cpu(1);
	subject(SUBJECT_END, 0);
	CHECK_EQ(region_result(&m, 2, 0).total.passes, 0);
	CHECK_EQ(MISSED(region_result(&m, 2, 0), OFF_PMU), 1);
}

TEST_SMP(a_cpu_that_comes_back_counts_again)
{
	subject_load();
	set_cpu_online(3, false);
	struct monitor m = regions_start(all_faults(), ATTACH(REGIONS(
		between(tracepoint("syscalls/sys_enter_getcpu"), tracepoint("syscalls/sys_exit_getcpu")))));

	for (int round = 0; round < 2; round++) {
		pin_to_cpu(0);
		set_cpu_online(3, false);
		set_cpu_online(3, true);
		pin_to_cpu(3);
		/* Its counters and tracepoints come from a workqueue. */
		do {
			monitor_reset(&m);
			fault_in_kernel(1);
		} while (!region_result(&m, 0, 0).total.passes);
		fault_in_kernel(9);
		CHECK_PASSES(region_result(&m, 0, 0), 10, 1, 0);
	}
}
