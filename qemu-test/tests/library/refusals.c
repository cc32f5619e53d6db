// SPDX-License-Identifier: MIT OR Apache-2.0
/* A failure sets errno, and pmu_notify_error() names its cause and its remedy. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "library.h"

#define FAULTS_ATTR(...) \
	(&(struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS, \
				    __VA_ARGS__ })
#define CHECK_ATTR(words, ...) \
	CHECK_FAILS(!pmu_notify_register(FAULTS_ATTR(__VA_ARGS__), note, &heard), EINVAL, words)
#define CHECK_OPTIONS(error, words, ...) \
	CHECK_FAILS(!pmu_notify_open(OPTIONS(__VA_ARGS__)), error, words)

static struct heard heard;

TEST(attr_bits_that_cannot_be_honoured_are_named)
{
	CHECK_ATTR(": freq; set sample_period", .freq = 1, .sample_freq = 99);
	CHECK_ATTR(": exclusive, sigtrap;", .exclusive = 1, .sigtrap = 1);
	CHECK_ATTR(": enable_on_exec;", .enable_on_exec = 1);
	CHECK_ATTR(": context_switch;", .context_switch = 1);
	CHECK_ATTR(": PERF_SAMPLE_CALLCHAIN;", .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN);
	CHECK_ATTR(": PERF_SAMPLE_WEIGHT_STRUCT;", .sample_type = PERF_SAMPLE_WEIGHT_STRUCT);
	CHECK_ATTR(": PERF_FORMAT_GROUP;", .read_format = PERF_FORMAT_GROUP);
	CHECK_ATTR(": wakeup_events;", .wakeup_events = 2);
	CHECK_ATTR(": sample_max_stack;", .sample_max_stack = 2);
	CHECK_ATTR(": sig_data;", .size = sizeof(struct perf_event_attr), .sig_data = 2);
	CHECK_ATTR("attr.size", .size = 8);
	CHECK_ATTR("modes", .exclude_user = 1, .exclude_kernel = 1);
	OPENED(pmu_notify_register(FAULTS_ATTR(.size = PERF_ATTR_SIZE_VER0, .disabled = 1, .inherit = 1,
					       .pinned = 1, .wakeup_events = 1), note, &heard));
}

TEST_BOTH(null_pointers_and_wrong_calls)
{
	struct pmu_notify *monitor = OPEN(.events = FAULTS);

	CHECK_FAILS(!pmu_notify_register(NULL, note, NULL), EINVAL, "attr is NULL");
	CHECK_FAILS(!pmu_notify_register(FAULTS_ATTR(), NULL, NULL), EINVAL, "handler is NULL");
	CHECK_FAILS(!pmu_notify_register_event(NULL, 1, note, NULL), EINVAL, "one event");
	CHECK_FAILS(!pmu_notify_register_event("cs,faults", 1, note, NULL), EINVAL, "one event");
	CHECK_FAILS(!pmu_notify_open(NULL), EINVAL, "options are NULL");
	CHECK_FAILS(pmu_notify_unregister(NULL) < 0, EINVAL, "monitor is NULL");
	CHECK_FAILS(pmu_notify_start(NULL, 0) < 0, EINVAL, "monitor is NULL");
	CHECK_FAILS(pmu_notify_start(monitor, 1 << 9) < 0, EINVAL, "flag");
	CHECK_FAILS(pmu_notify_stop(monitor, NULL, 0) < 0, EBADFD, "start it first");
	CHECK_FAILS(pmu_notify_read(monitor, NULL, 1) < 0, EINVAL, "counts are NULL");
	CHECK_FAILS(pmu_notify_set_period(monitor, 5) < 0, EINVAL, "with a period");
	CHECK_FAILS(pmu_notify_signal(monitor) < 0, EINVAL, "no signal");
	CHECK_FAILS(pmu_notify_drain(monitor, note, NULL) < 0, EINVAL, "no rings");
	CHECK_FAILS(pmu_notify_take_overflows(monitor) < 0, EINVAL, "not count-only");
	CHECK_FAILS(pmu_notify_get_statistics(monitor, NULL) < 0, EINVAL, "size");
	OK(pmu_notify_start(monitor, 0));
}

TEST(options_that_make_no_sense)
{
	CHECK_OPTIONS(ENOENT, "did you mean page-faults?", .events = "page-fualts:u");
	CHECK_OPTIONS(EINVAL, "1 to 16 counters", .events = NULL);
	CHECK_OPTIONS(EINVAL, "options.mode", .events = FAULTS, .mode = 99);
	CHECK_OPTIONS(EINVAL, "options.flags", .events = FAULTS, .flags = 1U << 31);
	CHECK_OPTIONS(EINVAL, "options.handler", .events = FAULTS, MODE(POLL), .handler = note);
	CHECK_OPTIONS(EINVAL, "set the mode", .events = FAULTS, .period = 5);
	CHECK_OPTIONS(EINVAL, "two events", .events = FAULTS, MODE(POLL), .alarm_threshold = 1);
	CHECK_OPTIONS(EINVAL, "a thread or CPUs", .events = "cs,faults", MODE(POLL),
		      .alarm_threshold = 1);
	CHECK_OPTIONS(EINVAL, "power of two", .events = FAULTS, MODE(POLL), .ring_size = 100000);
	CHECK_OPTIONS(EINVAL, "do not agree", .events = FAULTS, SCOPE(CPUS));
	CHECK_OPTIONS(ESRCH, "does not exist", .events = FAULTS, .pid = -5);
	CHECK_OPTIONS(EBADF, "not an eventfd", .events = FAULTS, MODE(POLL), .eventfd = 2,
		      .flags = PMU_NOTIFY_WITH_EVENTFD);
	CHECK_OPTIONS(EINVAL, "cannot be caught", .events = FAULTS, MODE(IMMEDIATE), .handler = note,
		      .signal = SIGKILL);
	CHECK_OPTIONS(EPERM, "own process", .events = FAULTS, MODE(IMMEDIATE), .handler = note,
		      .pid = worker_process().pid);
	CHECK_OPTIONS(ERANGE, "counter 0 (cpu-clock): the period is shorter", .events = "cpu-clock",
		      MODE(POLL), .period = 9999);
}

TEST(structs_from_a_later_header_work_until_they_use_a_new_field)
{
	struct {
		struct pmu_notify_options known;
		uint64_t later;
	} options = { .known = { .size = sizeof(options), .events = FAULTS } };
	struct {
		struct pmu_notify_statistics known;
		uint64_t later;
	} stats = { .known.size = sizeof(stats), .later = 5 };

	OK(pmu_notify_get_statistics(OPENED(pmu_notify_open(&options.known)), &stats.known));
	CHECK(stats.known.threads == 1 && stats.later == 0);
	options.later = 1;
	CHECK_FAILS(!pmu_notify_open(&options.known), EINVAL, "update libpmu_notify");
	options.known.size = 0;
	CHECK_FAILS(!pmu_notify_open(&options.known), EINVAL, "size");
}

TEST(statistics_of_the_first_size_are_filled_in_and_not_overrun)
{
	struct pmu_notify_options options = { .size = sizeof(options), .events = FAULTS };
	struct pmu_notify *monitor = OPENED(pmu_notify_open(&options));
	struct pmu_notify_statistics stats = {
		.size = offsetof(struct pmu_notify_statistics, throttled_time),
		.throttled_time = 5,
	};

	OK(pmu_notify_get_statistics(monitor, &stats));
	CHECK(stats.threads == 1 && stats.throttled_time == 5);
	stats.size -= 8;
	CHECK_FAILS(pmu_notify_get_statistics(monitor, &stats) < 0, EINVAL, "size");
}

TEST_BOTH(the_event_that_finds_no_counter_is_named)
{
	char events[256] = FAULTS;

	need_cycles();
	for (int i = 1; i < 16; i++)
		strcat(events, ",cycles:u");
	/* Some PMUs have that many. */
	for (int i = 0; i < 4 && pmu_notify_start(pmu_notify_open(OPTIONS(.events = events)), 0) == 0; i++)
		;
	CHECK_OPTIONS(EBUSY, "(cycles:u): this CPU has no free counter", .events = events);
}

