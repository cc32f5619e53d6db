// SPDX-License-Identifier: MIT OR Apache-2.0
/* pmu_notify_register(), and the handler that runs on the thread that caused the event. */
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "library.h"

static struct heard heard;

TEST_BOTH(an_attr_with_no_size_and_no_period_gives_a_call_for_each_fault)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.exclude_kernel = 1,
	};
	struct pmu_notify *monitor = OPENED(pmu_notify_register(&attr, note, &heard));

	fault_pages(500);
	CHECK_EQ(heard.touches, 500);
	new_faults(2);
	CHECK_EQ(heard.last.size, sizeof(heard.last));
	CHECK_EQ(heard.last.period, 1);
	CHECK_EQ(heard.last.overflows, 1);
	CHECK_EQ(heard.last.flags, PMU_NOTIFY_IS_EXACT);
	CHECK_EQ(pmu_notify_unregister(monitor), 0);
	fault_pages(10);
	CHECK_EQ(heard.touches, 502);
}

TEST_BOTH(no_period_means_the_shortest_that_the_event_allows)
{
	struct pmu_notify *monitor = OPENED(pmu_notify_register_event("cpu-clock:u", 0, note, &heard));

	while (!heard.calls)
		spin(10000);
	stopped(monitor);
	CHECK_FAILS(pmu_notify_set_period(monitor, heard.last.period - 1) < 0, ERANGE, "shorter");
}

static void note_if_in_spin(const struct pmu_notify_sample *sample, void *arg)
{
	const ucontext_t *context = sample->context;

	/* It is the context of the interrupted code, in which the signal was not blocked. */
	if (in_spin(sample->ip) && !sigismember(&context->uc_sigmask, SIGPROF) &&
	    memmem(&context->uc_mcontext, sizeof(context->uc_mcontext), &sample->ip, 8))
		note(sample, arg);
}

TEST_BOTH(cycles_give_a_call_a_period_with_the_threads_context)
{
	struct pmu_notify *monitor;

	need_icount();
	monitor = started(OPEN(MODE(IMMEDIATE), .events = "cycles:u", .period = 200000,
			       .signal = SIGPROF, .handler = note_if_in_spin, .arg = &heard));
	spin(20000000);
	/* On perf, the library's own cycles come to one period more. */
	CHECK_NEAR(stopped(monitor).overflows, 100, test_on_perf());
	CHECK_NEAR(heard.calls, 100, test_on_perf());
	CHECK_EQ(heard.last.period, 200000);
}

static _Thread_local volatile size_t own_touches;

static void count_on_this_thread(const struct pmu_notify_sample *sample, void *arg)
{
	(void)arg;
	own_touches += sample->ip == (uintptr_t)touch_instruction;
}

static void fault_and_count(size_t faults)
{
	own_touches = 0;
	new_faults(faults);
	CHECK_EQ(own_touches, faults);
}

TEST_BOTH_SMP(existing_and_later_threads_each_get_their_own_calls)
{
	struct worker workers[4] = { worker_thread(), worker_thread() };

	on_every_fault(count_on_this_thread, NULL);
	workers[2] = worker_thread();
	workers[3] = worker_thread();
	own_touches = 0;
	for (int i = 0; i < 4; i++)
		worker_begin(&workers[i], fault_and_count, i == 1 ? 0 : 50 * (i + 1));
	for (int i = 0; i < 4; i++)
		worker_wait(&workers[i]);
	CHECK_EQ(own_touches, 0);
}

TEST_BOTH(the_next_call_says_how_many_overflows_it_stands_for)
{
	struct pmu_notify *monitor = on_every_fault(note, &heard);
	int signal = OK(pmu_notify_signal(monitor));

	new_faults(1);
	block_signal(signal, true);
	new_faults(40);
	CHECK_EQ(statistics(monitor).pending, 40);
	block_signal(signal, false);
	new_faults(1);
	CHECK_EQ(heard.last.overflows, 41);
	CHECK_EQ(stopped(monitor).overflows, heard.overflows);
}

