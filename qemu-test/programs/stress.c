// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * stress SECONDS SEED [ACTOR]...
 *
 * Races the actors of stress/ against each other. Each plays one short episode after another, in a
 * process of its own, and checks its own monitors. The seed fixes every episode's choices; the
 * timing is the machine's. Rounds alternate between all actors that keep pmu_notify busy, and those
 * that let it be unloaded.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients.h"
#include "stress/stress.h"

#define BUSY		(1U << 0)
#define RELOADING	(1U << 1)

#define BUSY_SECONDS		50
#define RELOADING_SECONDS	10

static struct actor {
	const char *name;
	void (*play)(void);
	unsigned int rounds;
	pid_t pid;
	double since;
	uint64_t episodes;
} actors[] = {
	{ .name = "shared-file", .play = share_a_file, .rounds = BUSY },
	{ .name = "storm", .play = end_in_a_storm, .rounds = BUSY },
	{ .name = "family", .play = follow_a_family, .rounds = BUSY },
	{ .name = "cpus", .play = watch_cpus, .rounds = BUSY },
	{ .name = "regions", .play = attach_regions, .rounds = BUSY },
	{ .name = "within", .play = sample_within, .rounds = BUSY },
	{ .name = "perf", .play = compete_for_counters, .rounds = BUSY },
	{ .name = "hotplug", .play = unplug_a_cpu, .rounds = BUSY | RELOADING },
	{ .name = "clients", .play = reload_a_client, .rounds = BUSY | RELOADING },
	{ .name = "visitor", .play = visit, .rounds = RELOADING },
	{ .name = "reload", .play = reload_the_module, .rounds = RELOADING },
};

#define FOR_EACH_ACTOR(a) for (struct actor *a = actors; a < actors + LENGTH(actors); a++)

struct totals *totals;
static uint64_t seed;

static void begin_episode(struct actor *a)
{
	sigset_t none;

	a->since = seconds_now();
	a->pid = fork();
	CHECK_GE(a->pid, 0);
	if (a->pid)
		return;
	random_seed((seed * LENGTH(actors) + (a - actors)) << 24 ^ a->episodes);
	/* perf record waits for a SIGCHLD. */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	catch_signal(SIGPROF, NULL);
	catch_signal(SIGRTMIN, NULL);
	signal(SIGIO, SIG_IGN);
	a->play();
	_exit(0);
}

static void give_up(const struct actor *a, const char *what, int number)
{
	printf("stress: episode %lu of %s %s %d, with seed %lu\n", a->episodes, a->name, what, number,
	       seed);
	exit(1);
}

/* Orphans come here too. */
static void end_episodes(void)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		FOR_EACH_ACTOR(a) {
			if (a->pid != pid)
				continue;
			if (WIFSIGNALED(status))
				give_up(a, "was killed by signal", WTERMSIG(status));
			if (WEXITSTATUS(status))
				give_up(a, "failed with status", WEXITSTATUS(status));
			a->pid = 0;
			a->episodes++;
		}
	}
}

/* Each actor of the round plays at least once. */
static void play_round(unsigned int round, double seconds)
{
	double end = seconds_now() + seconds;
	sigset_t children;

	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	for (bool first = true;; first = false) {
		double now = seconds_now();
		bool playing = false;

		FOR_EACH_ACTOR(a) {
			if (!a->pid && a->rounds & round && (first || now < end))
				begin_episode(a);
			if (a->pid && now - a->since > patience()) {
				show_tasks();
				give_up(a, "hangs in process", a->pid);
			}
			playing |= a->pid;
		}
		if (!playing)
			return;
		sigtimedwait(&children, NULL, &(struct timespec){ .tv_sec = 1 });
		end_episodes();
	}
}

static void choose_actors(char **names)
{
	bool chosen[LENGTH(actors)] = { 0 };

	for (char **name = names; *name; name++) {
		size_t i = 0;

		while (i < LENGTH(actors) && strcmp(actors[i].name, *name))
			i++;
		if (i == LENGTH(actors)) {
			fprintf(stderr, "stress: there is no actor '%s'; choose from:", *name);
			FOR_EACH_ACTOR(a)
				fprintf(stderr, " %s", a->name);
			fputc('\n', stderr);
			exit(2);
		}
		chosen[i] = true;
	}
	FOR_EACH_ACTOR(a) {
		if (*names && !chosen[a - actors])
			a->rounds = 0;
	}
}

static void report(double seconds)
{
	printf("stress: %.0f s: %lu identities held, over %lu overflows; %lu passes; episodes:",
	       seconds, totals->identities, totals->overflows, totals->passes);
	FOR_EACH_ACTOR(a) {
		if (a->rounds)
			printf(" %s %lu", a->name, a->episodes);
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	const double whole_round = BUSY_SECONDS + RELOADING_SECONDS;
	double start, left;
	uint64_t seconds, rounds = 0;
	long events;

	if (argc == 3 && !strcmp(argv[1], AFTER_EXEC)) {
		call_getppid(parse_number(argv[2]));
		return 0;
	}
	if (argc < 3) {
		fputs("usage: stress SECONDS SEED [ACTOR]...\n", stderr);
		return 2;
	}
	seconds = parse_number(argv[1]);
	seed = parse_number(argv[2]);
	choose_actors(argv + 3);

	setvbuf(stdout, NULL, _IOLBF, 0);
	CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	totals = shared_memory(sizeof(*totals));
	events = perf_events_alive();
	recipes_prepare();
	throttle_early();

	start = seconds_now();
	left = seconds;
	do {
		double share = left < whole_round ? left / whole_round : 1;

		load_clients();
		recipes_hold(++rounds % 4);
		play_round(BUSY, share * BUSY_SECONDS);
		recipes_hold(false);
		unload_clients();
		play_round(RELOADING, share * RELOADING_SECONDS);
		report(seconds_now() - start);
		left = start + seconds - seconds_now();
	} while (left > 0);

	unload_clients();
	check_perf_events_freed(events);
	/* A whole cast that saw no overflow has tested nothing. */
	CHECK(argc > 3 || totals->overflows);
	return 0;
}
