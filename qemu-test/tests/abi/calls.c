// SPDX-License-Identifier: MIT OR Apache-2.0
/* What every ioctl refuses: bad sizes, flags, pointers and orders of calls. */
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "monitor.h"
#include "workload.h"

enum state { UNCONFIGURED, STOPPED, RUNNING, TORN_DOWN };

#define IN(state) (1 << (state))
#define CONFIGURED (IN(STOPPED) | IN(RUNNING))
#define REQUEST(name, type) PMU_NOTIFY_IOC_##name, sizeof(struct pmu_notify_##type)

static const struct request {
	unsigned long number;
	uint32_t size;
	int states;
} requests[] = {
	{ REQUEST(INFO, info), IN(UNCONFIGURED) | CONFIGURED | IN(TORN_DOWN) },
	{ REQUEST(CONFIGURE, config), IN(UNCONFIGURED) },
	{ REQUEST(START, call), IN(STOPPED) },
	{ REQUEST(STOP, counts), IN(RUNNING) },
	{ REQUEST(READ, counts), CONFIGURED },
	{ REQUEST(RESET, call), CONFIGURED },
	{ REQUEST(SET_PERIOD, period), CONFIGURED },
	{ REQUEST(SET_BUDGET, budget), CONFIGURED },
	{ REQUEST(STATS, stats), CONFIGURED },
	{ REQUEST(TEARDOWN, call), IN(UNCONFIGURED) | CONFIGURED },
	{ REQUEST(LEAVE, call), CONFIGURED },
};

#define FOR_EACH_REQUEST(r) for (const struct request *r = requests; r < requests + LENGTH(requests); r++)

union argument {
	struct pmu_notify_call call;
	struct pmu_notify_config config;
	struct pmu_notify_period period;
	char bytes[1024];
};

static struct pmu_notify_event event;

static struct pmu_notify_config good_config(void)
{
	event = event_faults(10);
	return CONFIG(.events = (uintptr_t)&event, .nr_events = 1, ON_PROCESS);
}

static union argument good_argument(const struct request *r)
{
	union argument argument = { .bytes = "" };

	if (r->number == PMU_NOTIFY_IOC_CONFIGURE)
		argument.config = good_config();
	if (r->number == PMU_NOTIFY_IOC_SET_PERIOD)
		argument.period.period = 3;
	argument.call.size = r->size;
	return argument;
}

static uint32_t first_size(const struct request *r)
{
	return r->number == PMU_NOTIFY_IOC_STATS ? PMU_NOTIFY_STATS_SIZE_VER0 : r->size;
}

/* A running monitor has counted 7 faults of its period of 10. */
static struct monitor monitor_in(enum state state)
{
	struct monitor m = { .fd = device_open() };

	if (state != UNCONFIGURED)
		m = monitor_configure(m.fd, good_config());
	if (state == RUNNING) {
		monitor_start(&m);
		fault_pages(7);
	}
	if (state == TORN_DOWN)
		monitor_teardown(&m);
	return m;
}

static void check_still_in(struct monitor m, enum state state)
{
	if (state == TORN_DOWN) {
		CHECK_REFUSED(m.fd, START, &CALL(), EBADFD, TORN_DOWN, -1);
	} else {
		if (state == UNCONFIGURED)
			m = monitor_configure(m.fd, good_config());
		if (state != RUNNING)
			monitor_start(&m);
		fault_pages(state == RUNNING ? 13 : 20);
		CHECK_EQ(monitor_stop(&m).values[0].count, 20);
		CHECK_EQ(monitor_check_identity(&m).overflows, 2);
	}
	monitor_close(&m);
}

/* The busiest state in which the request is allowed. */
static enum state state_for(const struct request *r)
{
	return r->states & IN(RUNNING) ? RUNNING : r->states & IN(STOPPED) ? STOPPED : UNCONFIGURED;
}

#define EXPECT(m, r, argument, error, reason) \
	check_call(__FILE__, __LINE__, (m).fd, (r)->number, argument, error, reason, -1)

TEST(each_call_works_in_its_states_and_no_others)
{
	const uint32_t reasons[] = { PMU_NOTIFY_REASON_UNCONFIGURED, PMU_NOTIFY_REASON_STOPPED,
				     PMU_NOTIFY_REASON_RUNNING, PMU_NOTIFY_REASON_TORN_DOWN };

	prefault();
	FOR_EACH_REQUEST(r) {
		for (enum state state = UNCONFIGURED; state <= TORN_DOWN; state++) {
			union argument argument = good_argument(r);
			struct monitor m = monitor_in(state);
			bool again = r->number == PMU_NOTIFY_IOC_CONFIGURE && state != TORN_DOWN;

			if (r->states & IN(state)) {
				EXPECT(m, r, &argument, 0, 0);
				monitor_close(&m);
				continue;
			}
			EXPECT(m, r, &argument, EBADFD, again ? PMU_NOTIFY_REASON_CONFIGURED : reasons[state]);
			check_still_in(m, state);
		}
	}
}

TEST(statistics_of_the_first_size_are_filled_in_and_not_overrun)
{
	struct pmu_notify_stats stats = ARGUMENT(stats, .throttled_time = 11, .running_time = 12);
	struct monitor m;

	prefault();
	m = monitor_in(RUNNING);
	fault_pages(13);
	stats.call.size = PMU_NOTIFY_STATS_SIZE_VER0;
	CHECK_CALL(m.fd, STATS, &stats);
	CHECK(stats.overflows == 2 && stats.threads == 1);
	CHECK(stats.throttled_time == 11 && stats.running_time == 12);
}

