// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Sleeps in poll() until a thread has taken another 100 page faults, and learns
 * how many hundreds it was. It uses the ABI's header alone: no library, no ring.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PERIOD 100
#define FAULTS 1050

static int monitor;
static pthread_barrier_t started;

static void *work(void *unused)
{
	struct pmu_notify_event faults = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.exclude = PMU_NOTIFY_EXCLUDE_KERNEL,
		.period = PERIOD,
	};
	struct pmu_notify_config config = {
		.call.size = sizeof(config),
		.events = (uintptr_t)&faults,
		.nr_events = 1,
		.event_size = sizeof(faults),
		.target = PMU_NOTIFY_TARGET_THREAD,
		.delivery = PMU_NOTIFY_DELIVERY_WAKE,
	};
	struct pmu_notify_call start = { .size = sizeof(start) };

	if (ioctl(monitor, PMU_NOTIFY_IOC_CONFIGURE, &config))
		err(1, "cannot configure (reason %u)", config.call.reason);
	if (ioctl(monitor, PMU_NOTIFY_IOC_START, &start))
		err(1, "cannot start (reason %u)", start.reason);
	pthread_barrier_wait(&started);

	for (int i = 0; i < FAULTS; i++) {
		char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (page == MAP_FAILED)
			err(1, "mmap");
		*page = 1;
		munmap(page, 1);
	}
	return unused;
}

int main(void)
{
	unsigned long long total = 0;
	pthread_t thread;

	monitor = open(PMU_NOTIFY_DEVICE, O_RDWR | O_CLOEXEC);
	if (monitor < 0)
		err(1, PMU_NOTIFY_DEVICE);
	pthread_barrier_init(&started, NULL, 2);
	if (pthread_create(&thread, NULL, work, NULL))
		errx(1, "cannot start a thread");
	pthread_barrier_wait(&started);

	for (;;) {
		struct pollfd ready = { .fd = monitor, .events = POLLIN };
		uint64_t overflows;

		if (poll(&ready, 1, -1) < 0)
			err(1, "poll");
		/* A hang-up with nothing left to read: the thread has exited. */
		if (!(ready.revents & POLLIN))
			break;
		if (read(monitor, &overflows, sizeof(overflows)) != sizeof(overflows))
			err(1, "read");
		total += overflows;
		printf("passed %llu page faults\n", total * PERIOD);
	}
	printf("%llu overflows\n", total);
	return pthread_join(thread, NULL);
}
