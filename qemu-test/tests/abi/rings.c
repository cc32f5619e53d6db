// SPDX-License-Identifier: MIT OR Apache-2.0
/* Rings, through mmap() and read(). */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define SAMPLE_SIZE sizeof(struct pmu_notify_record_sample)

/* A started monitor of page faults, with the smallest ring. */
static struct monitor small_ring(uint32_t fields)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = getpagesize(), .fields = fields);

	prefault();
	monitor_start(&m);
	return m;
}

TEST(a_thread_has_one_ring_and_other_targets_one_for_each_cpu)
{
	struct monitor thread = MONITOR(EVENTS(event_faults(1)), .ring_size = 1 << 16);
	struct monitor process = MONITOR(EVENTS(event_faults(1)), .ring_size = 1 << 16, ON_PROCESS);

	CHECK_EQ(thread.config.nr_rings, 1);
	CHECK_EQ(monitor_ring(&thread, 0)->cpu, -1);
	CHECK_EQ(process.config.nr_rings, sysconf(_SC_NPROCESSORS_CONF));
	for (unsigned int i = 0; i < process.config.nr_rings; i++) {
		const struct pmu_notify_ring *ring = monitor_ring(&process, i);

		CHECK_EQ(ring->cpu, i);
		CHECK_EQ(ring->clock, CLOCK_MONOTONIC);
		CHECK_EQ(ring->head, 0);
		CHECK_EQ(ring->data_size, 1 << 16);
		CHECK_LE(ring->data_offset + ring->data_size, process.config.ring_stride);
		CHECK_LE(ring->tail_offset + 8, process.config.tails_size);
	}
}

static void expect_next_page(const struct pmu_notify_record *record, void *next)
{
	CHECK_EQ(sample_parse(record).addr, *(uintptr_t *)next);
	*(uintptr_t *)next += getpagesize();
}

TEST(records_keep_their_order_as_the_ring_goes_round)
{
	struct monitor m = small_ring(PMU_NOTIFY_FIELD_ADDR);
	char *next = fresh_pages(40 * 23);

	for (int i = 0; i < 40; i++) {
		touch_pages(next, 23);
		CHECK_EQ(monitor_drain(&m, expect_next_page, &next).samples, 23);
	}
}

TEST(a_full_ring_keeps_the_old_records_and_marks_the_gap)
{
	struct monitor m = small_ring(PMU_NOTIFY_FIELD_ADDR);
	size_t faults = getpagesize() / 16, kept;
	char *next = fresh_pages(faults);
	struct pmu_notify_stats stats;
	struct {
		struct pmu_notify_record_lost gap;
		struct pmu_notify_record_sample sample;
		uint64_t addr;
	} after;

	touch_pages(next, faults);
	kept = monitor_drain(&m, expect_next_page, &next).samples;
	CHECK_NEAR(kept, getpagesize() / (SAMPLE_SIZE + 8), 1);
	fault_pages(1);
	CHECK_EQ(read(m.fd, &after, sizeof(after)), sizeof(after));
	CHECK_EQ(after.gap.record.type, PMU_NOTIFY_RECORD_LOST);
	CHECK_EQ(after.gap.lost, faults - kept);
	CHECK_EQ(after.sample.record.type, PMU_NOTIFY_RECORD_SAMPLE);

	monitor_stop(&m);
	stats = monitor_check_identity(&m);
	CHECK_EQ(stats.recorded, kept + 1);
	CHECK_EQ(stats.dropped, faults - kept);
	CHECK_EQ(stats.lost, stats.dropped);
}

TEST(a_stop_marks_the_last_gap)
{
	struct monitor m = small_ring(0);
	struct tally tally;

	fault_pages(2000);
	monitor_stop(&m);
	tally = monitor_drain(&m, NULL, NULL);
	CHECK_GT(tally.lost, 0);
	CHECK_EQ(tally.samples + tally.lost, 2000);
}