TEST(bad_sizes_flags_and_pointers_change_nothing)
{
	prefault();
	FOR_EACH_REQUEST(r) {
		const uint32_t sizes[] = { 0, sizeof(struct pmu_notify_call) - 1, first_size(r) - 1 };
		struct monitor m = monitor_in(state_for(r));
		union argument argument;

		for (size_t i = 0; i < LENGTH(sizes); i++) {
			argument = good_argument(r);
			argument.call.size = sizes[i];
			EXPECT(m, r, &argument, EINVAL, PMU_NOTIFY_REASON_SIZE);
		}
		argument = good_argument(r);
		argument.call.size = UINT32_MAX;
		EXPECT(m, r, &argument, E2BIG, PMU_NOTIFY_REASON_TOO_NEW);
		argument.call.size = r->size + 16;
		argument.bytes[r->size + 15] = 1;
		EXPECT(m, r, &argument, E2BIG, PMU_NOTIFY_REASON_TOO_NEW);

		argument = good_argument(r);
		argument.call.flags = 1U << 31;
		EXPECT(m, r, &argument, EINVAL, PMU_NOTIFY_REASON_FLAGS);

		CHECK_ERRNO(ioctl(m.fd, r->number, NULL), EFAULT);
		CHECK_ERRNO(ioctl(m.fd, r->number, -4096L), EFAULT);
		check_still_in(m, state_for(r));
	}
}

TEST(a_result_that_cannot_be_written_changes_nothing)
{
	size_t page = getpagesize();

	prefault();
	FOR_EACH_REQUEST(r) {
		union argument *argument;
		struct monitor m;

		if (r->size <= sizeof(struct pmu_notify_period))
			continue;
		argument = (void *)fresh_pages(1);
		*argument = good_argument(r);
		CHECK_EQ(mprotect(argument, page, PROT_READ), 0);
		m = monitor_in(state_for(r));
		CHECK_ERRNO(ioctl(m.fd, r->number, argument), EFAULT);
		check_still_in(m, state_for(r));
	}
}

TEST(a_longer_argument_that_ends_in_zeros_is_accepted)
{
	FOR_EACH_REQUEST(r) {
		union argument argument = good_argument(r);
		struct monitor m = monitor_in(state_for(r));

		argument.call.size += 64;
		argument.call.reason = 12345;
		memset(argument.bytes + argument.call.size, 0x5a, 8);
		EXPECT(m, r, &argument, 0, 0);
		CHECK_EQ(argument.call.reason, 12345);
		CHECK_EQ(argument.bytes[r->size + 64], 0x5a);
		monitor_close(&m);
	}
}

TEST(an_unknown_ioctl_is_enotty)
{
	int fd = device_open();

	CHECK_ERRNO(ioctl(fd, _IO(PMU_NOTIFY_IOC_TYPE, 255), &CALL()), ENOTTY);
	CHECK_ERRNO(ioctl(fd, _IO(PMU_NOTIFY_IOC_TYPE + 1, 0), &ARGUMENT(info)), ENOTTY);
	CHECK_ERRNO(ioctl(fd, _IOR(PMU_NOTIFY_IOC_TYPE, 0, int), &ARGUMENT(info)), ENOTTY);
	CHECK(!isatty(fd));
}

TEST(bad_periods_budgets_and_counters_change_nothing)
{
	struct monitor m;

	prefault();
	m = MONITOR(EVENTS(event_faults(10), event_faults(0), event_clock(1ULL << 40)));
	monitor_start(&m);
	fault_pages(7);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period), EINVAL, PERIOD, 0);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 1ULL << 63), EINVAL, PERIOD, 0);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 5, .counter = 1), EINVAL, NO_PERIOD, 1);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 9999, .counter = 2), ERANGE,
		      PERIOD_SHORT, 2);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 5, .counter = 3), EINVAL, INDEX, -1);
	CHECK_REFUSED(m.fd, SET_PERIOD, &ARGUMENT(period, .period = 5, .reserved = 1), EINVAL, RESERVED, -1);
	CHECK_REFUSED(m.fd, SET_BUDGET, &ARGUMENT(budget, .overflows = 1ULL << 63), EINVAL, PERIOD, -1);
	CHECK_REFUSED(m.fd, STATS, &ARGUMENT(stats, .counter = 3), EINVAL, INDEX, -1);
	CHECK_REFUSED(m.fd, LEAVE, &CALL(), EINVAL, TARGET, -1);
	check_still_in(m, RUNNING);
}

TEST(only_a_process_starts_on_exec)
{
	struct monitor m = MONITOR(EVENTS(event_faults(10)));

	prefault();
	CHECK_REFUSED(m.fd, START, &CALL(.flags = PMU_NOTIFY_START_ON_EXEC), EINVAL, TARGET, -1);
	check_still_in(m, STOPPED);
}

TEST(info_gives_the_version_and_the_limits)
{
	struct pmu_notify_info info = device_info();

	CHECK_EQ(info.abi_version, PMU_NOTIFY_ABI_VERSION);
	CHECK_EQ(info.max_counters, PMU_NOTIFY_MAX_COUNTERS);
	CHECK_EQ(info.min_ring_size, 4096);
	CHECK_GE(info.max_ring_size, 1 << 24);
	CHECK_GE(info.max_threads, 4096);
	CHECK_GE(info.max_monitors, 100);
}

TEST(a_file_that_is_not_configured_has_nothing_to_read)
{
	struct monitor m = monitor_in(UNCONFIGURED);
	char buffer[64];

	CHECK_EQ(monitor_poll(&m, 0), 0);
	CHECK_ERRNO(read(m.fd, buffer, sizeof(buffer)), EBADFD);
	CHECK_ERRNO(write(m.fd, "", 1), EINVAL);
}
