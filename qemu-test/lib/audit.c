// SPDX-License-Identifier: MIT OR Apache-2.0
#include <stdlib.h>

#include "audit.h"

#define REASON(name, error) [PMU_NOTIFY_REASON_##name] = error

static const int errors[] = {
	REASON(SIZE, EINVAL), REASON(TOO_NEW, E2BIG), REASON(FLAGS, EINVAL),
	REASON(RESERVED, EINVAL), REASON(POINTER, EFAULT), REASON(MEMORY, ENOMEM),

	REASON(UNCONFIGURED, EBADFD), REASON(CONFIGURED, EBADFD), REASON(RUNNING, EBADFD),
	REASON(STOPPED, EBADFD), REASON(TORN_DOWN, EBADFD),

	REASON(COUNTERS, EINVAL), REASON(INDEX, EINVAL), REASON(EVENT, ENOENT),
	REASON(PMU, EOPNOTSUPP), REASON(MODES, EINVAL), REASON(PRECISE, EOPNOTSUPP),
	REASON(BREAKPOINT, EOPNOTSUPP), REASON(PERIOD, EINVAL), REASON(PERIOD_SHORT, ERANGE),
	REASON(NO_PERIOD, EINVAL), REASON(NO_INTERRUPT, EOPNOTSUPP), REASON(NO_FREE_COUNTER, EBUSY),
	REASON(PERIOD_STEP, EINVAL), REASON(TIME, EINVAL),

	REASON(TARGET, EINVAL), REASON(PID, ESRCH), REASON(CPUS, EINVAL), REASON(THREADS, ENOSPC),

	REASON(RING_SIZE, EINVAL), REASON(WATERMARK, EINVAL), REASON(FIELDS, EINVAL),
	REASON(DELIVERY, EINVAL), REASON(SIGNAL, EINVAL), REASON(EVENTFD, EBADF),
	REASON(ALARM, EINVAL),

	REASON(PERFMON_KERNEL, EACCES), REASON(PERFMON_TARGET, EACCES), REASON(LOCKDOWN, EPERM),
	REASON(STRANGER, EPERM), REASON(MEMLOCK, ENOMEM), REASON(MONITORS, EMFILE),

	REASON(POINT, EINVAL), REASON(MARKER, ENOENT), REASON(SYMBOL, ENOENT),
	REASON(TRACEPOINT, ENOENT), REASON(AMBIGUOUS, ENOTUNIQ), REASON(OFFSET, ERANGE),
	REASON(UNPROBEABLE, EINVAL), REASON(NO_PROBES, EOPNOTSUPP), REASON(NO_RING, EINVAL),
	REASON(UNTRACED, EINVAL), REASON(PROBE_EVENT, EINVAL), REASON(NO_UPROBES, EOPNOTSUPP),
	REASON(ADMIN, EACCES), REASON(FILE, ENOENT), REASON(NO_CALL, EINVAL),

	REASON(REGIONS, EINVAL), REASON(NO_REGION, EINVAL), REASON(ATTACHED, EBADFD),
	REASON(SAMPLING, EINVAL), REASON(NAME, EINVAL), REASON(NAME_TAKEN, EEXIST),
	REASON(DETAILS, EINVAL), REASON(NO_FPROBES, EOPNOTSUPP), REASON(NO_CGROUPS, EOPNOTSUPP),
};

int errno_of_reason(uint32_t reason)
{
	if (reason == PMU_NOTIFY_REASON_KERNEL)
		return 0;
	return reason < LENGTH(errors) && errors[reason] ? errors[reason] : -1;
}

uint32_t attempt(int fd, unsigned long request, void *argument)
{
	const struct pmu_notify_call *call = argument;

	if (!ioctl(fd, request, argument))
		return 0;
	if (errno_of_reason(call->reason) && errno_of_reason(call->reason) != errno)
		FAIL("ioctl %lu gave reason %u with the wrong errno", _IOC_NR(request), call->reason);
	return call->reason;
}

void audit_counts(const struct pmu_notify_counts *counts, uint32_t counters)
{
	for (uint32_t i = 0; i < counters; i++) {
		struct pmu_notify_value value = counts->values[i];

		CHECK_LE(value.count, INT64_MAX);
		CHECK_LE(value.time_enabled, INT64_MAX);
		CHECK_LE(value.time_running, value.time_enabled);
	}
}

