// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * An alarm on 50 or more page faults within a million cycles. The kernel decides,
 * so steady work wakes nobody. It uses the ABI's header alone.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Takes some page faults, and computes for a while after each. */
static void work(int faults, int steps)
{
	for (int i = 0; i < faults; i++) {
		char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (page == MAP_FAILED)
			err(1, "mmap");
		*page = 1;
		munmap(page, 1);
		for (volatile int step = 0; step < steps; step++)
			;
	}
}

static void report(int monitor, const char *phase)
{
	struct pmu_notify_stats stats = { .call.size = sizeof(stats) };
	struct pollfd ready = { .fd = monitor, .events = POLLIN };
	uint64_t alarms[2] = { 0 };

	if (poll(&ready, 1, 0) > 0 && read(monitor, alarms, sizeof(alarms)) < 0)
		err(1, "read");
	if (ioctl(monitor, PMU_NOTIFY_IOC_STATS, &stats))
		err(1, "cannot get the statistics");
	printf("%s: %llu alarms; %llu quiet windows so far\n", phase, (unsigned long long)alarms[0],
	       (unsigned long long)stats.suppressed);
}

int main(void)
{
	struct pmu_notify_event events[] = {
		{
			.type = PERF_TYPE_HARDWARE,
			.config = PERF_COUNT_HW_CPU_CYCLES,
			.exclude = PMU_NOTIFY_EXCLUDE_KERNEL,
			.period = 1000000,
		},
		{
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_PAGE_FAULTS,
			.exclude = PMU_NOTIFY_EXCLUDE_KERNEL,
		},
	};
	struct pmu_notify_config config = {
		.call.size = sizeof(config),
		.events = (uintptr_t)events,
		.nr_events = 2,
		.event_size = sizeof(events[0]),
		.target = PMU_NOTIFY_TARGET_THREAD,
		.delivery = PMU_NOTIFY_DELIVERY_WAKE,
		.alarm_counter = 1,
		.alarm_threshold = 50,
	};
	struct pmu_notify_call start = { .size = sizeof(start) };
	int monitor = open(PMU_NOTIFY_DEVICE, O_RDWR | O_CLOEXEC);

	if (monitor < 0)
		err(1, PMU_NOTIFY_DEVICE);
	if (ioctl(monitor, PMU_NOTIFY_IOC_CONFIGURE, &config))
		err(1, "cannot configure (reason %u)", config.call.reason);
	if (ioctl(monitor, PMU_NOTIFY_IOC_START, &start))
		err(1, "cannot start (reason %u)", start.reason);

	work(100, 200000);
	report(monitor, "steady");
	work(500, 0);
	work(10, 200000);
	report(monitor, "burst");
	return 0;
}
