// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Calls a function on cache misses, and prints where they happened.
 *
 *	cache_misses [EVENT [PERIOD]]
 */
#include <inttypes.h>
#include <pmu_notify.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 16384
#define ROOM 100000

static struct pmu_notify_sample seen[ROOM];
static size_t calls;

/* This interrupts the program as a signal does, so it must not print. */
static void on_miss(const struct pmu_notify_sample *sample, void *arg)
{
	(void)arg;
	if (calls < ROOM)
		seen[calls] = *sample;
	calls++;
}

/* In a section of its own, so that the linker tells us where it lies. */
extern const char __start_walk[], __stop_walk[];

__attribute__((noinline, section("walk"))) static void stride(volatile char *memory, size_t step)
{
	for (int round = 0; round < 4; round++)
		for (size_t page = 0; page < PAGES; page++)
			(void)memory[page * step];
}

int main(int argc, char **argv)
{
	const char *event = argc > 1 ? argv[1] : "cache-misses:u";
	uint64_t period = argc > 2 ? strtoull(argv[2], NULL, 0) : 100;
	size_t step = getpagesize();
	char *memory = mmap(NULL, PAGES * step, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct pmu_notify *monitor;

	if (memory == MAP_FAILED) {
		perror("mmap");
		return 1;
	}
	madvise(memory, PAGES * step, MADV_NOHUGEPAGE);

	monitor = pmu_notify_register_event(event, period, on_miss, NULL);
	if (!monitor) {
		fprintf(stderr, "%s\n", pmu_notify_error());
		return 1;
	}
	stride(memory, step);
	pmu_notify_unregister(monitor);

	printf("%zu calls; the loop over %d pages lies from %p to %p\n", calls, PAGES,
	       (const void *)__start_walk, (const void *)__stop_walk);
	for (size_t i = 0; i < calls && i < ROOM; i++)
		printf("%#" PRIx64 " x%" PRIu64 "\n", seen[i].ip, seen[i].overflows);
	return 0;
}
