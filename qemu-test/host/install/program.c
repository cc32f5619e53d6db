// SPDX-License-Identifier: MIT OR Apache-2.0
/* A user's program: prints the overflows of an event, at a period, over 10,000 page faults. */
#include <err.h>
#include <linux/pmu_notify.h>
#include <pmu_notify.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static volatile int calls;

static void handler(const struct pmu_notify_sample *sample, void *unused)
{
	(void)unused;
	calls += sample->overflows;
}

int main(int argc, char **argv)
{
	struct pmu_notify *monitor;

	if (argc != 3)
		errx(2, "usage: program EVENT PERIOD");
	monitor = pmu_notify_register_event(argv[1], atol(argv[2]), handler, NULL);
	if (!monitor)
		errx(1, "%s", pmu_notify_error());
	for (int i = 0; i < 10000; i++) {
		volatile char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (page == MAP_FAILED)
			err(1, "mmap");
		*page = 1;
		munmap((void *)page, 1);
	}
	if (pmu_notify_unregister(monitor))
		errx(1, "%s", pmu_notify_error());
	printf("%d\n", calls);
	return 0;
}
