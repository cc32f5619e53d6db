// SPDX-License-Identifier: MIT OR Apache-2.0
/* A reader of rings, written from the UAPI header and not from common/. */
#include <stdlib.h>
#include <string.h>

#include "monitor.h"
#include "workload.h"

const struct pmu_notify_ring *monitor_ring(const struct monitor *m, unsigned int ring)
{
	return (const void *)(m->rings + ring * m->config.ring_stride);
}

uint64_t *monitor_tail(const struct monitor *m, unsigned int ring)
{
	return (void *)(m->tails + monitor_ring(m, ring)->tail_offset);
}

/* Returns the record's size. */
static size_t take(const struct pmu_notify_record *record, size_t room, struct tally *tally,
		   record_visitor *visit, void *arg)
{
	const struct pmu_notify_record_lost *gap = (const void *)record;

	CHECK(record->size && record->size % 8 == 0 && record->size <= room);
	switch (record->type) {
	case PMU_NOTIFY_RECORD_PAD:
		return record->size;
	case PMU_NOTIFY_RECORD_LOST:
		CHECK(record->size == sizeof(*gap) && gap->lost);
		tally->lost += gap->lost;
		break;
	case PMU_NOTIFY_RECORD_SAMPLE:
		tally->samples++;
		break;
	default:
		tally->others++;
	}
	if (visit)
		visit(record, arg);
	return record->size;
}

struct tally monitor_drain(const struct monitor *m, record_visitor *visit, void *arg)
{
	struct tally tally = { 0 };

	for (unsigned int i = 0; i < m->config.nr_rings; i++) {
		const struct pmu_notify_ring *ring = monitor_ring(m, i);
		const char *data = (const char *)ring + ring->data_offset;
		uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
		uint64_t tail = *monitor_tail(m, i), size = ring->data_size;

		CHECK_LE(head - tail, size);
		while (tail < head) {
			size_t at = tail & (size - 1);

			tail += take((const void *)(data + at), size - at, &tally, visit, arg);
		}
		CHECK_EQ(tail, head);
		__atomic_store_n(monitor_tail(m, i), tail, __ATOMIC_SEQ_CST);
	}
	return tally;
}

struct tally records_walk(const void *bytes, size_t size, record_visitor *visit, void *arg)
{
	struct tally tally = { 0 };

	for (size_t at = 0; at < size;) {
		const struct pmu_notify_record *record = bytes + at;

		CHECK_NE(record->type, PMU_NOTIFY_RECORD_PAD);
		at += take(record, size - at, &tally, visit, arg);
	}
	return tally;
}

static struct words take_words(const __u64 **next, const __u64 *end)
{
	struct words words;

	CHECK(*next < end);
	words = (struct words){ .length = **next, .at = *next + 1 };
	CHECK_LE(words.length, end - words.at);
	*next = words.at + words.length;
	return words;
}

struct sample sample_parse(const struct pmu_notify_record *record)
{
	const struct pmu_notify_record_sample *head = (const void *)record;
	const __u64 *next = (const void *)(head + 1), *end = (const void *)record + record->size;
	struct sample sample = { .head = *head };

	CHECK_EQ(record->type, PMU_NOTIFY_RECORD_SAMPLE);
	if (head->fields & PMU_NOTIFY_FIELD_ADDR)
		sample.addr = *next++;
	if (head->fields & PMU_NOTIFY_FIELD_VALUES)
		sample.values = take_words(&next, end);
	if (head->fields & PMU_NOTIFY_FIELD_KERNEL_STACK)
		sample.kernel_stack = take_words(&next, end);
	if (head->fields & PMU_NOTIFY_FIELD_USER_STACK)
		sample.user_stack = take_words(&next, end);
	CHECK(next == end);
	return sample;
}

static void keep(const struct pmu_notify_record *record, void *arg)
{
	struct samples *samples = arg;
	size_t n = samples->length;
	void *copy;

	if (record->type != PMU_NOTIFY_RECORD_SAMPLE)
		return;
	/* The array doubles whenever its length is a power of two. */
	if (!(n & (n - 1)))
		samples->at = reallocarray(samples->at, 2 * n + 1, sizeof(*samples->at));
	copy = malloc(record->size);
	CHECK(copy && samples->at);
	samples->at[samples->length++] = sample_parse(memcpy(copy, record, record->size));
}

struct samples monitor_samples(const struct monitor *m)
{
	struct samples samples = { 0 };
	uint64_t lost = monitor_drain(m, keep, &samples).lost;

	samples.lost = lost;
	return samples;
}

size_t touches_by(struct samples samples, uint32_t tid)
{
	size_t touches = 0;

	FOR_EACH_SAMPLE(s, samples)
		touches += s->head.tid == tid && s->head.ip == (uintptr_t)touch_instruction;
	return touches;
}
