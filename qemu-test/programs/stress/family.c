// SPDX-License-Identifier: MIT OR Apache-2.0
/* A target that forks, execs and exits. Its calls of getppid() must be counted exactly. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stress.h"

#define GENERATIONS 3
#define MAX_OFFSPRING 3

static _Atomic uint64_t *calls;

static unsigned int plan_calls(void)
{
	unsigned int planned = below(20);

	*calls += planned;
	return planned;
}

static void exec_from_thread(void *unused)
{
	(void)unused;
	exec_and_call(plan_calls());
}

/* It makes no call that counts, so it may die at any moment. */
static void bystander(void *unused)
{
	(void)unused;
	for (;;)
		fault_pages(4);
}

__attribute__((noreturn)) static void end_process(void)
{
	if (one_in(3))
		spawn(bystander, NULL);
	switch (below(6)) {
	case 0:
		exec_and_call(plan_calls());
	case 1:
		pthread_join(spawn(exec_from_thread, NULL), NULL);
		break;
	case 2:
		kill(getpid(), SIGKILL);
	}
	_exit(0);
}

static void live(void *generations)
{
	void *fewer = (void *)((uintptr_t)generations - 1);
	pthread_t threads[MAX_OFFSPRING];
	int nr_threads = 0;

	for (int offspring = generations ? below(MAX_OFFSPRING + 1) : 0; offspring; offspring--) {
		call_getppid(plan_calls());
		if (one_in(2)) {
			threads[nr_threads++] = spawn(live, fewer);
		} else if (!fork_seeded()) {
			live(fewer);
			end_process();
		}
	}
	fault_pages(below(10));
	call_getppid(plan_calls());
	while (nr_threads)
		pthread_join(threads[--nr_threads], NULL);
}

/* The family begins to live when `go` is closed. */
static pid_t found_family(int *go)
{
	int ends[2];
	pid_t founder;
	char byte;

	CHECK_EQ(pipe(ends), 0);
	founder = fork_seeded();
	if (!founder) {
		close(ends[1]);
		CHECK_EQ(read(ends[0], &byte, 1), 0);
		live((void *)GENERATIONS);
		end_process();
	}
	*go = ends[1];
	return founder;
}

void follow_a_family(void)
{
	struct recipe recipe = random_recipe(PMU_NOTIFY_TARGET_PROCESS, WITH_PERIODS | WITH_KERNEL);
	bool restless = one_in(2), started;
	struct pmu_notify_stats stats;
	struct heard heard = { 0 };
	struct monitor m;
	int go;

	calls = shared_memory(sizeof(*calls));
	recipe.events[0] = event_tracepoint(GETPPID_TRACEPOINT, PICK(0, 1, 1, 3));
	recipe.config.call.flags |= PMU_NOTIFY_CONFIG_CHILDREN;
	recipe.config.max_threads = 128;
	recipe.config.pid = found_family(&go);
	m = (struct monitor){ .fd = open_nonblocking(), .config = recipe_config(&recipe) };
	started = UNLESS_BUSY(m.fd, CONFIGURE, &m.config) && UNLESS_BUSY(m.fd, START, &CALL());
	close(go);

	while (started && !(monitor_poll(&m, restless ? 1 : -1) & POLLHUP)) {
		listen_once(&m, &heard);
		if (restless)
			disturb(&m, &recipe);
	}
	CHECK_EQ(waitpid(recipe.config.pid, NULL, 0), recipe.config.pid);
	if (!started)
		return;
	stats = settle_accounts(&m, &heard);
	CHECK_EQ(stats.threads, 0);
	if (restless)
		return;
	CHECK_EQ(stats.missed_threads, 0);
	CHECK_EQ(monitor_read(&m).values[0].state & ~PMU_NOTIFY_VALUE_NEVER_RAN, 0);
	CHECK_EQ(monitor_read(&m).values[0].count, *calls);
	if (recipe.events[0].period == 1)
		CHECK_EQ(monitor_counter_stats(&m, 0).overflows, *calls);
}
