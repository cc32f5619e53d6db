// SPDX-License-Identifier: MIT OR Apache-2.0
/* Each thing that can be wrong with a region has its reason, and spoils nothing. */
#include <string.h>

#include "machine.h"
#include "regions.h"
#include "workload.h"

static struct monitor plain(void)
{
	subject_load();
	return MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
}

/* The region is the second, after a sound one. */
#define CHECK_BAD(region, error, reason, index) \
	CHECK_REFUSED(m.fd, ATTACH, &ATTACH(REGIONS(marker("exact"), region)), error, reason, index)

static void check_still_works(const struct monitor *m)
{
	CHECK_CALL(m->fd, ATTACH, &ATTACH(REGIONS(marker("exact"))));
	monitor_start(m);
	subject(SUBJECT_MARKER, 0);
	CHECK_PASSES(region_result(m, 0, 0), 1, 0, 0);
}

/* An instruction of one function, named by an offset from another. */
static struct pmu_notify_point overshoot(void)
{
	uint64_t line = symbol_address("subject_line"), jumps = symbol_address("subject_jumps");

	if (line < jumps)
		return instruction("subject_line", jumps - line + subject(SUBJECT_JUMP_OFFSET, 0));
	return instruction("subject_jumps", line - jumps + subject(SUBJECT_LINE_OFFSET, 0));
}

TEST(points_that_do_not_exist)
{
	struct monitor m = plain();
	struct pmu_notify_point good = instruction("subject_line", subject(SUBJECT_LINE_OFFSET, 0));
	struct pmu_notify_point trace = { .kind = PMU_NOTIFY_POINT_TRACEPOINT, .value = 65000 };

	CHECK_BAD(marker("absent"), ENOENT, MARKER, 2);
	CHECK_BAD(marker("vmlinux:exact"), ENOENT, MARKER, 2);
	CHECK_BAD(function("no_such_function"), ENOENT, SYMBOL, 2);
	CHECK_BAD(function("subject:vfs_read"), ENOENT, SYMBOL, 2);
	CHECK_BAD(between(good, instruction("no_such_function", 0)), ENOENT, SYMBOL, 3);
	CHECK_BAD(between(trace, good), ENOENT, TRACEPOINT, 2);
	CHECK_BAD(between(good, instruction("vfs_read", 1ULL << 32)), ERANGE, OFFSET, 3);
	CHECK_BAD(between(good, overshoot()), ERANGE, OFFSET, 3);
	check_still_works(&m);
}

TEST(points_that_cannot_be_probed)
{
	struct monitor m = plain();
	struct pmu_notify_region middle = {
		.begin = { .kind = PMU_NOTIFY_POINT_FUNCTION,
			   .value = symbol_address("subject_line") + subject(SUBJECT_LINE_OFFSET, 50) },
	};

	CHECK_BAD(function("jiffies"), EINVAL, UNPROBEABLE, 2);
	CHECK_BAD(function("get_kprobe"), EINVAL, UNPROBEABLE, 2);
	CHECK_BAD(function("pmu_notify:pmn_on_begin"), EINVAL, UNPROBEABLE, 2);
	CHECK_BAD(middle, EINVAL, UNPROBEABLE, 2);
	CHECK_BAD(between(tracepoint(GETPPID_TRACEPOINT), tracepoint("ftrace/function")), EINVAL,
		  UNPROBEABLE, 3);
	check_still_works(&m);
}

TEST(code_that_is_not_known_to_be_a_function)
{
	const char *names[] = { "ftrace_caller", "subject_assembly", "vsnprintf" };
	struct pmu_notify_point good = instruction("subject_line", subject(SUBJECT_LINE_OFFSET, 0));
	struct monitor m = plain();

	for (size_t i = 0; i < LENGTH(names); i++) {
		CHECK_BAD(function(names[i]), EINVAL, UNTRACED, 2);
		CHECK_BAD(between(instruction(names[i], 0), good), EINVAL, UNTRACED, 2);
		CHECK_BAD(between(good, instruction(NULL, symbol_address(names[i]))), EINVAL,
			  UNTRACED, 3);
	}
	check_still_works(&m);
}

