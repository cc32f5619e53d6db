// SPDX-License-Identifier: MIT OR Apache-2.0
/* The preload library's timers. Real profilers are in examples.sh. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "library.h"

static const struct itimerval often = { { 0, 1000 }, { 0, 1000 } }, once = { { 0 }, { 0, 1000 } }, off;
static void *library;
static int (*set)(int which, const struct itimerval *value, struct itimerval *old);
static int (*get)(int which, struct itimerval *value);

static void load(const char *event, const char *period)
{
	library = dlopen("libpmu_notify_preload.so", RTLD_NOW);
	CHECK(library);
	set = dlsym(library, "setitimer");
	get = dlsym(library, "getitimer");
	setenv("PMU_NOTIFY_EVENT", event, 1);
	setenv("PMU_NOTIFY_PERIOD", period, 1);
	/* A signal from the real timer would fail the test. */
	catch_signal(SIGPROF, NULL);
	/* On perf, a thread has a period on each CPU. */
	if (test_on_perf())
		pin_to_cpu(0);
	prefault();
}

static bool is_on(void)
{
	struct itimerval value;

	CHECK_EQ(get(ITIMER_PROF, &value), 0);
	return value.it_value.tv_usec;
}

TEST_BOTH(the_timer_follows_the_event_and_not_the_time)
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

TEST_BOTH(a_timer_without_an_interval_fires_once)
{
	load(FAULTS, "10");
	for (int i = 1; i <= 3; i++) {
		CHECK_EQ(set(ITIMER_PROF, &once, NULL), 0);
		CHECK(is_on());
		fault_pages(50);
		CHECK(caught().calls == (uint64_t)i && !is_on());
	}
}

TEST(the_real_time_is_the_kernels)
{
	struct itimerval value = { .it_value.tv_sec = 1000 };

	load(FAULTS, "1");
	CHECK_EQ(set(ITIMER_REAL, &value, NULL), 0);
	CHECK_EQ(getitimer(ITIMER_REAL, &value), 0);
	CHECK_NEAR(value.it_value.tv_sec, 1000, 1);
}

TEST_BOTH(the_virtual_timer_follows_the_event_too)
{
	load(FAULTS, "10");
	catch_signal(SIGVTALRM, NULL);
	CHECK_EQ(set(ITIMER_VIRTUAL, &often, NULL), 0);
	fault_pages(100);
	spin(20000000);
	CHECK(caught().calls == 10 && caught().info.si_signo == SIGVTALRM && !is_on());
}

#define OURS(function) ((__typeof__(&function))dlsym(library, #function))

/* What the signals of one POSIX timer have been. */
struct ticks {
	_Atomic int calls, at_the_event;
	pid_t thread;
};

static void on_tick(int signal, siginfo_t *info, void *context)
{
	struct ticks *ticks = info->si_value.sival_ptr;
	const char *ip = touch_instruction;

	CHECK(signal == SIGUSR1 && info->si_code == SI_TIMER);
	ticks->at_the_event += !!memmem(&((ucontext_t *)context)->uc_mcontext, sizeof(mcontext_t), &ip, 8);
	ticks->thread = gettid();
	ticks->calls++;
}

/* As gperftools makes one for each thread. */
static timer_t cpu_timer(clockid_t clock, pid_t thread, struct ticks *ticks, long interval)
{
	struct sigevent event = { .sigev_notify = thread ? SIGEV_THREAD_ID : SIGEV_SIGNAL,
				  .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = ticks };
	timer_t timer;

	event._sigev_un._tid = thread;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = on_tick, .sa_flags = SA_SIGINFO }, NULL);
	CHECK_EQ(OURS(timer_create)(clock, &event, &timer), 0);
	CHECK_EQ(OURS(timer_settime)(timer, 0, &(struct itimerspec){ { 0, interval }, { 0, 1000 } }, NULL), 0);
	return timer;
}

TEST_BOTH(a_posix_timer_follows_the_events_of_its_clock)
{
	static struct ticks own, all, single;
	struct itimerspec left;
	struct worker w;
	timer_t timer;

	load(FAULTS, "10");
	w = worker_thread();
	timer = cpu_timer(CLOCK_THREAD_CPUTIME_ID, gettid(), &own, 1000);
	new_faults(100);
	spin(20000000);
	worker_run(&w, new_faults, 100);
	CHECK(own.calls == 10 && own.at_the_event == 10 && own.thread == gettid());
	CHECK_EQ(OURS(timer_delete)(timer), 0);

	timer = cpu_timer(CLOCK_PROCESS_CPUTIME_ID, 0, &all, 1000);
	worker_run(&w, new_faults, 100);
	CHECK(all.calls == 10 && all.at_the_event == 10 && all.thread == w.tid && own.calls == 10);
	CHECK_EQ(OURS(timer_delete)(timer), 0);

	timer = cpu_timer(CLOCK_PROCESS_CPUTIME_ID, 0, &single, 0);
	new_faults(100);
	CHECK_EQ(OURS(timer_gettime)(timer, &left), 0);
	CHECK(single.calls == 1 && !left.it_value.tv_nsec);
}

