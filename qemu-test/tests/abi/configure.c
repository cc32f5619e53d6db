// SPDX-License-Identifier: MIT OR Apache-2.0
/* What CONFIGURE refuses. Each test ends by using the same file properly. */
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define REFUSED(error, reason, index, ...) \
	CHECK_REFUSED(file(), CONFIGURE, &CONFIG(__VA_ARGS__), error, reason, index)

/* The bad event comes second, so that its index shows. */
#define BAD_EVENT(error, reason, ...) \
	REFUSED(error, reason, 1, EVENTS(event_faults(0), __VA_ARGS__))
#define BAD_CONFIG(error, reason, ...) \
	REFUSED(error, reason, -1, EVENTS(event_faults(1)), __VA_ARGS__)

#define FAULTS_WITH(...) \
	(struct pmu_notify_event){ .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS, __VA_ARGS__ }

static int file(void)
{
	static int fd;

	if (!fd)
		fd = device_open();
	return fd;
}

static void check_file_still_works(void)
{
	struct monitor m = monitor_configure(file(), CONFIG(EVENTS(event_faults(0))));

	prefault();
	monitor_start(&m);
	fault_pages(3);
	CHECK_EQ(monitor_count(&m), 3);
}

TEST(bad_lists_of_events)
{
	struct {
		struct pmu_notify_event event;
		uint64_t newer;
	} longer[PMU_NOTIFY_MAX_COUNTERS + 1] = { { event_faults(0), 0 }, { event_faults(0), 1 } };
	struct pmu_notify_config config = CONFIG(.events = (uintptr_t)longer, .nr_events = 1);

	REFUSED(EINVAL, COUNTERS, -1, .events = (uintptr_t)longer);
	REFUSED(EINVAL, COUNTERS, -1, .events = (uintptr_t)longer, .nr_events = LENGTH(longer));
	REFUSED(EINVAL, COUNTERS, -1, .events = (uintptr_t)longer, .nr_events = UINT32_MAX);
	REFUSED(EFAULT, POINTER, 0, .nr_events = 1);
	REFUSED(EFAULT, POINTER, 0, .nr_events = 1, .events = -4096ULL);
	config.event_size--;
	CHECK_REFUSED(file(), CONFIGURE, &config, EINVAL, SIZE, -1);
	config.event_size = sizeof(longer[0]);
	CHECK_CALL(device_open(), CONFIGURE, &config);
	config = CONFIG(.events = (uintptr_t)longer, .nr_events = 2);
	config.event_size = sizeof(longer[0]);
	CHECK_REFUSED(file(), CONFIGURE, &config, E2BIG, TOO_NEW, 1);
	check_file_still_works();
}

TEST(bad_events)
{
	BAD_EVENT(ENOENT, EVENT, event_user(PERF_TYPE_SOFTWARE, 9999, 0));
	BAD_EVENT(ENOENT, EVENT, event_user(PERF_TYPE_HARDWARE, 9999, 0));
	BAD_EVENT(ENOENT, EVENT, event_user(PERF_TYPE_HW_CACHE, 0xffffff, 0));
	BAD_EVENT(ENOENT, EVENT, with_kernel(event_user(PERF_TYPE_TRACEPOINT, 65000, 0)));
	BAD_EVENT(ENOENT, EVENT, event_user(0x7fff0000, 0, 0));
	BAD_EVENT(EINVAL, FLAGS, FAULTS_WITH(.exclude = 1U << 31));
	BAD_EVENT(EINVAL, RESERVED, FAULTS_WITH(.bp_type = 1));
	BAD_EVENT(EOPNOTSUPP, PRECISE, FAULTS_WITH(.precise_ip = 4));
	BAD_EVENT(EINVAL, MODES, FAULTS_WITH(.exclude = PMU_NOTIFY_EXCLUDE_USER | PMU_NOTIFY_EXCLUDE_KERNEL));
	BAD_EVENT(EINVAL, MODES, event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 0));
	BAD_EVENT(EINVAL, MODES, event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, 0));
	BAD_EVENT(EINVAL, PERIOD, event_faults(1ULL << 63));
	BAD_EVENT(ERANGE, PERIOD_SHORT, event_clock(9999));
	check_file_still_works();
}

TEST(a_generic_event_that_stock_perf_lacks)
{
	int absent = 0;

	for (int config = 0; config < PERF_COUNT_HW_MAX; config++) {
		struct pmu_notify_event event = event_user(PERF_TYPE_HARDWARE, config, 0);

		if (!stock_has(event)) {
			BAD_EVENT(ENOENT, EVENT, event);
			absent++;
		}
	}
	if (!absent)
		SKIP("this machine has every generic event");
	check_file_still_works();
}

/* This PMU takes config1 for a pointer, and plants a probe. */
TEST(a_pmu_that_is_not_a_core_pmu)
{
	uint32_t type = read_number("/sys/bus/event_source/devices/kprobe/type");

	BAD_EVENT(EOPNOTSUPP, PMU, { .type = type, .config1 = (uintptr_t)"schedule" });
	check_file_still_works();
}

