// SPDX-License-Identifier: MIT OR Apache-2.0
/* Regions that are attached, started, stopped and detached while tasks are inside them. */
#include <unistd.h>

#include "clients.h"
#include "stress.h"

#define SLEEPERS 4
/* The functions among more than eight optional regions share a probe. */
#define MAX_PLACES 12

/* Region 0 is this function, in this process alone. */
#define SLEEPING_FUNCTION "hrtimer_nanosleep"

static _Atomic uint64_t begun, ended;
static _Atomic bool done;

static void sleep_often(void *unused)
{
	(void)unused;
	while (!done) {
		fault_pages(1);
		call_getppid(1);
		use_clients();
		begun++;
		usleep(1 + below(5000 * test_slowness()));
		ended++;
	}
}

static struct pmu_notify_attach call;

/* Returns how many it attached. */
static uint32_t attach(const struct monitor *m, bool filtered)
{
	struct pmu_notify_region regions[MAX_PLACES];
	struct place places[MAX_PLACES];
	bool are_functions = true, in_program = false;

	call = ARGUMENT(attach, .regions = (uintptr_t)regions, .nr_regions = one_in(6) ? MAX_PLACES : 1 + below(4),
			.region_size = sizeof(regions[0]), .max_sleepers = PICK(0, 2, 64, 64));
	if (filtered)
		call.call.flags = PMU_NOTIFY_ATTACH_PROCESS | PICK(0, PMU_NOTIFY_ATTACH_DESCENDANTS);
	for (uint32_t i = 0; i < call.nr_regions; i++) {
		places[i] = i ? random_place(m->config.ring_size) : place_of_function(SLEEPING_FUNCTION);
		if (i == 1 && one_in(3))
			in_program = place_in_program(&places[i]);
		regions[i] = place_region(&places[i]);
		if (call.nr_regions == MAX_PLACES)
			regions[i].flags |= PMU_NOTIFY_REGION_OPTIONAL;
		are_functions &= regions[i].begin.kind == PMU_NOTIFY_POINT_FUNCTION;
	}
	/* A tree slows every other actor down. */
	random_details(&call, are_functions, !in_program && call.nr_regions == 1 && one_in(2));
	for (uint32_t reason; (reason = ATTEMPT(m->fd, ATTACH, &call)); call.nr_regions--) {
		if (reason == PMU_NOTIFY_REASON_NO_FREE_COUNTER)
			return 0;
		/* Only the first is sure to be there. */
		bool is_missing = reason >= PMU_NOTIFY_REASON_MARKER &&
				  reason <= PMU_NOTIFY_REASON_UNPROBEABLE;

		if (!(is_missing || reason == PMU_NOTIFY_REASON_UNTRACED) || call.call.index < 2)
			FAIL("region %d was refused with reason %u", call.call.index / 2, reason);
	}
	return call.nr_regions;
}

/* Every sleep that lies between the start and the stop is a pass, with a value or missed. */
static void measure(const struct monitor *m, uint32_t regions, bool filtered)
{
	uint64_t before_start = ended, after_start, before_stop, after_stop;
	struct heard heard = { 0 };
	bool reset = false;

	if (!UNLESS_BUSY(m->fd, START, &CALL(.flags = PMU_NOTIFY_START_RESET)))
		return;
	after_start = begun;
	for (int steps = 1 + below(5); steps; steps--) {
		linger(20);
		CHECK_CALL(m->fd, RESULT, &ARGUMENT(result, .region = below(regions)));
		audit_details(m->fd, &call, below(regions), NULL);
		listen_once(m, &heard);
		if (one_in(10)) {
			monitor_reset(m);
			reset = true;
		}
	}
	before_stop = ended;
	monitor_stop(m);
	after_stop = begun;

	for (uint32_t region = 0; region < regions; region++) {
		uint32_t counter = below(m->config.nr_events);
		struct pmu_notify_result result = audit_region(m->fd, region, counter);

		audit_details(m->fd, &call, region, &result);
		totals->passes += result.passes;
		if (region)
			continue;
		if (!reset)
			CHECK_GE(all_passes(&result) + result.unseen_calls, (__int128)before_stop - after_start);
		/* What the kernel's probes miss, they miss before any filter. */
		result.missed[PMU_NOTIFY_MISS_NO_SLOT] = result.missed[PMU_NOTIFY_MISS_REENTERED] = 0;
		if (filtered)
			CHECK_LE(all_passes(&result), after_stop - before_start);
	}
}

void attach_regions(void)
{
	struct recipe recipe = random_recipe(PMU_NOTIFY_TARGET_ALL_CPUS, WITH_KERNEL | WITH_TIMES);
	struct monitor m = { .fd = open_nonblocking(), .config = recipe_config(&recipe) };
	pthread_t sleepers[SLEEPERS];
	bool filtered = !one_in(3);
	uint32_t regions = 0;

	for (int i = 0; i < SLEEPERS; i++)
		sleepers[i] = spawn(sleep_often, NULL);
	if (UNLESS_BUSY(m.fd, CONFIGURE, &m.config))
		regions = attach(&m, filtered);
	for (int rounds = 1 + below(3); regions && rounds; rounds--)
		measure(&m, regions, filtered);

	if (regions && UNLESS_BUSY(m.fd, START, &CALL()))
		linger(20);
	/* The threads die inside the region, or return from it after it has gone. */
	if (one_in(3))
		return;
	if (one_in(2))
		monitor_teardown(&m);
	close(m.fd);
	done = true;
	for (int i = 0; i < SLEEPERS; i++)
		pthread_join(sleepers[i], NULL);
}
