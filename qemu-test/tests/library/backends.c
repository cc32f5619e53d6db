// SPDX-License-Identifier: MIT OR Apache-2.0
/* Which back end a monitor gets, and what is particular to perf_event_open. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "library.h"

#define PERF .backend = PMU_NOTIFY_BACKEND_PERF
#define PARANOID "/proc/sys/kernel/perf_event_paranoid"

#define CHECK_NEEDS_MODULE(words, ...)							\
	do {										\
		CHECK_FAILS(!pmu_notify_open(OPTIONS(PERF, __VA_ARGS__)), ENODEV, words);	\
		CHECK(strstr(pmu_notify_error(), "modprobe pmu_notify"));		\
	} while (0)

static struct heard heard;
static struct pmu_notify *shared;

static uint64_t count_at_stop(struct pmu_notify *monitor, uint64_t state)
{
	struct pmu_notify_count count;

	OK(pmu_notify_stop(monitor, &count, 1));
	CHECK_EQ(count.state, state);
	return count.value;
}

TEST(the_option_comes_before_the_variable_and_that_before_the_default)
{
	CHECK_EQ(pmu_notify_get_backend(OPEN(.events = FAULTS)), PMU_NOTIFY_BACKEND_MODULE);
	CHECK_EQ(pmu_notify_get_backend(OPEN(.events = FAULTS, PERF)), PMU_NOTIFY_BACKEND_PERF);
	setenv("PMU_NOTIFY_BACKEND", " Perf", 1);
	CHECK_EQ(pmu_notify_get_backend(OPEN(.events = FAULTS)), PMU_NOTIFY_BACKEND_PERF);
	CHECK_EQ(pmu_notify_get_backend(OPEN(.events = FAULTS, .backend = PMU_NOTIFY_BACKEND_MODULE)),
		 PMU_NOTIFY_BACKEND_MODULE);
	setenv("PMU_NOTIFY_BACKEND", "pref", 1);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(.events = FAULTS)), EINVAL, "PMU_NOTIFY_BACKEND");
}

static void handle_as_user(size_t with_module)
{
	if (!with_module)
		hide_the_module();
	become_user(USER_ID, false);
	shared = on_every_fault(note, &heard);
	CHECK_EQ(pmu_notify_get_backend(shared), PMU_NOTIFY_BACKEND_PERF);
	new_faults(10);
	CHECK_EQ(heard.touches, 10);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(.events = "page-faults")), EACCES, ":u, or exclude_kernel");
	CHECK_FAILS(!pmu_notify_open(OPTIONS(.events = FAULTS, .pid = 1)), EACCES, "CAP_PERFMON");
}

TEST(a_plain_user_needs_no_module_and_no_right_to_it)
{
	if (test_native() || read_number(PARANOID) != 2)
		SKIP("this needs a guest whose perf_event_paranoid is 2");
	in_child(handle_as_user, false);
	in_child(handle_as_user, true);
}

TEST(what_perf_cannot_promise_is_refused)
{
	struct pmu_notify_regions regions = {
		.size = sizeof(regions),
		.spans = &(struct pmu_notify_span){ .begin = "vfs_read" },
		.nr_spans = 1,
	};
	struct worker w = worker_process();

	CHECK_NEEDS_MODULE("CPUs", .events = FAULTS, SCOPE(ALL_CPUS));
	CHECK_NEEDS_MODULE("alarms", MODE(POLL), SCOPE(THREAD), .events = FAULTS ",minor-faults:u",
			   .alarm_threshold = 1);
	CHECK_NEEDS_MODULE("totals", MODE(POLL), SCOPE(THREAD), .events = FAULTS,
			   .flags = PMU_NOTIFY_WITH_VALUES);
	CHECK_NEEDS_MODULE("eventfd", MODE(POLL), .events = FAULTS, .flags = PMU_NOTIFY_WITH_EVENTFD,
			   .eventfd = eventfd(0, 0));
	CHECK_NEEDS_MODULE("regions", MODE(POLL), .events = FAULTS, .within = &regions);
	CHECK_NEEDS_MODULE("tracepoint", MODE(IMMEDIATE), .events = "raw_syscalls:sys_enter", NOTE_IN(&heard));
	CHECK_NEEDS_MODULE("children", MODE(IMMEDIATE), .events = FAULTS, NOTE_IN(&heard),
			   .flags = PMU_NOTIFY_WITH_CHILDREN);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(PERF, MODE(IMMEDIATE), .events = FAULTS, NOTE_IN(&heard),
					     .pid = w.pid)), EPERM, "own process");
	shared = started(OPEN(PERF, MODE(POLL), .events = FAULTS, .flags = PMU_NOTIFY_WITH_CHILDREN));
	CHECK_FAILS(pmu_notify_set_period(shared, 5) < 0, ENODEV, "family");
	new_faults(3);
	OK(pmu_notify_drain(shared, note, &heard));
	CHECK(heard.touches == 3 && heard.last.period == 1);
}

static void change_period(const struct pmu_notify_sample *sample, void *arg)
{
	CHECK_FAILS(pmu_notify_set_period(shared, 5) < 0, ENODEV, "a handler cannot");
	note(sample, arg);
}

TEST(a_handler_cannot_change_the_period_of_a_process_on_perf)
{
	shared = OPEN(PERF, MODE(IMMEDIATE), .events = FAULTS, .handler = change_period, .arg = &heard);
	started(shared);
	new_faults(10);
	CHECK_EQ(heard.touches, 10);
}

static void check_period(const struct pmu_notify_sample *sample, void *arg)
{
	CHECK_EQ(sample->period, heard.calls < 5 ? 10 : 20);
	note(sample, arg);
}

TEST_BOTH(unread_samples_keep_the_period_that_they_had)
{
	shared = started(OPEN(MODE(POLL), SCOPE(THREAD), .events = FAULTS, .period = 10));
	new_faults(50);
	OK(pmu_notify_set_period(shared, 20));
	new_faults(60);
	stopped(shared);
	OK(pmu_notify_drain(shared, check_period, &heard));
	CHECK_EQ(heard.calls, 8);
}

#define LATECOMERS 40

static pthread_barrier_t all_there;

static void *fault_when_all_are_there(void *unused)
{
	pthread_barrier_wait(&all_there);
	new_faults(10);
	return unused;
}

static pthread_t latecomers[LATECOMERS];

static void make_latecomers(size_t count)
{
	while (count--) {
		CHECK_EQ(pthread_create(&latecomers[count], NULL, fault_when_all_are_there, NULL), 0);
		usleep(50);
	}
}

TEST_BOTH_SMP(threads_that_are_made_during_the_opening_are_counted_once)
{
	struct worker w = worker_thread();
	struct pmu_notify_statistics s;

	pthread_barrier_init(&all_there, NULL, LATECOMERS + 1);
	worker_begin(&w, make_latecomers, LATECOMERS);
	shared = started(OPEN(MODE(POLL), .events = FAULTS));
	worker_wait(&w);
	pthread_barrier_wait(&all_there);
	for (int i = 0; i < LATECOMERS; i++)
		pthread_join(latecomers[i], NULL);
	s = stopped(shared);
	OK(pmu_notify_drain(shared, note, &heard));
	CHECK_NEAR(heard.touches, 10 * LATECOMERS, 10 * s.missed_threads);
}

static void exec_while_signalled(size_t unused)
{
	(void)unused;
	OPENED(pmu_notify_register_event("page-faults", 1, note, &heard));
	execlp("fault-pages", "fault-pages", "100", NULL);
	FAIL("exec failed");
}

TEST_BOTH(a_program_survives_the_exec_that_starts_it)
{
	in_child(exec_while_signalled, 0);
}

TEST_BOTH(a_count_is_that_of_stock_perf)
{
	int stock;

	if (!stock_has(event_instructions(0)) || !(test_icount() || test_native()))
		SKIP("this machine cannot count instructions exactly");
	stock = stock_open(stock_attr(event_instructions(0)), 0, -1);
	shared = started(OPEN(.events = "instructions:u"));
	spin(20000000);
	CHECK_NEAR(count_at_stop(shared, 0), stock_read(stock).count, stock_read(stock).count / 10);
}

static void spin_evicted(size_t unused)
{
	struct perf_event_attr hog = stock_attr(event_instructions(0));
	int hogs[32];

	(void)unused;
	hog.pinned = 1;
	for (size_t i = 0; i < LENGTH(hogs); i++)
		hogs[i] = stock_open(hog, -1, 0);
	usleep(1000);
	spin(10000000);
	for (size_t i = 0; i < LENGTH(hogs); i++)
		close(hogs[i]);
}

/* Perf reports this only of the event that was opened, and not of a copy. */
TEST(a_later_thread_that_finds_no_counter_marks_the_count)
{
	struct worker first = worker_thread(), later;

	need_icount();
	pin_to_cpu(0);
	shared = started(OPEN(PERF, .events = "instructions:u"));
	later = worker_thread();
	worker_run(&later, spin_evicted, 0);
	worker_end(&later);
	CHECK_LT(count_at_stop(shared, PMU_NOTIFY_COUNT_EVICTED), 10000000);
	OK(pmu_notify_start(shared, PMU_NOTIFY_FROM_ZERO));
	worker_run(&first, spin, 1000000);
	CHECK_NEAR(count_at_stop(shared, 0), 1000000, 20000);
}

