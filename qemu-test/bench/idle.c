// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * What the module costs other programs once its monitors have gone: the work
 * passes every place that a monitor hooks, with the module and then without it.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"
#include "regions.h"
#include "workload.h"

#define ROUNDS 100

/* A system call, a page fault, a fork, two context switches and an exit. */
static void work(void *unused)
{
	pid_t pid;

	(void)unused;
	call_getppid(1);
	bench_faults(1);
	pid = vfork();
	if (!pid)
		_exit(0);
	CHECK_EQ(waitpid(pid, NULL, 0), pid);
}

/* The sleep outlasts the second for which perf keeps its own hooks. */
static double cost_at_rest(void)
{
	double least = INFINITY;

	sleep(3);
	for (int round = 0; round < ROUNDS; round++)
		least = fmin(least, bench_cost(work, NULL));
	return least;
}

static void use_the_module(void)
{
	struct monitor process = MONITOR(EVENTS(event_faults(1), event_cycles(0)), ON_PROCESS);
	struct monitor cpus = regions_start(all_faults(), ATTACH(REGIONS(function("kernel_clone"))));

	monitor_start(&process);
	work(NULL);
	CHECK_GT(monitor_stats(&process).overflows, 0);
	CHECK_GT(region_result(&cpus, 0, 0).total.passes, 0);
	monitor_close(&process);
	monitor_close(&cpus);
}

int main(void)
{
	const char *name = "idle", *peer = "no module";
	double loaded, unloaded;

	if (!bench_wanted(name))
		return 0;
	if (test_native()) {
		bench_row(name, NAN, NAN, peer, "it would unload your module");
		return 0;
	}
	use_the_module();
	loaded = cost_at_rest();
	module_unload("pmu_notify");
	unloaded = cost_at_rest();
	module_load_for_good("pmu_notify");
	bench_row(name, loaded, unloaded, peer, "a call, a fault, a fork and an exit");
	return 0;
}
