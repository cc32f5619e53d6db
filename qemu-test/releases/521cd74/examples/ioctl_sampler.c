// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -rdynamic
/* Samples its own cycles into a ring and prints a profile, with the UAPI header alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define TURNS 1000000

static unsigned long long in_heavy, in_light, elsewhere, lost;

__attribute__((noinline)) void heavy(void)
{
	for (volatile int i = 0; i < 3 * TURNS; i++)
		;
}

__attribute__((noinline)) void light(void)
{
	for (volatile int i = 0; i < TURNS; i++)
		;
}

static void add_sample(const struct pmu_notify_record_sample *sample)
{
	Dl_info symbol = { 0 };

	dladdr((void *)(uintptr_t)sample->ip, &symbol);
	if (symbol.dli_saddr == heavy)
		in_heavy++;
	else if (symbol.dli_saddr == light)
		in_light++;
	else
		elsewhere++;
}

/* Takes the records that are there, without a system call. */
static void drain(const struct pmu_notify_ring *ring, char *tails)
{
	const char *data = (const char *)ring + ring->data_offset;
	uint64_t *tail = (uint64_t *)(tails + ring->tail_offset);
	uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE), at = *tail;

	while (at != head) {
		const struct pmu_notify_record *record = (const void *)(data + at % ring->data_size);

		if (record->type == PMU_NOTIFY_RECORD_SAMPLE)
			add_sample((const void *)record);
		else if (record->type == PMU_NOTIFY_RECORD_LOST)
			lost += ((const struct pmu_notify_record_lost *)record)->lost;
		at += record->size;
	}
	__atomic_store_n(tail, at, __ATOMIC_RELEASE);
}

int main(void)
{
	struct pmu_notify_event cycles = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.exclude = PMU_NOTIFY_EXCLUDE_KERNEL | PMU_NOTIFY_EXCLUDE_HV,
		.period = 200000,
	};
	struct pmu_notify_config config = {
		.call.size = sizeof(config),
		.events = (uintptr_t)&cycles,
		.nr_events = 1,
		.event_size = sizeof(cycles),
		.ring_size = 1 << 16,
		.delivery = PMU_NOTIFY_DELIVERY_NONE,
	};
	struct pmu_notify_call start = { .size = sizeof(start) };
	struct pmu_notify_counts counts = { .call.size = sizeof(counts) };
	int fd = open(PMU_NOTIFY_DEVICE, O_RDWR | O_CLOEXEC);
	unsigned long long samples;
	void *ring, *tails;

	if (fd < 0)
		err(1, PMU_NOTIFY_DEVICE);
	if (ioctl(fd, PMU_NOTIFY_IOC_CONFIGURE, &config))
		err(1, "configure: reason %u, counter %d", config.call.reason, config.call.index);

	/* A thread has one ring. Other targets have config.nr_rings, ring_stride apart. */
	ring = mmap(NULL, config.ring_stride, PROT_READ, MAP_SHARED, fd, PMU_NOTIFY_MMAP_RINGS);
	tails = mmap(NULL, config.tails_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		     PMU_NOTIFY_MMAP_TAILS);
	if (ring == MAP_FAILED || tails == MAP_FAILED)
		err(1, "mmap");

	if (ioctl(fd, PMU_NOTIFY_IOC_START, &start))
		err(1, "start: reason %u, counter %d", start.reason, start.index);
	for (int round = 0; round < 4; round++) {
		heavy();
		light();
		drain(ring, tails);
	}
	if (ioctl(fd, PMU_NOTIFY_IOC_STOP, &counts))
		err(1, "stop: reason %u", counts.call.reason);
	drain(ring, tails);

	samples = in_heavy + in_light + elsewhere;
	printf("%llu cycles, %llu samples, %llu lost\n", counts.values[0].count, samples, lost);
	if (!samples)
		errx(1, "the PMU gave no samples");
	printf("%5.1f%%  heavy\n", 100.0 * in_heavy / samples);
	printf("%5.1f%%  light\n", 100.0 * in_light / samples);
	printf("%5.1f%%  elsewhere\n", 100.0 * elsewhere / samples);
	return 0;
}