/* It counts as the end of the symbol before, and a breakpoint in it would crash the tracer. */
TEST(the_data_before_a_function)
{
#ifndef __aarch64__
	SKIP("only arm64 is sure to keep a tracer's pointer or a type's hash there");
#endif
	struct monitor m = plain(), tracer = regions_start(all_faults(),
							   ATTACH(REGIONS(function("vfs_read"))));
	struct pmu_notify_point data = instruction(NULL, symbol_address("vfs_read") - 4);

	CHECK_BAD(between(tracepoint(GETPPID_TRACEPOINT), data), ERANGE, OFFSET, 3);
	check_still_works(&m);
	monitor_close(&tracer);
}

TEST(events_that_are_probes)
{
	struct monitor m = plain();

	tracing_append("kprobe_events", "p:my/in vfs_read\nr:my/out vfs_read\n");
	CHECK_BAD(between(tracepoint("my/in"), tracepoint("my/out")), EINVAL, PROBE_EVENT, 2);
	CHECK_BAD(between(tracepoint(GETPPID_TRACEPOINT), tracepoint("my/out")), EINVAL,
		  PROBE_EVENT, 3);
	tracing_append("kprobe_events", "-:my/in\n-:my/out\n");
	check_still_works(&m);
}

TEST(a_marker_that_two_modules_define)
{
	struct monitor m = plain();

	module_load("client", "");
	CHECK_BAD(marker("outer"), ENOTUNIQ, AMBIGUOUS, 2);
	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(marker("client:outer"), marker("subject:outer"))));
	monitor_start(&m);
	subject(SUBJECT_NEST, 0);
	CHECK_PASSES(region_result(&m, 0, 0), 0, 0, 0);
	CHECK_PASSES(region_result(&m, 1, 0), 1, 0, 0);
}

TEST(malformed_regions)
{
	struct pmu_notify_point trace = tracepoint(GETPPID_TRACEPOINT), none = { 0 };
	struct pmu_notify_region stray = marker("exact"), reserved = stray;
	char name[PMU_NOTIFY_MAX_SYMBOL + 2] = "";
	struct monitor m = plain();

	CHECK_BAD(between(none, none), EINVAL, POINT, 2);
	CHECK_BAD(between(trace, none), EINVAL, POINT, 3);
	CHECK_BAD(between(trace, stray.begin), EINVAL, POINT, 3);
	CHECK_BAD(between(stray.begin, trace), EINVAL, POINT, 3);
	CHECK_BAD(between((struct pmu_notify_point){ .kind = 99 }, none), EINVAL, POINT, 2);
	CHECK_BAD(marker("two words"), EINVAL, POINT, 2);
	CHECK_BAD(marker(":exact"), EINVAL, POINT, 2);
	CHECK_BAD(marker(memset(name, 'x', PMU_NOTIFY_NAME_SIZE)), EINVAL, POINT, 2);
	CHECK_BAD(function(memset(name, 'x', PMU_NOTIFY_MAX_SYMBOL)), ENOENT, SYMBOL, 2);
	CHECK_BAD(function(memset(name, 'x', PMU_NOTIFY_MAX_SYMBOL + 1)), EINVAL, POINT, 2);
	CHECK_BAD(with_flags(function("vfs_read"), PMU_NOTIFY_REGION_WAIT), EINVAL, POINT, 2);
	CHECK_BAD(with_flags(stray, PMU_NOTIFY_REGION_RECORD), EINVAL, NO_RING, 2);
	CHECK_BAD(with_flags(stray, 1 << 31), EINVAL, FLAGS, -1);
	reserved.reserved = 1;
	CHECK_BAD(reserved, EINVAL, RESERVED, -1);
	stray.begin.name = (uintptr_t)bad_pointer();
	CHECK_BAD(stray, EFAULT, POINTER, -1);
	check_still_works(&m);
}

