// SPDX-License-Identifier: MIT OR Apache-2.0
/* Counts cycles and page faults between two points, with the UAPI header alone. */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>

#define PAGES 250

static volatile char memory[PAGES][4096] __attribute__((aligned(4096)));

static void work(void)
{
	for (int page = 0; page < PAGES; page++)
		memory[page][0] = page;
}

int main(void)
{
	const char *names[] = { "cycles", "page-faults" };
	const uint32_t user_only = PMU_NOTIFY_EXCLUDE_KERNEL | PMU_NOTIFY_EXCLUDE_HV;
	struct pmu_notify_event events[] = {
		{ .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES, .exclude = user_only },
		{ .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS, .exclude = user_only },
	};
	/* The target is the calling thread unless another is named. */
	struct pmu_notify_config config = {
		.call.size = sizeof(config),
		.events = (uintptr_t)events,
		.nr_events = 2,
		.event_size = sizeof(events[0]),
	};
	struct pmu_notify_call start = { .size = sizeof(start) };
	struct pmu_notify_counts counts = { .call.size = sizeof(counts) };
	int fd = open(PMU_NOTIFY_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		err(1, PMU_NOTIFY_DEVICE);
	if (ioctl(fd, PMU_NOTIFY_IOC_CONFIGURE, &config))
		err(1, "configure: reason %u, counter %d", config.call.reason, config.call.index);

	if (ioctl(fd, PMU_NOTIFY_IOC_START, &start))
		err(1, "start: reason %u, counter %d", start.reason, start.index);
	work();
	if (ioctl(fd, PMU_NOTIFY_IOC_STOP, &counts))
		err(1, "stop: reason %u", counts.call.reason);

	for (int i = 0; i < 2; i++)
		printf("%10llu  %s%s\n", counts.values[i].count, names[i],
		       counts.values[i].state ? " (not whole)" : "");
	return 0;
}
