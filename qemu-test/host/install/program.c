// SPDX-License-Identifier: MIT OR Apache-2.0
/* A user's program: prints the handler's calls for 10,000 page faults, at one in 100. */
#include <err.h>
#include <linux/pmu_notify.h>
#include <pmu_notify.h>
#include <stdio.h>
#include <sys/mman.h>

static volatile int calls;

static void handler(const struct pmu_notify_sample *sample, void *unused)
{
	(void)unused;
	calls += sample->overflows;
}

int main(void)
{
	struct pmu_notify *monitor = pmu_notify_register_event("page-faults:u", 100, handler, NULL);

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
