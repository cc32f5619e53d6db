// SPDX-License-Identifier: MIT OR Apache-2.0
/* Overflows that count only inside regions, while tasks go in and out of those. */
#include <unistd.h>

#include "stress.h"

static struct recipe recipe_with_a_period(void)
{
	struct recipe recipe;

	do
		recipe = random_recipe(below(PMU_NOTIFY_TARGET_ALL_CPUS + 1), WITH_PERIODS | WITH_KERNEL);
	while (!recipe.events[0].period);
	return recipe;
}

void sample_within(void)
{
	struct recipe recipe = recipe_with_a_period();
	struct monitor m = { .fd = open_nonblocking(), .config = recipe_config(&recipe) };
	struct place places[] = { place_of_function("handle_mm_fault"), random_place(false) };
	struct pmu_notify_region regions[] = { place_region(&places[0]), place_region(&places[1]) };
	struct heard heard = { 0 };
	static _Atomic bool done;
	pthread_t other;

	m.config.call.flags |= PMU_NOTIFY_CONFIG_WITHIN;
	regions[1].flags |= PMU_NOTIFY_REGION_OPTIONAL;
	if (!UNLESS_BUSY(m.fd, CONFIGURE, &m.config))
		return;
	CHECK_CALL(m.fd, ATTACH, &ARGUMENT(attach, .regions = (uintptr_t)regions, .nr_regions = LENGTH(regions),
					   .region_size = sizeof(regions[0]), .max_sleepers = PICK(2, 64)));
	if (!UNLESS_BUSY(m.fd, START, &CALL()))
		return;
	other = spawn(cause_events_until, &done);
	for (int steps = below(20); steps; steps--) {
		cause_events();
		listen_once(&m, &heard);
		if (one_in(3))
			disturb(&m, &recipe);
	}
	if (one_in(4))
		return;
	done = true;
	pthread_join(other, NULL);
	settle_accounts(&m, &heard);
}