#define SOUND(...) &ATTACH(REGIONS(marker("exact")), __VA_ARGS__)

TEST(malformed_requests)
{
	struct monitor m = plain();

	CHECK_REFUSED(m.fd, ATTACH, &ATTACH(), EINVAL, REGIONS, -1);
	CHECK_REFUSED(m.fd, ATTACH, &ATTACH(.nr_regions = PMU_NOTIFY_MAX_MANY_REGIONS + 1), EINVAL,
		      REGIONS, -1);
	CHECK_REFUSED(m.fd, ATTACH, &ATTACH(.nr_regions = 1), EFAULT, POINTER, -1);
	CHECK_REFUSED(m.fd, ATTACH, &ARGUMENT(attach, .nr_regions = 1), EINVAL, SIZE, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.call.flags = 1 << 31), EINVAL, FLAGS, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.call.flags = PMU_NOTIFY_ATTACH_ON_EXEC), EINVAL, TARGET, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.pid = 1), EINVAL, RESERVED, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.call.flags = PMU_NOTIFY_ATTACH_PROCESS, .pid = -5), ESRCH,
		      PID, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.max_sleepers = PMU_NOTIFY_MAX_SLEEPERS + 1), ENOSPC,
		      THREADS, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.joined = 1), EINVAL, INDEX, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.joined = 2), EINVAL, INDEX, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(.reserved = 1), EINVAL, RESERVED, -1);
	CHECK_REFUSED(m.fd, RESULT, &ARGUMENT(result), EINVAL, NO_REGION, -1);
	check_still_works(&m);
	CHECK_REFUSED(m.fd, RESULT, &ARGUMENT(result, .region = 1), EINVAL, NO_REGION, -1);
	CHECK_REFUSED(m.fd, RESULT, &ARGUMENT(result, .counter = 1), EINVAL, INDEX, -1);
	CHECK_REFUSED(m.fd, RESULT, &ARGUMENT(result, .max_buckets = 1), EFAULT, POINTER, -1);
	CHECK_REFUSED(m.fd, ATTACH, SOUND(), EBADFD, ATTACHED, -1);
}

/* As the first release had them. What follows each must be neither read nor written. */
TEST(shorter_arguments_work)
{
	struct pmu_notify_attach attach = ATTACH(REGIONS(marker("exact")), .reserved = 1);
	struct pmu_notify_result result = ARGUMENT(result, .final_overhead = 77, .no_slot[3] = 77);
	struct monitor m = plain();

	attach.call.size = 39;
	CHECK_REFUSED(m.fd, ATTACH, &attach, EINVAL, SIZE, -1);
	attach.call.size = 40;
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	subject(SUBJECT_MARKER, 0);
	result.call.size = 159;
	CHECK_REFUSED(m.fd, RESULT, &result, EINVAL, SIZE, -1);
	result.call.size = 160;
	CHECK_CALL(m.fd, RESULT, &result);
	CHECK_EQ(result.passes, 1);
	CHECK_EQ(result.final_overhead, 77);
	CHECK_EQ(result.no_slot[3], 77);
}

TEST(monitors_that_cannot_have_regions)
{
	struct monitor running = plain(), thread = MONITOR(EVENTS(all_faults()));
	struct monitor sampling = MONITOR(EVENTS(all_faults(), event_faults(10)), ON_ALL_CPUS);

	monitor_start(&running);
	CHECK_REFUSED(running.fd, ATTACH, SOUND(), EBADFD, RUNNING, -1);
	CHECK_REFUSED(thread.fd, ATTACH, SOUND(), EINVAL, TARGET, -1);
	CHECK_REFUSED(sampling.fd, ATTACH, SOUND(), EINVAL, SAMPLING, 1);
	CHECK_REFUSED(device_open(), ATTACH, SOUND(), EBADFD, UNCONFIGURED, -1);
}
