// SPDX-License-Identifier: MIT OR Apache-2.0
/* Every call, from many threads at once, on one file. They race to configure it too. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stress.h"

#define THREADS 5
#define CALLS 40

static struct monitor m;
static struct recipe recipe;
static struct heard heard;
static bool may_tear_down;
static pthread_barrier_t gate;

/* Calls that succeeded. The monitor and its recipe are set once `published` is. */
static _Atomic int configures, attaches, teardowns, starts, stops;
static _Atomic bool published;

/* Makes a sound call, which only the other threads and actors can get refused. */
#define RACE(request, argument) succeeded(#request, ATTEMPT(m.fd, request, argument))

static bool succeeded(const char *call, uint32_t reason)
{
	switch (reason) {
	case PMU_NOTIFY_REASON_NONE:
	case PMU_NOTIFY_REASON_UNCONFIGURED ... PMU_NOTIFY_REASON_TORN_DOWN:
	case PMU_NOTIFY_REASON_NO_FREE_COUNTER:
	case PMU_NOTIFY_REASON_NO_PERIOD:
	case PMU_NOTIFY_REASON_TARGET:
	case PMU_NOTIFY_REASON_PID:
	case PMU_NOTIFY_REASON_MARKER ... PMU_NOTIFY_REASON_NAME_TAKEN:
		return !reason;
	}
	FAIL("%s was refused with reason %u", call, reason);
}

static void configure(void)
{
	struct recipe mine = random_recipe(below(4), WITH_ANYTHING);
	struct pmu_notify_config config = recipe_config(&mine);

	if (!RACE(CONFIGURE, &config))
		return;
	CHECK_EQ(++configures, 1);
	m.config = config;
	recipe = mine;
	published = true;
}

static void attach(void)
{
	struct place place = random_place(false);
	struct pmu_notify_region region = place_region(&place);

	attaches += RACE(ATTACH, &ARGUMENT(attach, .regions = (uintptr_t)&region, .nr_regions = 1,
					   .region_size = sizeof(region), .max_sleepers = 64));
}

static void map_for_a_moment(void)
{
	const volatile char *page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, m.fd,
					 PICK(PMU_NOTIFY_MMAP_TAILS, PMU_NOTIFY_MMAP_RINGS));

	if (page == MAP_FAILED) {
		CHECK(errno == EBADFD || errno == EINVAL);
		return;
	}
	cause_events();
	(void)*page;
	CHECK_EQ(munmap((void *)page, getpagesize()), 0);
}

static void make_a_call(void)
{
	struct pmu_notify_counts counts = ARGUMENT(counts);
	struct pmu_notify_name name = ARGUMENT(name);
	bool known = published;

	switch (below(known ? 24 : 30)) {
	case 0 ... 3:
		starts += RACE(START, &CALL(.flags = PICK(0, 0, PMU_NOTIFY_START_RESET)));
		break;
	case 4 ... 5:
		stops += RACE(STOP, &counts);
		break;
	case 6 ... 7:
		RACE(READ, &counts);
		break;
	case 8:
		RACE(RESET, &CALL());
		break;
	case 9:
		if (known)
			RACE(SET_PERIOD, &ARGUMENT(period, .period = recipe.events[0].period * PICK(1, 2)));
		break;
	case 10:
		RACE(SET_BUDGET, &ARGUMENT(budget, .overflows = PICK(0, 0, 1, 20)));
		break;
	case 11:
		RACE(STATS, &ARGUMENT(stats, .counter = PICK(0, PMU_NOTIFY_ALL_COUNTERS)));
		RACE(INFO, &ARGUMENT(info));
		break;
	case 12:
		if (one_in(4))
			RACE(LEAVE, &CALL());
		if (may_tear_down && one_in(3))
			teardowns += RACE(TEARDOWN, &CALL());
		break;
	case 13:
		attach();
		break;
	case 14:
		RACE(RESULT, &ARGUMENT(result));
		RACE(MARKERS, &ARGUMENT(markers));
		strcpy((char *)name.name, one_in(2) ? CALLER : "other");
		RACE(SET_NAME, &name);
		break;
	case 15:
		map_for_a_moment();
		break;
	case 16:
		monitor_poll(&m, 0);
		CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK | PICK(0, O_ASYNC)), 0);
		break;
	case 17 ... 18:
		if (known)
			listen_once(&m, &heard);
		break;
	case 19 ... 22:
		cause_events();
		break;
	default:
		configure();
	}
	audit_counts(&counts, PMU_NOTIFY_MAX_COUNTERS);
}

static void make_calls(void *unused)
{
	(void)unused;
	pthread_barrier_wait(&gate);
	for (int i = 0; i < CALLS; i++)
		make_a_call();
}

void share_a_file(void)
{
	pthread_t threads[THREADS];
	struct pmu_notify_stats stats;

	m.fd = open_nonblocking();
	CHECK_EQ(fcntl(m.fd, F_SETOWN, getpid()), 0);
	may_tear_down = one_in(4);
	pthread_barrier_init(&gate, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		threads[i] = spawn(make_calls, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	CHECK_LE(attaches, 1);
	CHECK_LE(teardowns, 1);
	if (teardowns)
		CHECK_EQ(monitor_poll(&m, 0), POLLHUP);
	if (teardowns || !configures)
		return;
	CHECK_EQ(starts - stops, monitor_stats(&m).state & PMU_NOTIFY_STATE_RUNNING);
	stats = settle_accounts(&m, &heard);
	/* A thread can exit with a signal in its queue. */
	CHECK_LE(caught_by_all().calls, stats.delivered);
	CHECK_LE(caught_by_all().overruns, stats.merged);
}
