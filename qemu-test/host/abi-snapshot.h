/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The ABI as programs were compiled against it. Add to it; change nothing but
 * the size of an argument that has grown at its end.
 */
#include <linux/pmu_notify.h>

#define SIZE(type, size) _Static_assert(sizeof(struct pmu_notify_##type) == size, "size");
#define FIELD(type, field, offset, size) \
	_Static_assert(__builtin_offsetof(struct pmu_notify_##type, field) == offset && \
		       sizeof(((struct pmu_notify_##type *)0)->field) == size, "place");
#define VALUE(name, value) _Static_assert(PMU_NOTIFY_##name == value, "value");

SIZE(call, 16) FIELD(call, size, 0, 4) FIELD(call, flags, 4, 4) FIELD(call, reason, 8, 4)
FIELD(call, index, 12, 4)

SIZE(info, 48) FIELD(info, call, 0, 16) FIELD(info, abi_version, 16, 4)
FIELD(info, features, 20, 4) FIELD(info, max_counters, 24, 4) FIELD(info, max_monitors, 28, 4)
FIELD(info, max_threads, 32, 4) FIELD(info, max_frames, 36, 4) FIELD(info, min_ring_size, 40, 4)
FIELD(info, max_ring_size, 44, 4)

SIZE(event, 56) FIELD(event, type, 0, 4) FIELD(event, exclude, 4, 4) FIELD(event, config, 8, 8)
FIELD(event, config1, 16, 8) FIELD(event, config2, 24, 8) FIELD(event, config3, 32, 8)
FIELD(event, period, 40, 8) FIELD(event, bp_type, 48, 4) FIELD(event, precise_ip, 52, 4)

SIZE(config, 112) FIELD(config, call, 0, 16) FIELD(config, events, 16, 8)
FIELD(config, nr_events, 24, 4) FIELD(config, event_size, 28, 4) FIELD(config, target, 32, 4)
FIELD(config, pid, 36, 4) FIELD(config, cpus, 40, 8) FIELD(config, cpus_size, 48, 4)
FIELD(config, max_threads, 52, 4) FIELD(config, ring_size, 56, 4) FIELD(config, watermark, 60, 4)
FIELD(config, fields, 64, 4) FIELD(config, delivery, 68, 4) FIELD(config, signal, 72, 4)
FIELD(config, signal_id, 76, 4) FIELD(config, eventfd, 80, 4) FIELD(config, alarm_counter, 84, 4)
FIELD(config, alarm_threshold, 88, 8) FIELD(config, nr_rings, 96, 4)
FIELD(config, tails_size, 100, 4) FIELD(config, ring_stride, 104, 8)

SIZE(value, 32) FIELD(value, count, 0, 8) FIELD(value, time_enabled, 8, 8)
FIELD(value, time_running, 16, 8) FIELD(value, state, 24, 4) FIELD(value, reserved, 28, 4)

SIZE(counts, 528) FIELD(counts, call, 0, 16) FIELD(counts, values, 16, 512)

SIZE(period, 32) FIELD(period, call, 0, 16) FIELD(period, counter, 16, 4)
FIELD(period, reserved, 20, 4) FIELD(period, period, 24, 8)

SIZE(budget, 24) FIELD(budget, call, 0, 16) FIELD(budget, overflows, 16, 8)

SIZE(stats, 136) FIELD(stats, call, 0, 16) FIELD(stats, counter, 16, 4) FIELD(stats, state, 20, 4)
FIELD(stats, overflows, 24, 8) FIELD(stats, delivered, 32, 8) FIELD(stats, merged, 40, 8)
FIELD(stats, lost, 48, 8) FIELD(stats, pending, 56, 8) FIELD(stats, recorded, 64, 8)
FIELD(stats, dropped, 72, 8) FIELD(stats, suppressed, 80, 8) FIELD(stats, skipped, 88, 8)
FIELD(stats, throttled, 96, 8) FIELD(stats, threads, 104, 8) FIELD(stats, missed_threads, 112, 8)
FIELD(stats, throttled_time, 120, 8) FIELD(stats, running_time, 128, 8) VALUE(STATS_SIZE_VER0, 120)

SIZE(point, 24) FIELD(point, kind, 0, 4) FIELD(point, name_size, 4, 4) FIELD(point, name, 8, 8)
FIELD(point, value, 16, 8)

SIZE(region, 64) FIELD(region, begin, 0, 24) FIELD(region, end, 24, 24) FIELD(region, flags, 48, 4)
FIELD(region, reserved, 52, 4) FIELD(region, costs, 56, 8)

SIZE(attach, 72) FIELD(attach, call, 0, 16) FIELD(attach, regions, 16, 8)
FIELD(attach, nr_regions, 24, 4) FIELD(attach, region_size, 28, 4) FIELD(attach, pid, 32, 4)
FIELD(attach, max_sleepers, 36, 4) FIELD(attach, joined, 40, 4) FIELD(attach, reserved, 44, 4)
FIELD(attach, by, 48, 4) FIELD(attach, max_groups, 52, 4) FIELD(attach, worst, 56, 4)
FIELD(attach, tree_depth, 60, 4) FIELD(attach, above, 64, 8)

SIZE(bucket, 24) FIELD(bucket, min, 0, 8) FIELD(bucket, max, 8, 8) FIELD(bucket, passes, 16, 8)

SIZE(result, 256) FIELD(result, call, 0, 16) FIELD(result, region, 16, 4)
FIELD(result, counter, 20, 4) FIELD(result, buckets, 24, 8) FIELD(result, max_buckets, 32, 4)
FIELD(result, nr_buckets, 36, 4) FIELD(result, state, 40, 4) FIELD(result, reserved, 44, 4)
FIELD(result, passes, 48, 8) FIELD(result, missed, 56, 64) FIELD(result, marks, 120, 8)
FIELD(result, overhead, 128, 8) FIELD(result, sum, 136, 8) FIELD(result, min, 144, 8)
FIELD(result, max, 152, 8) FIELD(result, final_overhead, 160, 8)
FIELD(result, overhead_spread, 168, 8) FIELD(result, no_slot, 176, 32) FIELD(result, items, 208, 8)
FIELD(result, item_size, 216, 4) FIELD(result, max_items, 220, 4) FIELD(result, nr_items, 224, 4)
FIELD(result, group, 228, 4) FIELD(result, refusal, 232, 4) FIELD(result, reserved2, 236, 4)
FIELD(result, unseen_calls, 240, 8) FIELD(result, folded_calls, 248, 8)

SIZE(cost, 24) FIELD(cost, inside, 0, 8) FIELD(cost, whole, 8, 8) FIELD(cost, spread, 16, 8)

SIZE(group, 24) FIELD(group, key, 0, 16) FIELD(group, group, 16, 4) FIELD(group, reserved, 20, 4)

SIZE(worst, 488) FIELD(worst, values, 0, 128) FIELD(worst, args, 128, 48)
FIELD(worst, retval, 176, 8) FIELD(worst, time, 184, 8) FIELD(worst, pid, 192, 4)
FIELD(worst, tid, 196, 4) FIELD(worst, cpu, 200, 4) FIELD(worst, missing, 204, 2)
FIELD(worst, flags, 206, 2) FIELD(worst, comm, 208, 16) FIELD(worst, nr_frames, 224, 8)
FIELD(worst, stack, 232, 256)

SIZE(node, 32) FIELD(node, ip, 0, 8) FIELD(node, node, 8, 4) FIELD(node, parent, 12, 4)
FIELD(node, calls, 16, 8) FIELD(node, events, 24, 8)

SIZE(marker_name, 128) FIELD(marker_name, name, 0, 64) FIELD(marker_name, module, 64, 64)

SIZE(markers, 32) FIELD(markers, call, 0, 16) FIELD(markers, names, 16, 8)
FIELD(markers, max_names, 24, 4) FIELD(markers, nr_names, 28, 4)

SIZE(name, 80) FIELD(name, call, 0, 16) FIELD(name, name, 16, 64)

SIZE(ring, 40) FIELD(ring, head, 0, 8) FIELD(ring, data_offset, 8, 8) FIELD(ring, data_size, 16, 8)
FIELD(ring, tail_offset, 24, 8) FIELD(ring, cpu, 32, 4) FIELD(ring, clock, 36, 4)

SIZE(record, 8) FIELD(record, type, 0, 2) FIELD(record, size, 2, 2) FIELD(record, flags, 4, 2)
FIELD(record, index, 6, 2)

SIZE(record_lost, 16) FIELD(record_lost, record, 0, 8) FIELD(record_lost, lost, 8, 8)

SIZE(record_sample, 48) FIELD(record_sample, record, 0, 8) FIELD(record_sample, ip, 8, 8)
FIELD(record_sample, period, 16, 8) FIELD(record_sample, time, 24, 8)
FIELD(record_sample, pid, 32, 4) FIELD(record_sample, tid, 36, 4) FIELD(record_sample, cpu, 40, 4)
FIELD(record_sample, fields, 44, 4)

SIZE(record_region, 40) FIELD(record_region, record, 0, 8) FIELD(record_region, ip, 8, 8)
FIELD(record_region, time, 16, 8) FIELD(record_region, pid, 24, 4) FIELD(record_region, tid, 28, 4)
FIELD(record_region, cpu, 32, 4) FIELD(record_region, nr_values, 36, 2)
FIELD(record_region, missing, 38, 2)

VALUE(ABI_VERSION, 1)

VALUE(MAX_COUNTERS, 16)

VALUE(REASON_NONE, 0) VALUE(REASON_SIZE, 1) VALUE(REASON_TOO_NEW, 2) VALUE(REASON_FLAGS, 3)
VALUE(REASON_RESERVED, 4) VALUE(REASON_POINTER, 5) VALUE(REASON_MEMORY, 6) VALUE(REASON_KERNEL, 7)
VALUE(REASON_UNCONFIGURED, 16) VALUE(REASON_CONFIGURED, 17) VALUE(REASON_RUNNING, 18)
VALUE(REASON_STOPPED, 19) VALUE(REASON_TORN_DOWN, 20) VALUE(REASON_COUNTERS, 32)
VALUE(REASON_INDEX, 33) VALUE(REASON_EVENT, 34) VALUE(REASON_PMU, 35) VALUE(REASON_MODES, 36)
VALUE(REASON_PRECISE, 37) VALUE(REASON_BREAKPOINT, 38) VALUE(REASON_PERIOD, 39)
VALUE(REASON_PERIOD_SHORT, 40) VALUE(REASON_NO_PERIOD, 41) VALUE(REASON_NO_INTERRUPT, 42)
VALUE(REASON_NO_FREE_COUNTER, 43) VALUE(REASON_PERIOD_STEP, 44) VALUE(REASON_TARGET, 64) VALUE(REASON_PID, 65)
VALUE(REASON_CPUS, 66) VALUE(REASON_THREADS, 67) VALUE(REASON_RING_SIZE, 80)
VALUE(REASON_WATERMARK, 81) VALUE(REASON_FIELDS, 82) VALUE(REASON_DELIVERY, 83)
VALUE(REASON_SIGNAL, 84) VALUE(REASON_EVENTFD, 85) VALUE(REASON_ALARM, 86)
VALUE(REASON_PERFMON_KERNEL, 96) VALUE(REASON_PERFMON_TARGET, 97) VALUE(REASON_LOCKDOWN, 98)
VALUE(REASON_STRANGER, 99) VALUE(REASON_MEMLOCK, 100) VALUE(REASON_MONITORS, 101)
VALUE(REASON_POINT, 128) VALUE(REASON_MARKER, 129) VALUE(REASON_SYMBOL, 130)
VALUE(REASON_TRACEPOINT, 131) VALUE(REASON_AMBIGUOUS, 132) VALUE(REASON_OFFSET, 133)
VALUE(REASON_UNPROBEABLE, 134) VALUE(REASON_NO_PROBES, 135) VALUE(REASON_NO_RING, 136)
VALUE(REASON_REGIONS, 144) VALUE(REASON_NO_REGION, 145) VALUE(REASON_ATTACHED, 146)
VALUE(REASON_SAMPLING, 147) VALUE(REASON_NAME, 148) VALUE(REASON_NAME_TAKEN, 149)

VALUE(FEATURE_BREAKPOINTS, 0x1) VALUE(FEATURE_KERNEL_STACK, 0x2) VALUE(FEATURE_PROBES, 0x100)

VALUE(EXCLUDE_USER, 0x1) VALUE(EXCLUDE_KERNEL, 0x2) VALUE(EXCLUDE_HV, 0x4) VALUE(EXCLUDE_IDLE, 0x8)
VALUE(EXCLUDE_HOST, 0x10) VALUE(EXCLUDE_GUEST, 0x20)

VALUE(TARGET_THREAD, 0) VALUE(TARGET_PROCESS, 1) VALUE(TARGET_CPUS, 2) VALUE(TARGET_ALL_CPUS, 3)

VALUE(DELIVERY_WAKE, 0) VALUE(DELIVERY_SIGNAL, 1) VALUE(DELIVERY_NONE, 2) VALUE(DELIVERY_KERNEL, 3)

VALUE(FIELD_ADDR, 0x1) VALUE(FIELD_VALUES, 0x2) VALUE(FIELD_KERNEL_STACK, 0x4)
VALUE(FIELD_USER_STACK, 0x8)

VALUE(CONFIG_CHILDREN, 0x1) VALUE(CONFIG_EVENTFD, 0x2) VALUE(CONFIG_NO_TIMES, 0x4)
VALUE(CONFIG_NO_STAMPS, 0x8)

VALUE(START_RESET, 0x1) VALUE(START_ON_EXEC, 0x2)

VALUE(VALUE_NEVER_RAN, 0x1) VALUE(VALUE_EVICTED, 0x2) VALUE(VALUE_INCOMPLETE, 0x4)
VALUE(VALUE_THROTTLED, 0x8)

VALUE(ALL_COUNTERS, 0xffffffff)

VALUE(STATE_RUNNING, 0x1) VALUE(STATE_HUNG_UP, 0x2)

VALUE(MAX_REGIONS, 256) VALUE(MAX_DEPTH, 32) VALUE(MAX_SLEEPERS, 65536) VALUE(MAX_SYMBOL, 575)

VALUE(NAME_SIZE, 64)

VALUE(POINT_NONE, 0) VALUE(POINT_MARKER, 1) VALUE(POINT_FUNCTION, 2) VALUE(POINT_INSTRUCTION, 3)
VALUE(POINT_TRACEPOINT, 4)

VALUE(REGION_RECORD, 0x1) VALUE(REGION_WAIT, 0x2) VALUE(REGION_RECURSIVE, 0x4)

VALUE(ATTACH_PROCESS, 0x1) VALUE(ATTACH_DESCENDANTS, 0x2) VALUE(ATTACH_ON_EXEC, 0x4)

VALUE(MISS_NO_SLOT, 0) VALUE(MISS_NO_END, 1) VALUE(MISS_NO_BEGIN, 2) VALUE(MISS_OFF_PMU, 3)
VALUE(MISS_PAUSED, 4) VALUE(MISS_REENTERED, 5)

VALUE(MAX_MISSES, 8)

VALUE(RESULT_DETACHED, 0x1) VALUE(RESULT_UNCALIBRATED, 0x2)

VALUE(IOC_TYPE, 0xbd) VALUE(IOC_INFO, 0xbd00) VALUE(IOC_CONFIGURE, 0xbd01) VALUE(IOC_START, 0xbd02)
VALUE(IOC_STOP, 0xbd03) VALUE(IOC_READ, 0xbd04) VALUE(IOC_RESET, 0xbd05)
VALUE(IOC_SET_PERIOD, 0xbd06) VALUE(IOC_SET_BUDGET, 0xbd07) VALUE(IOC_STATS, 0xbd08)
VALUE(IOC_TEARDOWN, 0xbd09) VALUE(IOC_LEAVE, 0xbd0a) VALUE(IOC_ATTACH, 0xbd10)
VALUE(IOC_RESULT, 0xbd11) VALUE(IOC_MARKERS, 0xbd12) VALUE(IOC_SET_NAME, 0xbd13)

VALUE(MMAP_TAILS, 0) VALUE(MMAP_RINGS, 0x10000000)

VALUE(RECORD_PAD, 0) VALUE(RECORD_LOST, 1) VALUE(RECORD_SAMPLE, 2) VALUE(RECORD_PASS, 3)
VALUE(RECORD_MARK, 4)

VALUE(SAMPLE_KERNEL, 0x1) VALUE(SAMPLE_EXACT, 0x2) VALUE(SAMPLE_THROTTLED, 0x4)
VALUE(SAMPLE_TRUNCATED, 0x8) VALUE(SAMPLE_NO_IP, 0x10) VALUE(SAMPLE_GUEST, 0x20)

VALUE(NO_VALUE, 0xffffffffffffffff)

VALUE(SI_MAGIC, 0x504e0000) VALUE(SI_MAGIC_MASK, 0xffff0000) VALUE(SI_FLAGS_SHIFT, 0x8)
VALUE(SI_COUNTER_MASK, 0xff)

VALUE(REASON_UNTRACED, 137) VALUE(REASON_PROBE_EVENT, 138) VALUE(RESULT_MOVED, 4)
VALUE(RESULT_UNCHECKED, 8) VALUE(NO_SLOT_SLEEPERS, 0) VALUE(NO_SLOT_DEPTH, 1)
VALUE(NO_SLOT_NO_END, 2) VALUE(NO_SLOT_CONTEXT, 3) VALUE(ATTACH_SIZE_VER0, 40)
VALUE(RESULT_SIZE_VER0, 160) VALUE(FEATURE_CHECKS, 0x200)

VALUE(REASON_TIME, 45) VALUE(REASON_NO_UPROBES, 139) VALUE(REASON_ADMIN, 140)
VALUE(REASON_FILE, 141) VALUE(REASON_NO_CALL, 142) VALUE(REASON_DETAILS, 150)
VALUE(REASON_NO_FPROBES, 151) VALUE(REASON_NO_CGROUPS, 152) VALUE(FEATURE_FPROBES, 1024)
VALUE(TYPE_TIME, 0x80000000) VALUE(TIME_DURATION, 0) VALUE(TIME_OFF_CPU, 1) VALUE(CONFIG_WITHIN, 16)
VALUE(MAX_MANY_REGIONS, 4096) VALUE(MAX_GROUPS, 4096) VALUE(MAX_WORST, 1024) VALUE(MAX_NODES, 16384)
VALUE(POINT_RETURN, 5) VALUE(POINT_USER_FUNCTION, 6) VALUE(REGION_OPTIONAL, 8)
VALUE(REGION_SYSCALL, 16) VALUE(REGION_SIZE_VER0, 56) VALUE(BY_NOTHING, 0) VALUE(BY_COMM, 1)
VALUE(BY_PID, 2) VALUE(BY_CPU, 3) VALUE(BY_CGROUP, 4) VALUE(BY_CALLER, 5) VALUE(BY_RETVAL, 6)
VALUE(BY_ARG1, 7) VALUE(BY_ARG6, 12) VALUE(ATTACH_TREE, 8) VALUE(ATTACH_ABOVE, 16)
VALUE(ATTACH_LOG2, 32) VALUE(GROUP_OTHER, 0xffffffff) VALUE(WORST_CALL, 1) VALUE(WORST_TRUNCATED, 2)
VALUE(NODE_ROOT, 0) VALUE(NODE_INTERRUPTS, 1) VALUE(LIST_GROUPS, 1) VALUE(LIST_WORST, 2)
VALUE(LIST_NODES, 4)