TEST(gaps_add_up_over_many_stops_with_the_ring_full)
{
	struct monitor m = small_ring(0);
	struct tally first, rest;

	for (int i = 0; i < 5; i++) {
		fault_pages(i ? 10 : 2000);
		monitor_stop(&m);
		monitor_start(&m);
	}
	first = monitor_drain(&m, NULL, NULL);
	monitor_stop(&m);
	rest = monitor_drain(&m, NULL, NULL);
	CHECK_EQ(first.samples + first.lost + rest.samples + rest.lost, 2040);
}

TEST(read_gives_whole_records_without_padding)
{
	struct monitor m = small_ring(PMU_NOTIFY_FIELD_ADDR);
	const size_t size = SAMPLE_SIZE + 8;
	char *next = fresh_pages(30 * 7);
	uint64_t buffer[64];

	for (int i = 0; i < 30; i++) {
		touch_pages(next, 7);
		CHECK_ERRNO(read(m.fd, buffer, size - 1), EINVAL);
		CHECK_ERRNO(read(m.fd, bad_pointer(), size), EFAULT);
		CHECK_EQ(read(m.fd, buffer, 3 * size + 8), 3 * size);
		records_walk(buffer, 3 * size, expect_next_page, &next);
		CHECK_EQ(read(m.fd, buffer, sizeof(buffer)), 4 * size);
		records_walk(buffer, 4 * size, expect_next_page, &next);
	}
	CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
	CHECK_ERRNO(read(m.fd, buffer, sizeof(buffer)), EAGAIN);
}

TEST(a_read_into_a_bad_buffer_loses_nothing)
{
	struct monitor m = small_ring(0);
	char *buffer = fresh_pages(2), *edge = buffer + getpagesize();
	ssize_t size;

	fault_pages(10);
	monitor_stop(&m);
	CHECK_EQ(mprotect(edge, getpagesize(), PROT_NONE), 0);
	size = read(m.fd, edge - 100, 1000);
	CHECK(size == 2 * SAMPLE_SIZE || (size == -1 && errno == EFAULT));
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, size < 0 ? 10 : 8);
}

TEST_SMP(read_collects_from_every_cpu)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = 1 << 16, ON_PROCESS);
	struct pmu_notify_record_sample records[64];
	int by_cpu[4] = { 0 };

	prefault();
	monitor_start(&m);
	for (int cpu = 0; cpu < 4; cpu++) {
		pin_to_cpu(cpu);
		fault_pages(cpu + 1);
	}
	monitor_stop(&m);
	for (int cpu = 0; cpu < 4; cpu++)
		CHECK_EQ(monitor_ring(&m, cpu)->head, (cpu + 1) * SAMPLE_SIZE);
	CHECK_EQ(read(m.fd, records, sizeof(records)), 10 * SAMPLE_SIZE);
	for (int i = 0; i < 10; i++)
		by_cpu[records[i].cpu % 4]++;
	for (int cpu = 0; cpu < 4; cpu++)
		CHECK_EQ(by_cpu[cpu], cpu + 1);
}

static bool maps(int fd, size_t size, int protection, int flags, off_t offset)
{
	return mmap(NULL, size, protection, flags, fd, offset) != MAP_FAILED;
}

TEST(only_the_tails_can_be_written)
{
	struct monitor m = small_ring(0);
	size_t size = m.config.ring_stride;

	CHECK(!maps(m.fd, size, PROT_READ | PROT_WRITE, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS));
	CHECK_ERRNO(mprotect(m.rings, size, PROT_READ | PROT_WRITE), EACCES);
}

TEST(mappings_stay_within_the_rings)
{
	struct monitor m = small_ring(0), ringless = MONITOR(EVENTS(event_faults(1)));
	size_t page = getpagesize(), size = m.config.ring_stride;

	CHECK(maps(m.fd, size, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS));
	CHECK(!maps(m.fd, size + page, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS));
	CHECK(!maps(m.fd, page, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS + size));
	CHECK(!maps(m.fd, m.config.tails_size + page, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_TAILS));
	CHECK(!maps(m.fd, page, PROT_READ | PROT_WRITE, MAP_PRIVATE, PMU_NOTIFY_MMAP_TAILS));
	CHECK(!maps(ringless.fd, page, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS));
	CHECK(!maps(device_open(), page, PROT_READ, MAP_SHARED, PMU_NOTIFY_MMAP_RINGS));
	CHECK(mremap(m.rings, size, size + page, MREMAP_MAYMOVE) == MAP_FAILED);
}

