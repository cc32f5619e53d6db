// SPDX-License-Identifier: MIT OR Apache-2.0
/* Modules that come and go, and a user who comes at any moment of that. */
#include <fcntl.h>
#include <unistd.h>

#include "clients.h"
#include "stress.h"

/* Users keep a module busy only for a while, so a hang here is a leaked reference. */
static bool unload(const char *name)
{
	int error;

	while ((error = try_rmmod(name)) == EWOULDBLOCK)
		linger(2);
	CHECK(!error || error == ENOENT);
	return !error;
}

/*
 * As it loads, this example measures with the monitor of its name, or else with one of its own. It
 * refuses to load if pmu_notify is absent, or if the other actors disturb its measurement.
 */
static void load_a_caller(void)
{
	int error = try_insmod(CALLER);

	if (error && error != ENOENT && error != EBUSY && error != ENODEV && error != ENODATA &&
	    error != ESTALE)
		FAIL(CALLER " did not load");
	linger(20);
	CHECK_EQ(unload(CALLER), !error);
}

void reload_a_client(void)
{
	const char *name = random_client();
	bool was_loaded = unload(name);
	int error;

	linger(50);
	if (one_in(2))
		load_a_caller();
	/* It may not have been built. */
	error = try_insmod(name);
	if (error && error != ENOENT)
		FAIL("%s did not load", name);
	for (int uses = below(10); uses; uses--) {
		linger(10);
		use_clients();
	}
	if (!was_loaded)
		unload(name);
}

void reload_the_module(void)
{
	linger(100);
	CHECK(unload("pmu_notify"));
	linger(10);
	CHECK_EQ(try_insmod("pmu_notify"), 0);
}

/* Closes a running monitor while it forks, so that probes and deferred work meet the unloading. */
void visit(void)
{
	bool regions = one_in(3);
	struct recipe recipe = random_recipe(regions ? PMU_NOTIFY_TARGET_ALL_CPUS : below(4),
					     regions ? WITH_KERNEL : WITH_ANYTHING);
	struct monitor m = { .config = recipe_config(&recipe) };
	struct place place = random_place(false);
	struct pmu_notify_region region = place_region(&place);
	struct heard heard = { 0 };

	linger(20);
	while ((m.fd = open(device_path, O_RDWR | O_NONBLOCK)) < 0) {
		CHECK(errno == ENOENT || errno == ENODEV || errno == ENXIO);
		linger(2);
	}
	if (!UNLESS_BUSY(m.fd, CONFIGURE, &m.config))
		return;
	if (regions)
		ATTEMPT(m.fd, ATTACH, &ARGUMENT(attach, .regions = (uintptr_t)&region, .nr_regions = 1,
						.region_size = sizeof(region), .max_sleepers = 64));
	UNLESS_BUSY(m.fd, START, &CALL());
	cause_events();
	if (one_in(3))
		settle_accounts(&m, &heard);
	close(m.fd);
	for (int children = below(3); children; children--)
		in_child(fault_pages, 1);
}