struct pmu_notify_result audit_region(int fd, uint32_t region, uint32_t counter)
{
	struct pmu_notify_result result = ARGUMENT(result, .region = region, .counter = counter);
	struct pmu_notify_bucket *buckets;
	uint64_t passes = 0;

	CHECK_CALL(fd, RESULT, &result);
	result.max_buckets = result.nr_buckets;
	buckets = calloc(result.max_buckets + 1, sizeof(*buckets));
	result.buckets = (uintptr_t)buckets;
	CHECK_CALL(fd, RESULT, &result);
	CHECK_EQ(result.nr_buckets, result.max_buckets);

	for (uint32_t i = 0; i < result.nr_buckets; i++) {
		CHECK_GT(buckets[i].passes, 0);
		CHECK_LE(buckets[i].min, buckets[i].max);
		if (i)
			CHECK_LT(buckets[i - 1].max, buckets[i].min);
		passes += buckets[i].passes;
	}
	CHECK_EQ(passes, result.passes);
	CHECK_EQ(result.min, buckets[0].min);
	CHECK_EQ(result.max, buckets[passes ? result.nr_buckets - 1 : 0].max);
	CHECK_GE(result.sum, (__int128)result.min * passes);
	CHECK_LE(result.sum, (__int128)result.max * passes);
	free(buckets);
	return result;
}

/* Returns how many items there are. */
static uint32_t list(int fd, uint32_t flag, uint32_t region, void *items, uint32_t size, uint32_t room)
{
	struct pmu_notify_result result = ARGUMENT(result, .call.flags = flag, .region = region,
						   .items = (uintptr_t)items, .item_size = size, .max_items = room);

	CHECK_CALL(fd, RESULT, &result);
	CHECK_LE(result.nr_items, room);
	return result.nr_items;
}

#define LIST(flag, items) list(fd, PMU_NOTIFY_LIST_##flag, region, items, sizeof(items[0]), LENGTH(items))

static void audit_groups(int fd, uint32_t region, const struct pmu_notify_result *whole)
{
	static struct pmu_notify_group groups[PMU_NOTIFY_MAX_GROUPS];
	uint64_t count = LIST(GROUPS, groups), passes = 0, sum = 0;

	for (uint32_t i = 0; whole && i <= count; i++) {
		struct pmu_notify_result part = ARGUMENT(result, .region = region, .counter = whole->counter,
							 .group = i < count ? groups[i].group : PMU_NOTIFY_GROUP_OTHER);

		CHECK_CALL(fd, RESULT, &part);
		passes += part.passes;
		sum += part.sum;
	}
	CHECK(!whole || (passes == whole->passes && sum == (uint64_t)whole->sum));
}

static void audit_worst(int fd, uint32_t region, uint32_t most, const struct pmu_notify_result *whole)
{
	static struct pmu_notify_worst worst[PMU_NOTIFY_MAX_WORST];
	uint32_t count = LIST(WORST, worst);

	for (uint32_t i = 0; i < count; i++) {
		CHECK_LE(worst[i].nr_frames, LENGTH(worst[i].stack));
		CHECK(!i || worst[i].values[0] <= worst[i - 1].values[0]);
	}
	if (!whole || whole->counter)
		return;
	CHECK_EQ(count, whole->passes < most ? whole->passes : most);
	CHECK(!count || worst[0].values[0] == whole->max);
}

void audit_details(int fd, const struct pmu_notify_attach *attach, uint32_t region,
		   const struct pmu_notify_result *whole)
{
	static struct pmu_notify_node nodes[PMU_NOTIFY_MAX_NODES + 2];

	if (attach->by)
		audit_groups(fd, region, whole);
	if (attach->worst)
		audit_worst(fd, region, attach->worst, whole);
	if (attach->call.flags & PMU_NOTIFY_ATTACH_TREE) {
		for (uint32_t count = LIST(NODES, nodes), i = 1; i < count; i++)
			CHECK(nodes[i - 1].node < nodes[i].node && nodes[i].parent < nodes[i].node);
	}
}

uint64_t all_passes(const struct pmu_notify_result *result)
{
	uint64_t passes = result->passes;

	for (size_t i = 0; i < LENGTH(result->missed); i++)
		passes += result->missed[i];
	return passes;
}