TEST_BOTH(registrations_work_side_by_side)
{
	static struct heard thirds, calls;
	struct pmu_notify *all = on_every_fault(note, &heard);

	OPENED(pmu_notify_register_event("minor-faults:u", 3, note, &thirds));
	if (!test_on_perf())
		OPENED(pmu_notify_register_event("syscalls:sys_enter_getppid", 2, note, &calls));
	new_faults(90);
	call_getppid(14);
	CHECK_EQ(heard.touches, 90);
	CHECK_EQ(thirds.touches, 30);
	CHECK_EQ(calls.overflows, test_on_perf() ? 0 : 7);
	OK(pmu_notify_unregister(all));
	new_faults(30);
	CHECK_EQ(heard.touches, 90);
	CHECK_EQ(thirds.touches, 40);
}

static void spoil_errno(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	errno = EDOM;
}

TEST_BOTH(errno_survives_the_calls_and_the_handler)
{
	struct pmu_notify *monitor;

	errno = EXDEV;
	monitor = OPENED(pmu_notify_register_event(FAULTS, 1, spoil_errno, &heard));
	new_faults(5);
	CHECK_EQ(heard.touches, 5);
	OK(pmu_notify_unregister(monitor));
	CHECK_EQ(*(volatile int *)&errno, EXDEV);
}

static int pipe_ends[2];

static void write_once_called(size_t unused)
{
	(void)unused;
	while (!heard.calls)
		usleep(1000);
	CHECK_EQ(write(pipe_ends[1], "x", 1), 1);
}

TEST(a_system_call_that_the_handler_interrupts_is_restarted)
{
	struct worker writer = worker_thread();
	char byte;

	CHECK_EQ(pipe(pipe_ends), 0);
	worker_begin(&writer, write_once_called, 0);
	started(OPEN(MODE(IMMEDIATE), SCOPE(THREAD), .events = "syscalls:sys_enter_readv",
		     NOTE_IN(&heard)));
	CHECK_EQ(readv(pipe_ends[0], &(struct iovec){ &byte, 1 }, 1), 1);
	CHECK_GT(heard.calls, 0);
}

static volatile int foreign;

static void on_foreign(int signal)
{
	(void)signal;
	foreign++;
}

TEST(the_programs_own_handlers_are_left_alone)
{
	struct pmu_notify *monitor;
	struct sigaction now;
	int chosen;

	for (int number = SIGRTMIN + 1; number <= SIGRTMAX; number++)
		signal(number, on_foreign);
	signal(SIGPROF, on_foreign);
	signal(SIGIO, on_foreign);
	monitor = on_every_fault(note, &heard);
	chosen = OK(pmu_notify_signal(monitor));
	CHECK_EQ(chosen, SIGRTMIN);
	new_faults(10);
	CHECK(heard.touches == 10 && !foreign);
	CHECK(!sigaction(SIGPROF, NULL, &now) && now.sa_handler == on_foreign);

	OK(pmu_notify_unregister(monitor));
	signal(chosen, on_foreign);
	CHECK_FAILS(!pmu_notify_register_event(FAULTS, 1, note, &heard), EBUSY, "name a signal");
}

TEST_BOTH(on_a_shared_sigprof_each_side_gets_its_own_signals)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
	struct pmu_notify *monitor;
	timer_t timer;

	signal(SIGPROF, on_foreign);
	monitor = started(OPEN(MODE(IMMEDIATE), .events = FAULTS, .signal = SIGPROF, NOTE_IN(&heard)));
	new_faults(10);
	CHECK(heard.touches == 10 && !foreign);

	/* A POSIX timer's signal has the same si_code as ours. */
	raise(SIGPROF);
	CHECK_EQ(setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 1 }, NULL), 0);
	while (foreign < 2)
		spin(10000);
	CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL), 0);
	while (foreign < 3)
		spin(10000);
	CHECK_EQ(stopped(monitor).delivered, heard.calls);
	OK(pmu_notify_unregister(monitor));
	raise(SIGPROF);
	CHECK_EQ(foreign, 4);
}

TEST_BOTH(a_foreign_signal_with_no_handler_still_ends_the_process)
{
	pid_t child = fork();
	int status;

	if (!child) {
		OPEN(MODE(IMMEDIATE), .events = FAULTS, .signal = SIGPROF, NOTE_IN(&heard));
		raise(SIGPROF);
		_exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF);
}