TEST(bad_targets)
{
	uint64_t cpus[512] = { 1, [LENGTH(cpus) - 1] = 1 };
	struct worker gone = worker_process();
	siginfo_t info;

	BAD_CONFIG(EINVAL, TARGET, .target = 4);
	BAD_CONFIG(EINVAL, TARGET, .call.flags = PMU_NOTIFY_CONFIG_CHILDREN);
	BAD_CONFIG(ESRCH, PID, .pid = -1);
	BAD_CONFIG(ESRCH, PID, .pid = INT32_MAX);
	worker_begin(&gone, NULL, 0);
	CHECK_EQ(waitid(P_PID, gone.pid, &info, WEXITED | WNOWAIT), 0);
	BAD_CONFIG(ESRCH, PID, .pid = gone.pid);
	BAD_CONFIG(ESRCH, PID, .pid = gone.pid, ON_PROCESS);
	BAD_CONFIG(ENOSPC, THREADS, ON_PROCESS, .max_threads = device_info().max_threads + 1);

	BAD_CONFIG(EINVAL, CPUS, ON_CPUS(0));
	BAD_CONFIG(EINVAL, CPUS, .target = PMU_NOTIFY_TARGET_CPUS, .cpus = (uintptr_t)cpus);
	BAD_CONFIG(EINVAL, CPUS, .target = PMU_NOTIFY_TARGET_CPUS, .cpus = (uintptr_t)cpus,
		   .cpus_size = sizeof(cpus));
	BAD_CONFIG(EFAULT, POINTER, .target = PMU_NOTIFY_TARGET_CPUS, .cpus_size = 8);
	check_file_still_works();
}

TEST(fields_that_the_target_or_delivery_does_not_use)
{
	uint64_t cpus = 1;

	BAD_CONFIG(EINVAL, RESERVED, .cpus = (uintptr_t)&cpus);
	BAD_CONFIG(EINVAL, RESERVED, .cpus_size = 8);
	BAD_CONFIG(EINVAL, RESERVED, .max_threads = 8);
	BAD_CONFIG(EINVAL, RESERVED, ON_ALL_CPUS, .pid = 1);
	BAD_CONFIG(EINVAL, RESERVED, .signal = SIGPROF);
	BAD_CONFIG(EINVAL, RESERVED, .signal_id = 1);
	BAD_CONFIG(EINVAL, RESERVED, .eventfd = 1);
	BAD_CONFIG(EINVAL, RESERVED, .alarm_counter = 1);
	check_file_still_works();
}

TEST(bad_rings)
{
	uint32_t page = getpagesize();

	BAD_CONFIG(EINVAL, RING_SIZE, .ring_size = device_info().min_ring_size / 2);
	BAD_CONFIG(EINVAL, RING_SIZE, .ring_size = 3 * page);
	BAD_CONFIG(EINVAL, RING_SIZE, .ring_size = 2 * device_info().max_ring_size);
	BAD_CONFIG(EINVAL, WATERMARK, .ring_size = page, .watermark = page / 2 + 1);
	BAD_CONFIG(EINVAL, WATERMARK, .watermark = 1);
	BAD_CONFIG(EINVAL, FIELDS, .ring_size = page, .fields = 1U << 31);
	BAD_CONFIG(EINVAL, FIELDS, .ring_size = page, .fields = PMU_NOTIFY_FIELD_VALUES, ON_PROCESS);
	BAD_CONFIG(EINVAL, FIELDS, .fields = PMU_NOTIFY_FIELD_ADDR);
	check_file_still_works();
}

/* The kernel forbids it, because the walk can fault inside the traced fault handler. */
TEST(user_stacks_at_every_kernel_function)
{
	CHECK_REFUSED(device_open(), CONFIGURE,
		      &CONFIG(EVENTS(event_tracepoint("ftrace/function", 1000)), .ring_size = 1 << 16,
			      .fields = PMU_NOTIFY_FIELD_USER_STACK), EINVAL, FIELDS, 0);
}

TEST(bad_deliveries)
{
	const int signals[] = { 0, -1, SIGKILL, SIGSTOP, SIGRTMAX + 1 };

	BAD_CONFIG(EINVAL, DELIVERY, .delivery = PMU_NOTIFY_DELIVERY_KERNEL + 1);
	for (size_t i = 0; i < LENGTH(signals); i++)
		BAD_CONFIG(EINVAL, SIGNAL, BY_SIGNAL(signals[i]));
	BAD_CONFIG(EBADF, EVENTFD, .call.flags = PMU_NOTIFY_CONFIG_EVENTFD, .eventfd = -1);
	BAD_CONFIG(EBADF, EVENTFD, .call.flags = PMU_NOTIFY_CONFIG_EVENTFD, .eventfd = file());
	check_file_still_works();
}

TEST(bad_alarms)
{
	REFUSED(EINVAL, ALARM, -1, EVENTS(event_faults(0), event_faults(0)), .alarm_threshold = 1);
	REFUSED(EINVAL, ALARM, -1, EVENTS(event_faults(5), event_faults(5), event_faults(0)),
		.alarm_threshold = 1, .alarm_counter = 2);
	REFUSED(EINVAL, ALARM, -1, EVENTS(event_faults(0), event_faults(5)), .alarm_threshold = 1,
		.alarm_counter = 2);
	REFUSED(EINVAL, ALARM, -1, EVENTS(event_faults(0), event_faults(5)), .alarm_threshold = 1,
		ON_PROCESS);
	check_file_still_works();
}