TEST(a_count_after_an_eviction_starts_from_zero)
{
	need_icount();
	pin_to_cpu(0);
	allow_user_reads(false);
	shared = started(OPEN(PERF, SCOPE(THREAD), .pid = gettid(), .events = "instructions:u"));
	spin(5000000);
	spin_evicted(0);
	count_at_stop(shared, PMU_NOTIFY_COUNT_EVICTED);
	OK(pmu_notify_start(shared, 0));
	count_at_stop(shared, PMU_NOTIFY_COUNT_EVICTED);
	spin_evicted(0);
	OK(pmu_notify_start(shared, 0));
	spin_evicted(0);
	count_at_stop(shared, PMU_NOTIFY_COUNT_EVICTED);
	OK(pmu_notify_start(shared, PMU_NOTIFY_FROM_ZERO));
	spin(1000000);
	CHECK_NEAR(count_at_stop(shared, 0), 1000000, 20000);
}

static _Atomic bool done;

static void allocate_until_done(size_t unused)
{
	(void)unused;
	while (!done) {
		char *volatile block = malloc(100000);

		free(block);
		malloc_trim(0);
	}
}

/* The other thread faults inside malloc, and the new events need that. */
TEST_BOTH_SMP(new_periods_and_a_handler_in_malloc_do_not_deadlock)
{
	struct worker w;

	mallopt(M_ARENA_MAX, 1);
	w = worker_thread();
	shared = on_every_fault(note, &heard);
	worker_begin(&w, allocate_until_done, 0);
	for (int i = 0; i < 30; i++) {
		uint64_t calls = heard.calls;

		OK(pmu_notify_set_period(shared, 1));
		while (heard.calls == calls)
			usleep(100);
	}
	done = true;
	worker_wait(&w);
	stopped(shared);
}

TEST(too_few_descriptors_are_explained)
{
	for (int i = 0; i < 20; i++)
		worker_thread();
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }), 0);
	CHECK_FAILS(!pmu_notify_open(OPTIONS(PERF, .events = FAULTS)), EMFILE, "ulimit -n");
}
