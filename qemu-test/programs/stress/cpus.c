// SPDX-License-Identifier: MIT OR Apache-2.0
/* A monitor of CPUs, read through its mapping, and CPUs that come and go under everyone. */
#include <sys/sysinfo.h>
#include <unistd.h>

#include "stress.h"

static void drain(const struct monitor *m, struct heard *heard)
{
	struct tally tally = monitor_drain(m, NULL, NULL);

	heard->overflows += tally.samples;
	heard->lost += tally.lost;
}

void watch_cpus(void)
{
	uint32_t target = PICK(PMU_NOTIFY_TARGET_CPUS, PMU_NOTIFY_TARGET_ALL_CPUS);
	struct recipe recipe = random_recipe(target, WITH_ANYTHING);
	struct monitor m = { .fd = open_nonblocking(), .config = recipe_config(&recipe) };
	struct pmu_notify_stats stats;
	struct heard heard = { 0 };

	if (!UNLESS_BUSY(m.fd, CONFIGURE, &m.config) || !UNLESS_BUSY(m.fd, START, &CALL()))
		return;
	monitor_map(&m);
	ATTEMPT(m.fd, SET_NAME, &ARGUMENT(name, .name = CALLER));
	for (int steps = below(20); steps; steps--) {
		linger(10);
		drain(&m, &heard);
		if (one_in(2))
			disturb(&m, &recipe);
	}
	/* With room in the rings, a stop accounts for every gap. */
	drain(&m, &heard);
	if (ATTEMPT(m.fd, STOP, &ARGUMENT(counts)))
		return;
	drain(&m, &heard);
	stats = settle_accounts(&m, &heard);
	/* A window that an alarm could not judge leaves no gap. */
	if (!m.config.alarm_threshold)
		CHECK_EQ(heard.lost, stats.dropped);
}

void unplug_a_cpu(void)
{
	int cpus = get_nprocs_conf(), cpu = 1 + below(cpus - 1);

	linger(200);
	if (cpus == 1)
		return;
	set_cpu_online(cpu, false);
	linger(30);
	set_cpu_online(cpu, true);
}
