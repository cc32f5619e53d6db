// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * fuzz SECONDS SEED [CALLS]
 *
 * Drives ioctl, mmap, read and poll with scripts, for so long and until it has made so many calls.
 * A script that reaches something new joins the corpus, and later ones are mutations of it. Runners
 * with different rights work side by side, so the seed fixes their choices but not the corpus.
 * With KCOV it writes coverage.tsv: the points reached, all points, and the function.
 */
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients.h"
#include "fuzz/fuzz.h"
#include "injection.h"

#define MAX_CORPUS 4096
#define SECONDS_PER_REPORT 60

enum kind { ROOT, USER, USER_WITH_PERFMON };

static const char *const kind_names[KINDS] = { "root", "a user", "a user with CAP_PERFMON" };
static const enum kind kinds[] = { ROOT, USER, ROOT, USER_WITH_PERFMON };

#define RUNNERS LENGTH(kinds)

static struct {
	_Atomic bool done;
	_Atomic unsigned int claimed;
	_Atomic bool is_written[MAX_CORPUS];
	struct script corpus[MAX_CORPUS];
	struct progress {
		_Atomic uint64_t scripts, calls;
		_Atomic unsigned int step;
		struct script script;
	} runners[RUNNERS];
} *shared;

static uint64_t seed;

static unsigned int corpus_size(void)
{
	unsigned int claimed = shared->claimed;

	return claimed < MAX_CORPUS ? claimed : MAX_CORPUS;
}

static void corpus_add(const struct script *script)
{
	unsigned int at = shared->claimed++;

	if (at < MAX_CORPUS) {
		shared->corpus[at] = *script;
		shared->is_written[at] = true;
	}
}

/* The later ones, which were harder to find, are chosen more often. May return NULL. */
static const struct script *corpus_choose(void)
{
	unsigned int size = corpus_size(), at = size - 1 - below(one_in(2) ? size : size / 8);

	return size && shared->is_written[at] ? &shared->corpus[at] : NULL;
}

/* Else root could have gigabytes of rings, which take minutes to clear. */
static void drop_ipc_lock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];

	CHECK_EQ(syscall(SYS_capget, &header, caps), 0);
	caps[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	CHECK_EQ(syscall(SYS_capset, &header, caps), 0);
}

static void run_scripts(size_t index, bool can_inject)
{
	struct progress *own = &shared->runners[index];
	bool privileged = kinds[index] != USER;

	coverage_open(kinds[index]);
	if (kinds[index] == ROOT)
		drop_ipc_lock();
	else
		become_user(USER_ID + index, privileged);
	CHECK_EQ(prctl(PR_SET_PDEATHSIG, SIGKILL), 0);
	runner_prepare(privileged, can_inject);
	coverage_enable(CALLER_SELF);

	for (; !shared->done; own->scripts++) {
		const struct script *parent, *other;

		random_seed((seed * RUNNERS + index) << 24 ^ own->scripts);
		parent = corpus_choose();
		other = corpus_choose();
		if (parent && other && !one_in(4)) {
			own->script = *parent;
			script_mutate(&own->script, other, privileged);
		} else {
			script_generate(&own->script, privileged);
		}
		own->calls += script_run(&own->script, &own->step);
		if (coverage_has_grown())
			corpus_add(&own->script);
	}
}

static void give_up(size_t index, const char *what)
{
	const struct progress *runner = &shared->runners[index];

	printf("fuzz: this script %s as %s, with seed %lu:\n", what, kind_names[kinds[index]], seed);
	for (unsigned int i = 0; i < runner->script.length && i <= runner->step; i++) {
		printf("%c ", i == runner->step ? '>' : ' ');
		step_print(&runner->script.steps[i]);
	}
	exit(1);
}

/* Returns whether the runner is still at work. */
static bool look_after(size_t index, pid_t pid)
{
	static struct { uint64_t scripts; double since; bool ended; } seen[RUNNERS];
	int status;

	if (!seen[index].ended && waitpid(pid, &status, WNOHANG) == pid) {
		if (WIFSIGNALED(status))
			printf("fuzz: a runner was killed by signal %d\n", WTERMSIG(status));
		if (status)
			give_up(index, "failed");
		seen[index].ended = true;
	}
	if (!seen[index].since || seen[index].scripts != shared->runners[index].scripts) {
		seen[index].scripts = shared->runners[index].scripts;
		seen[index].since = seconds_now();
	} else if (!seen[index].ended && seconds_now() - seen[index].since > patience()) {
		show_tasks();
		give_up(index, "hangs");
	}
	return !seen[index].ended;
}

static uint64_t calls_of(enum kind kind)
{
	uint64_t calls = 0;

	for (size_t i = 0; i < RUNNERS; i++)
		calls += kinds[i] == kind ? shared->runners[i].calls : 0;
	return calls;
}

static uint64_t all_calls(void)
{
	return calls_of(ROOT) + calls_of(USER) + calls_of(USER_WITH_PERFMON);
}

static void report(double seconds)
{
	printf("fuzz: %.0f s: %lu calls", seconds, all_calls());
	for (size_t kind = 0; kind < KINDS; kind++)
		printf(", %lu as %s", calls_of(kind), kind_names[kind]);
	printf("; %u scripts kept\n", corpus_size());
}

static void supervise(const pid_t *pids, uint64_t seconds, uint64_t calls)
{
	double start = seconds_now(), reported = 0;

	for (bool working = true; working;) {
		double elapsed = seconds_now() - start;

		shared->done = elapsed >= seconds && all_calls() >= calls;
		/* For the last tenth of each minute, the kernel patches itself as it needs to. */
		recipes_hold(!shared->done && elapsed - reported < 0.9 * SECONDS_PER_REPORT);
		if (elapsed - reported >= SECONDS_PER_REPORT)
			report(reported = elapsed);
		doze(100000);
		working = false;
		for (size_t i = 0; i < RUNNERS; i++)
			working |= look_after(i, pids[i]);
	}
	report(seconds_now() - start);
}

int main(int argc, char **argv)
{
	uint64_t seconds, calls;
	pid_t pids[RUNNERS];
	bool can_inject;
	long events;

	if (argc == 2 && !strcmp(argv[1], AFTER_EXEC))
		return 0;
	if (argc != 3 && argc != 4) {
		fputs("usage: fuzz SECONDS SEED [CALLS]\n", stderr);
		return 2;
	}
	seconds = parse_number(argv[1]);
	seed = parse_number(argv[2]);
	calls = argc == 4 ? parse_number(argv[3]) : 1;

	setvbuf(stdout, NULL, _IOLBF, 0);
	shared = shared_memory(sizeof(*shared));
	can_inject = injection_prepare();
	if (can_inject)
		injection_spare_probes();
	events = perf_events_alive();
	recipes_prepare();
	coverage_prepare();
	throttle_early();
	open_device_to_all();
	load_clients();

	for (size_t i = 0; i < RUNNERS; i++) {
		pids[i] = fork();
		CHECK_GE(pids[i], 0);
		if (!pids[i]) {
			run_scripts(i, can_inject);
			_exit(0);
		}
	}
	supervise(pids, seconds, calls);

	coverage_report("coverage.tsv");
	CHECK_EQ(unlink(device_path), 0);
	unload_clients();
	check_perf_events_freed(events);
	return 0;
}