static void fail_elsewhere(size_t unused)
{
	(void)unused;
	CHECK(!*pmu_notify_error());
	CHECK(!pmu_notify_open(NULL));
}

TEST(each_thread_has_its_own_last_error)
{
	struct worker w = worker_thread();

	pmu_notify_unregister(NULL);
	worker_run(&w, fail_elsewhere, 0);
	CHECK(strstr(pmu_notify_error(), "monitor is NULL"));
}

TEST(a_missing_module_says_how_to_load_it)
{
	hide_the_module();
	CHECK_OPTIONS(ENODEV, "modprobe pmu_notify", .events = FAULTS, .backend = PMU_NOTIFY_BACKEND_MODULE);
	CHECK_OPTIONS(ENODEV, "not loaded, and perf_event_open cannot", .events = FAULTS, SCOPE(ALL_CPUS));
}

static void without_the_device(size_t unused)
{
	(void)unused;
	become_user(USER_ID, false);
	CHECK_OPTIONS(EACCES, "join the group", .events = FAULTS, SCOPE(ALL_CPUS));
}

static void become_user_of_the_device(void)
{
	own_mounts();
	open_device_to_all();
	CHECK_EQ(mount(device_path, PMU_NOTIFY_DEVICE, NULL, MS_BIND, NULL), 0);
	become_user(USER_ID, false);
}

/* This leaves each CPU the 16 KiB that the usual limit leaves each of 512. */
// BOOT: cpus=2 possible_cpus=16
TEST_ALONE(default_rings_fit_the_memory_limit_with_many_possible_cpus)
{
	const struct rlimit limit = { 256 << 10, 256 << 10 };
	struct pmu_notify *monitor;

	CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	become_user_of_the_device();
	CHECK_OPTIONS(ENOMEM, "RLIMIT_MEMLOCK", MODE(POLL), .events = FAULTS, .ring_size = 1 << 16);
	CHECK_OPTIONS(ENOMEM, "RLIMIT_MEMLOCK", MODE(POLL), .events = FAULTS, .watermark = 1 << 15);
	monitor = started(OPEN(MODE(BATCHED), .events = FAULTS, NOTE_IN(&heard)));
	new_faults(50);
	CHECK_EQ(stopped(monitor).lost, 0);
	CHECK_EQ(heard.touches, 50);
}

TEST(a_user_is_told_which_right_is_missing)
{
	if (!test_native())
		in_child(without_the_device, 0);
	become_user_of_the_device();
	CHECK_OPTIONS(EACCES, ":u, or exclude_kernel", .events = "page-faults");
	CHECK_OPTIONS(EACCES, "whole CPUs need CAP_PERFMON", .events = FAULTS, SCOPE(ALL_CPUS));
	on_every_fault(note, &heard);
	new_faults(10);
	CHECK_EQ(heard.touches, 10);
}
