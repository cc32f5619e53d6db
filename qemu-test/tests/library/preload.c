// SPDX-License-Identifier: MIT OR Apache-2.0
/* The preload library's setitimer() and getitimer(). Real profilers are in examples.sh. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/time.h>

#include "library.h"

static const struct itimerval often = { { 0, 1000 }, { 0, 1000 } }, once = { { 0 }, { 0, 1000 } }, off;
static int (*set)(int which, const struct itimerval *value, struct itimerval *old);
static int (*get)(int which, struct itimerval *value);

static void load(const char *event, const char *period)
{
	void *library = dlopen("libpmu_notify_preload.so", RTLD_NOW);

	CHECK(library);
	set = dlsym(library, "setitimer");
	get = dlsym(library, "getitimer");
	setenv("PMU_NOTIFY_EVENT", event, 1);
	setenv("PMU_NOTIFY_PERIOD", period, 1);
	/* A signal from the real timer would fail the test. */
	catch_signal(SIGPROF, NULL);
	prefault();
}

static bool is_on(void)
{
	struct itimerval value;

	CHECK_EQ(get(ITIMER_PROF, &value), 0);
	return value.it_value.tv_usec;
}

TEST(the_timer_follows_the_event_and_not_the_time)
{
	struct itimerval old;

	load(FAULTS, "10");
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	fault_pages(55);
	/* Setting it again keeps its place in the period. */
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	fault_pages(45);
	burn(20000000);
	CHECK(caught().calls == 10 && is_on());
	CHECK_EQ(set(ITIMER_PROF, &off, &old), 0);
	CHECK_EQ(old.it_interval.tv_usec, 1000);
	fault_pages(100);
	CHECK(caught().calls == 10 && !is_on());
	CHECK_ERRNO(set(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = -1 }, NULL), EINVAL);
}

TEST(a_timer_without_an_interval_fires_once)
{
	load(FAULTS, "10");
	for (int i = 1; i <= 3; i++) {
		CHECK_EQ(set(ITIMER_PROF, &once, NULL), 0);
		CHECK(is_on());
		fault_pages(50);
		CHECK(caught().calls == (uint64_t)i && !is_on());
	}
}

TEST(other_timers_are_the_kernels)
{
	struct itimerval value = { .it_value.tv_sec = 1000 };

	load(FAULTS, "1");
	CHECK_EQ(set(ITIMER_VIRTUAL, &value, NULL), 0);
	CHECK_EQ(getitimer(ITIMER_VIRTUAL, &value), 0);
	CHECK_NEAR(value.it_value.tv_sec, 1000, 1);
}

static void profile_child(size_t faults)
{
	CHECK(!is_on());
	catch_signal(SIGPROF, NULL);
	fault_pages(faults);
	CHECK_EQ(caught().calls, 0);
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	fault_pages(faults);
	CHECK_GE(caught().calls, faults / 10);
	CHECK_EQ(set(ITIMER_PROF, &off, NULL), 0);
}

TEST(a_forked_child_has_its_own_timer)
{
	uint64_t before;

	load(FAULTS, "10");
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	in_child(profile_child, 100);
	before = caught().calls;
	fault_pages(100);
	CHECK_GE(caught().calls - before, 10);
}

/* A job must write these words to stderr, by the time that its process has exited. */
static void check_says(const char *words, job *work, size_t argument)
{
	int file = open("stderr", O_RDWR | O_CREAT | O_TRUNC, 0600), usual = dup(STDERR_FILENO);
	char text[1024] = "";

	dup2(file, STDERR_FILENO);
	in_child(work, argument);
	dup2(usual, STDERR_FILENO);
	CHECK_GE(pread(file, text, sizeof(text) - 1, 0), 0);
	if (!strstr(text, words))
		FAIL("stderr has: %s", text);
}

static void fail_to_set(size_t error)
{
	CHECK_ERRNO(set(ITIMER_PROF, &often, NULL), error);
	burn(20000000);
	CHECK(!caught().calls && !is_on());
}

TEST(what_is_missing_is_said_and_time_never_stands_in)
{
	load("", "");
	check_says("no samples: PMU_NOTIFY_EVENT is not set", fail_to_set, EINVAL);
	load("cylces", "");
	check_says("did you mean cycles?", fail_to_set, ENOENT);
	load(FAULTS, "1e6");
	check_says("PMU_NOTIFY_PERIOD is \"1e6\"", fail_to_set, EINVAL);
	load("software/config=999/", "");
	check_says("this machine cannot count that event", fail_to_set, ENOENT);

	load(FAULTS, "");
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	CHECK_EQ(mount("none", "/dev", "tmpfs", 0, NULL), 0);
	check_says("the pmu_notify module is not loaded", fail_to_set, ENODEV);
}

static void miss_periods(size_t calls)
{
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	block_signal(SIGPROF, true);
	call_getppid(calls);
	exit(0);
}

TEST(periods_that_the_profiler_missed_are_reported_at_exit)
{
	load("syscalls:sys_enter_getppid", "1");
	check_says("0 merged, 12 lost", miss_periods, 12);
}