TEST(a_posix_timer_on_another_clock_is_the_kernels)
{
	static struct ticks ticks;

	load(FAULTS, "1000000");
	cpu_timer(CLOCK_MONOTONIC, 0, &ticks, 0);
	while (!ticks.calls)
		usleep(1000);
}

TEST(a_limit_on_cpu_time_is_the_kernels)
{
	struct itimerspec minute = { .it_value.tv_sec = 60 };
	struct itimerval value = { .it_value.tv_sec = 60 };
	timer_t timer;

	load(FAULTS, "1");
	CHECK_EQ(set(ITIMER_VIRTUAL, &value, NULL), 0);
	CHECK_EQ(OURS(timer_create)(CLOCK_PROCESS_CPUTIME_ID, NULL, &timer), 0);
	CHECK_EQ(OURS(timer_settime)(timer, 0, &minute, NULL), 0);
	/* Either signal would end the test. */
	fault_pages(100);
	CHECK_EQ(timer_gettime(timer, &minute), 0);
	CHECK_EQ(get(ITIMER_VIRTUAL, &value), 0);
	CHECK(minute.it_value.tv_sec >= 59 && value.it_value.tv_sec >= 59);
}

TEST_BOTH(a_posix_timer_reaches_sigwait)
{
	static struct ticks ticks;
	siginfo_t info;
	sigset_t set;

	load(FAULTS, "10");
	block_signal(SIGUSR1, true);
	cpu_timer(CLOCK_PROCESS_CPUTIME_ID, 0, &ticks, 1000);
	signal(SIGUSR1, SIG_DFL);
	new_faults(20);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK_EQ(sigtimedwait(&set, &info, &(struct timespec){ 0 }), SIGUSR1);
	CHECK(info.si_value.sival_ptr == &ticks);
}

TEST_BOTH(profil_follows_the_event)
{
	unsigned short bins[8] = { 0 }, *volatile none = NULL;

	load(FAULTS, "10");
	CHECK_EQ(OURS(profil)(bins, sizeof(bins), (uintptr_t)touch_instruction, 65536), 0);
	fault_pages(100);
	spin(50000000);
	CHECK_EQ(OURS(profil)(none, 0, 0, 0), 0);
	fault_pages(100);
	CHECK_NEAR(bins[0], 10, 1);
	CHECK(!caught().calls && !is_on());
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

TEST_BOTH(a_forked_child_has_its_own_timer)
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
	hide_the_module();
	setenv("PMU_NOTIFY_BACKEND", "module", 1);
	check_says("the pmu_notify module is not loaded", fail_to_set, ENODEV);
}

static void miss_periods(size_t periods)
{
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	block_signal(SIGPROF, true);
	fault_pages(periods * 1000);
	exit(0);
}

TEST_BOTH(periods_that_the_profiler_missed_are_reported_at_exit)
{
	load(FAULTS, "1000");
	check_says("0 merged, 12 lost", miss_periods, 12);
}

static void close_everything(size_t set_again)
{
	CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
	closefrom(3);
	/* These take the numbers that the library had. */
	for (int i = 0; i < 20; i++)
		CHECK_GE(open("/proc/self/stat", O_RDONLY), 0);
	if (set_again) {
		CHECK_EQ(set(ITIMER_PROF, &often, NULL), 0);
		fault_pages(100);
		CHECK_GE(caught().calls, 10);
	}
	CHECK_EQ(set(ITIMER_PROF, &off, NULL), 0);
	for (int fd = 3; fd < 23; fd++)
		CHECK_EQ(fcntl(fd, F_GETFD), 0);
}

TEST_BOTH(a_program_that_closes_its_descriptors_is_told_so)
{
	load(FAULTS, "10");
	check_says("the program has closed the event's descriptors", close_everything, false);
	check_says("the program has closed the event's descriptors", close_everything, true);
}

static void set_by_system_call(size_t unused)
{
	(void)unused;
	CHECK_EQ(syscall(SYS_setitimer, ITIMER_PROF, &(struct itimerval){ { 0, 999999 }, { 0, 999999 } }, NULL), 0);
	exit(0);
}

TEST(a_timer_that_went_past_the_library_is_reported)
{
	load(FAULTS, "10");
	check_says("ITIMER_PROF was set without the C library", set_by_system_call, 0);
}