TEST(a_wild_tail_harms_only_the_reader)
{
	const uint64_t tails[] = { 1, 12, 16, 4096, 1ULL << 32, INT64_MAX, -4096ULL, -8ULL, -1ULL };
	struct monitor m = small_ring(0);
	char buffer[512];

	CHECK_EQ(fcntl(m.fd, F_SETFL, O_NONBLOCK), 0);
	for (size_t i = 0; i < LENGTH(tails); i++) {
		*monitor_tail(&m, 0) = tails[i];
		fault_pages(100);
		monitor_poll(&m, 0);
		CHECK_LE(read(m.fd, buffer, sizeof(buffer)), sizeof(buffer));
	}
	*monitor_tail(&m, 0) = monitor_ring(&m, 0)->head;
	fault_pages(5);
	monitor_stop(&m);
	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 5);
	CHECK_EQ(monitor_check_identity(&m).overflows, 100 * LENGTH(tails) + 5);
}

#define WRITERS 4
#define WRITES 3000

static struct worker writers[WRITERS];
static _Atomic int writing = WRITERS;

static void write_records(size_t faults)
{
	fault_pages(faults);
	writing--;
}

/* Each writer is pinned, so every word of a record follows from the others. */
static void check_not_torn(const struct pmu_notify_record *record, void *latest)
{
	uint64_t *times = latest;
	struct sample s;

	if (record->type == PMU_NOTIFY_RECORD_LOST)
		return;
	s = sample_parse(record);
	CHECK_LT(s.head.cpu, WRITERS);
	CHECK_EQ(s.head.pid, getpid());
	CHECK_EQ(s.head.tid, writers[s.head.cpu].tid);
	CHECK_EQ(s.head.fields, PMU_NOTIFY_FIELD_ADDR);
	CHECK_EQ(s.head.period, record->index ? 200000 : 1);
	CHECK_EQ(!s.addr, record->index);
	if (!record->index) {
		CHECK_EQ(s.head.ip, (uintptr_t)touch_instruction);
		CHECK_GT(s.head.time, times[s.head.cpu]);
		times[s.head.cpu] = s.head.time;
	}
}

/* The second counter's interrupts land inside the first one's writes. */
TEST_SMP(a_slow_reader_of_small_rings_misses_nothing_in_silence)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1), with_kernel(event_time(200000))), ON_PROCESS,
				   .ring_size = getpagesize(), .fields = PMU_NOTIFY_FIELD_ADDR);
	uint64_t samples = 0, lost = 0, times[WRITERS] = { 0 };
	struct pmu_notify_stats stats;

	for (int i = 0; i < WRITERS; i++) {
		writers[i] = worker_thread();
		worker_run(&writers[i], job_pin, i);
	}
	prefault();
	monitor_leave(&m);
	monitor_start(&m);
	/* This burst overfills the rings however the threads are scheduled. */
	for (int i = 0; i < WRITERS; i++)
		worker_run(&writers[i], fault_pages, getpagesize() / 32);
	for (int i = 0; i < WRITERS; i++)
		worker_begin(&writers[i], write_records, WRITES);
	for (int passes_left = 2; passes_left; passes_left -= !writing) {
		struct tally tally;

		usleep(3000);
		if (passes_left == 1)
			monitor_stop(&m);
		tally = monitor_drain(&m, check_not_torn, times);
		samples += tally.samples;
		lost += tally.lost;
	}
	stats = monitor_check_identity(&m);
	CHECK_GT(lost, 0);
	CHECK_EQ(samples, stats.recorded);
	CHECK_EQ(samples + lost, stats.overflows);
	CHECK_EQ(monitor_counter_stats(&m, 0).overflows, WRITERS * (WRITES + getpagesize() / 32));
}