static _Atomic int entered, left;

static void linger(const struct pmu_notify_sample *sample, void *arg)
{
	(void)sample, (void)arg;
	entered++;
	usleep(50000);
	left++;
}

TEST_BOTH(unregister_waits_for_a_handler_on_another_thread)
{
	struct worker w = worker_thread();
	struct pmu_notify *monitor = started(OPEN(MODE(IMMEDIATE), SCOPE(THREAD), .pid = w.tid,
						  .events = FAULTS, .handler = linger));

	worker_begin(&w, new_faults, 1000);
	while (!entered)
		usleep(1000);
	OK(pmu_notify_unregister(monitor));
	CHECK_EQ(left, entered);
	worker_wait(&w);
	CHECK_EQ(left, entered);
	CHECK_LT(entered, 1000);
}

/* Leaves a signal in the thread's queue: it is sent as the call that blocks it begins. */
static struct pmu_notify *with_a_signal_queued(void)
{
	struct pmu_notify *monitor = started(OPEN(MODE(IMMEDIATE), SCOPE(THREAD), NOTE_IN(&heard),
						  .events = "syscalls:sys_enter_rt_sigprocmask"));
	int signal = OK(pmu_notify_signal(monitor));
	sigset_t pending;

	block_signal(signal, true);
	do
		sigpending(&pending);
	while (!sigismember(&pending, signal));
	return monitor;
}

TEST(a_signal_that_outlives_its_registration_calls_nobody)
{
	struct pmu_notify *monitor = with_a_signal_queued();
	int signal = OK(pmu_notify_signal(monitor));

	OK(pmu_notify_unregister(monitor));
	block_signal(signal, false);
	CHECK_EQ(heard.calls, 0);
}

static struct pmu_notify *shared;

static void end_own_monitor(const struct pmu_notify_sample *sample, void *arg)
{
	note(sample, arg);
	OK(pmu_notify_unregister(shared));
}

/* More often than the library has slots. */
TEST_BOTH(a_handler_may_unregister_itself)
{
	prefault();
	for (int i = 1; i <= 260; i++) {
		shared = OPEN(MODE(IMMEDIATE), SCOPE(THREAD), .events = FAULTS,
			      .handler = end_own_monitor, .arg = &heard);
		OK(pmu_notify_start(shared, 0));
		fault_pages(3);
		CHECK_EQ(heard.calls, i);
	}
}

static void register_in_child(size_t faults)
{
	static struct heard own;
	uint64_t before = heard.calls;

	new_faults(faults);
	CHECK_FAILS(pmu_notify_stop(shared, NULL, 0) < 0, EBADFD, "after the fork");
	on_every_fault(note, &own);
	OK(pmu_notify_unregister(shared));
	own.touches = 0;
	new_faults(faults);
	CHECK_EQ(own.touches, faults);
	CHECK_EQ(heard.calls, before);
}

TEST_BOTH(a_forked_child_starts_clean_can_register_and_leaves_its_parent_alone)
{
	shared = on_every_fault(note, &heard);
	in_child(register_in_child, 100);
	CHECK_EQ(heard.touches, 0);
	new_faults(30);
	CHECK_EQ(heard.touches, 30);
	CHECK_EQ(stopped(shared).delivered, heard.calls);
}

static void exec_with_it_queued(size_t unused)
{
	(void)unused;
	with_a_signal_queued();
	execlp("grep", "grep", "-q", "^SigPnd:.0*$", "/proc/self/status", NULL);
	FAIL("exec failed");
}

TEST(exec_discards_a_queued_signal)
{
	in_child(exec_with_it_queued, 0);
}

TEST_BOTH(a_very_short_period_is_throttled_and_says_so)
{
	struct pmu_notify *monitor;

	need_cycles();
	monitor = OPENED(pmu_notify_register_event("cycles:u", 0, note, &heard));
	while (!statistics(monitor).throttled)
		spin(10000);
	CHECK_EQ(stopped(monitor).delivered, heard.calls);
}
