/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The ABI of /dev/pmu_notify. One open file is one monitor.
 *
 * Every field has a fixed width and no struct has implicit padding, so 32-bit
 * and 64-bit callers share one layout. Pointers travel as __u64.
 */
#ifndef _UAPI_LINUX_PMU_NOTIFY_H
#define _UAPI_LINUX_PMU_NOTIFY_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PMU_NOTIFY_DEVICE		"/dev/pmu_notify"
#define PMU_NOTIFY_ABI_VERSION		1
#define PMU_NOTIFY_MAX_COUNTERS		16

/**
 * struct pmu_notify_call - the start of every ioctl's argument
 * @size: sizeof the whole argument. Arguments grow at the end: the module
 *        takes a longer one if the bytes that it does not know are zero, and
 *        one of an earlier header, of which it touches only @size bytes.
 * @flags: the call's own flags. Unknown ones are refused.
 * @reason: written on a refusal, as enum pmu_notify_reason
 * @index: written on a refusal: the counter at fault, or -1. With reasons 128
 *         to 143, twice the region at fault, plus 1 if its end point is.
 */
struct pmu_notify_call {
	__u32 size;
	__u32 flags;
	__u32 reason;
	__s32 index;
};

/* Why a call was refused, with the errno that goes with each reason. */
enum pmu_notify_reason {
	PMU_NOTIFY_REASON_NONE = 0,

	/* The argument. */
	PMU_NOTIFY_REASON_SIZE = 1,		/* EINVAL: too short */
	PMU_NOTIFY_REASON_TOO_NEW = 2,		/* E2BIG: sets fields unknown here */
	PMU_NOTIFY_REASON_FLAGS = 3,		/* EINVAL: an unknown flag */
	PMU_NOTIFY_REASON_RESERVED = 4,		/* EINVAL: an unused field is not 0 */
	PMU_NOTIFY_REASON_POINTER = 5,		/* EFAULT */
	PMU_NOTIFY_REASON_MEMORY = 6,		/* ENOMEM */
	PMU_NOTIFY_REASON_KERNEL = 7,		/* the errno that the kernel gave */

	/* The order of calls. */
	PMU_NOTIFY_REASON_UNCONFIGURED = 16,	/* EBADFD */
	PMU_NOTIFY_REASON_CONFIGURED = 17,	/* EBADFD */
	PMU_NOTIFY_REASON_RUNNING = 18,		/* EBADFD */
	PMU_NOTIFY_REASON_STOPPED = 19,		/* EBADFD */
	PMU_NOTIFY_REASON_TORN_DOWN = 20,	/* EBADFD */

	/* Counters. */
	PMU_NOTIFY_REASON_COUNTERS = 32,	/* EINVAL: none, or too many */
	PMU_NOTIFY_REASON_INDEX = 33,		/* EINVAL: no such counter */
	PMU_NOTIFY_REASON_EVENT = 34,		/* ENOENT: not on this machine */
	PMU_NOTIFY_REASON_PMU = 35,		/* EOPNOTSUPP: not a core PMU */
	PMU_NOTIFY_REASON_MODES = 36,		/* EINVAL: its modes are excluded */
	PMU_NOTIFY_REASON_PRECISE = 37,		/* EOPNOTSUPP: precise_ip */
	PMU_NOTIFY_REASON_BREAKPOINT = 38,	/* EOPNOTSUPP: not on this CPU */
	PMU_NOTIFY_REASON_PERIOD = 39,		/* EINVAL: 0, or 2^63 and above */
	PMU_NOTIFY_REASON_PERIOD_SHORT = 40,	/* ERANGE: under the event's minimum */
	PMU_NOTIFY_REASON_NO_PERIOD = 41,	/* EINVAL: the counter only counts */
	PMU_NOTIFY_REASON_NO_INTERRUPT = 42,	/* EOPNOTSUPP: the PMU cannot sample */
	PMU_NOTIFY_REASON_NO_FREE_COUNTER = 43,	/* EBUSY */
	PMU_NOTIFY_REASON_PERIOD_STEP = 44,	/* EINVAL: the PMU would round it */
	PMU_NOTIFY_REASON_TIME = 45,		/* EINVAL: times are for regions */

	/* The target. */
	PMU_NOTIFY_REASON_TARGET = 64,		/* EINVAL: unknown, or wrong for this */
	PMU_NOTIFY_REASON_PID = 65,		/* ESRCH: no such task, or it is gone */
	PMU_NOTIFY_REASON_CPUS = 66,		/* EINVAL: none, or an impossible one */
	PMU_NOTIFY_REASON_THREADS = 67,		/* ENOSPC: over the limit on threads */

	/* Rings and delivery. */
	PMU_NOTIFY_REASON_RING_SIZE = 80,	/* EINVAL */
	PMU_NOTIFY_REASON_WATERMARK = 81,	/* EINVAL */
	PMU_NOTIFY_REASON_FIELDS = 82,		/* EINVAL: unknown, or not possible */
	PMU_NOTIFY_REASON_DELIVERY = 83,	/* EINVAL */
	PMU_NOTIFY_REASON_SIGNAL = 84,		/* EINVAL: no signal to catch */
	PMU_NOTIFY_REASON_EVENTFD = 85,		/* EBADF */
	PMU_NOTIFY_REASON_ALARM = 86,		/* EINVAL */

	/* Rights and quotas. */
	PMU_NOTIFY_REASON_PERFMON_KERNEL = 96,	/* EACCES: kernel mode */
	PMU_NOTIFY_REASON_PERFMON_TARGET = 97,	/* EACCES: other processes, or CPUs */
	PMU_NOTIFY_REASON_LOCKDOWN = 98,	/* EPERM */
	PMU_NOTIFY_REASON_STRANGER = 99,	/* EPERM: a signal to another process */
	PMU_NOTIFY_REASON_MEMLOCK = 100,	/* ENOMEM: over RLIMIT_MEMLOCK */
	PMU_NOTIFY_REASON_MONITORS = 101,	/* EMFILE: the user has too many */

	/* One region. */
	PMU_NOTIFY_REASON_POINT = 128,		/* EINVAL: a malformed point or pair */
	PMU_NOTIFY_REASON_MARKER = 129,		/* ENOENT: no such marker */
	PMU_NOTIFY_REASON_SYMBOL = 130,		/* ENOENT: no such symbol */
	PMU_NOTIFY_REASON_TRACEPOINT = 131,	/* ENOENT: no such tracepoint */
	PMU_NOTIFY_REASON_AMBIGUOUS = 132,	/* ENOTUNIQ: several markers match */
	PMU_NOTIFY_REASON_OFFSET = 133,		/* ERANGE: past the symbol's end */
	PMU_NOTIFY_REASON_UNPROBEABLE = 134,	/* EINVAL: no probe may go there */
	PMU_NOTIFY_REASON_NO_PROBES = 135,	/* EOPNOTSUPP: no CONFIG_KPROBES */
	PMU_NOTIFY_REASON_NO_RING = 136,	/* EINVAL: records need rings */
	PMU_NOTIFY_REASON_UNTRACED = 137,	/* EINVAL: not known to be safe to probe */
	PMU_NOTIFY_REASON_PROBE_EVENT = 138,	/* EINVAL: a kprobe or fprobe event */
	PMU_NOTIFY_REASON_NO_UPROBES = 139,	/* EOPNOTSUPP: no CONFIG_UPROBES */
	PMU_NOTIFY_REASON_ADMIN = 140,		/* EACCES: needs CAP_SYS_ADMIN */
	PMU_NOTIFY_REASON_FILE = 141,		/* ENOENT: no such regular file */
	PMU_NOTIFY_REASON_NO_CALL = 142,	/* EINVAL: the key needs a function */

	/* A monitor's regions, and its name. */
	PMU_NOTIFY_REASON_REGIONS = 144,	/* EINVAL: none, or too many */
	PMU_NOTIFY_REASON_NO_REGION = 145,	/* EINVAL: no such region */
	PMU_NOTIFY_REASON_ATTACHED = 146,	/* EBADFD: it has its regions */
	PMU_NOTIFY_REASON_SAMPLING = 147,	/* EINVAL: the counter has a period */
	PMU_NOTIFY_REASON_NAME = 148,		/* EINVAL: malformed, or a second one */
	PMU_NOTIFY_REASON_NAME_TAKEN = 149,	/* EEXIST */
	PMU_NOTIFY_REASON_DETAILS = 150,	/* EINVAL: out of range, or at odds */
	PMU_NOTIFY_REASON_NO_FPROBES = 151,	/* EOPNOTSUPP: see FEATURE_FPROBES */
	PMU_NOTIFY_REASON_NO_CGROUPS = 152,	/* EOPNOTSUPP: no CONFIG_CGROUPS */
};

#define PMU_NOTIFY_FEATURE_BREAKPOINTS	(1U << 0)
#define PMU_NOTIFY_FEATURE_KERNEL_STACK	(1U << 1)
#define PMU_NOTIFY_FEATURE_PROBES	(1U << 8)	/* regions at symbols */
#define PMU_NOTIFY_FEATURE_CHECKS	(1U << 9)	/* attach and result past VER0 */
#define PMU_NOTIFY_FEATURE_FPROBES	(1U << 10)	/* trees, and many regions */

/**
 * struct pmu_notify_info - what this module offers
 * @call: no flags
 * @abi_version: PMU_NOTIFY_ABI_VERSION
 * @features: PMU_NOTIFY_FEATURE_*
 * @max_counters: per monitor
 * @max_monitors: per user without CAP_PERFMON
 * @max_threads: the greatest &pmu_notify_config.max_threads
 * @max_frames: per sample, kernel and user together
 * @min_ring_size: in bytes
 * @max_ring_size: in bytes
 */
struct pmu_notify_info {
	struct pmu_notify_call call;
	__u32 abi_version;
	__u32 features;
	__u32 max_counters;
	__u32 max_monitors;
	__u32 max_threads;
	__u32 max_frames;
	__u32 min_ring_size;
	__u32 max_ring_size;
};

#define PMU_NOTIFY_EXCLUDE_USER		(1U << 0)
#define PMU_NOTIFY_EXCLUDE_KERNEL	(1U << 1)
#define PMU_NOTIFY_EXCLUDE_HV		(1U << 2)
#define PMU_NOTIFY_EXCLUDE_IDLE		(1U << 3)
#define PMU_NOTIFY_EXCLUDE_HOST		(1U << 4)
#define PMU_NOTIFY_EXCLUDE_GUEST	(1U << 5)

/*
 * The nanoseconds that a pass through a region takes. They need no PMU. The
 * target must be CPUs, and the counter's own total means nothing.
 */
#define PMU_NOTIFY_TYPE_TIME		0x80000000U
#define PMU_NOTIFY_TIME_DURATION	0	/* all of them, sleep included */
#define PMU_NOTIFY_TIME_OFF_CPU		1	/* those that it spends off its CPU */

/**
 * struct pmu_notify_event - one counter, named as in struct perf_event_attr
 * @type: PERF_TYPE_*, a core PMU's type from sysfs, or PMU_NOTIFY_TYPE_TIME
 * @exclude: PMU_NOTIFY_EXCLUDE_*
 * @config: as in perf_event_attr
 * @config1: the same; a breakpoint's address
 * @config2: the same; a breakpoint's length
 * @config3: the same
 * @period: events between overflows, or 0 to count only
 * @bp_type: HW_BREAKPOINT_*, for PERF_TYPE_BREAKPOINT
 * @precise_ip: 0 to 3
 */
struct pmu_notify_event {
	__u32 type;
	__u32 exclude;
	__u64 config;
	__u64 config1;
	__u64 config2;
	__u64 config3;
	__u64 period;
	__u32 bp_type;
	__u32 precise_ip;
};

enum pmu_notify_target {
	PMU_NOTIFY_TARGET_THREAD = 0,
	PMU_NOTIFY_TARGET_PROCESS = 1,	/* its existing and later threads */
	PMU_NOTIFY_TARGET_CPUS = 2,
	PMU_NOTIFY_TARGET_ALL_CPUS = 3,
};

enum pmu_notify_delivery {
	/*
	 * Wake poll(), read(), O_ASYNC and the eventfd: at the watermark or,
	 * without rings, at every overflow. A software event or tracepoint in
	 * kernel mode wakes only at its first overflow since the last read().
	 */
	PMU_NOTIFY_DELIVERY_WAKE = 0,
	/* Signal the thread that overflowed. The target is the caller's process. */
	PMU_NOTIFY_DELIVERY_SIGNAL = 1,
	/* Tell nobody. Rings and statistics still fill. */
	PMU_NOTIFY_DELIVERY_NONE = 2,
	/* Call the handler that a kernel module has set. For CPUs, without rings. */
	PMU_NOTIFY_DELIVERY_KERNEL = 3,
};

/* The optional parts of a sample, in the order in which they follow it. */
#define PMU_NOTIFY_FIELD_ADDR		(1U << 0)
#define PMU_NOTIFY_FIELD_VALUES		(1U << 1)	/* not for a process */
#define PMU_NOTIFY_FIELD_KERNEL_STACK	(1U << 2)
#define PMU_NOTIFY_FIELD_USER_STACK	(1U << 3)

#define PMU_NOTIFY_CONFIG_CHILDREN	(1U << 0)	/* later child processes too */
#define PMU_NOTIFY_CONFIG_EVENTFD	(1U << 1)	/* @eventfd is set */
#define PMU_NOTIFY_CONFIG_NO_TIMES	(1U << 2)	/* values' times are 0 */
#define PMU_NOTIFY_CONFIG_NO_STAMPS	(1U << 3)	/* samples' times are 0; cheaper */
/* Overflows are suppressed unless the task is in one of the monitor's regions. */
#define PMU_NOTIFY_CONFIG_WITHIN	(1U << 4)

/**
 * struct pmu_notify_config - everything about a monitor, set once
 * @call: PMU_NOTIFY_CONFIG_*
 * @events: points to an array of struct pmu_notify_event
 * @nr_events: its length
 * @event_size: sizeof(struct pmu_notify_event)
 * @target: enum pmu_notify_target
 * @pid: the thread or process, in the caller's pid namespace; 0 for the caller
 * @cpus: for PMU_NOTIFY_TARGET_CPUS, points to a bitmap in which CPU n is bit
 *        n % 8 of byte n / 8. The CPUs need not be online.
 * @cpus_size: its length in bytes
 * @max_threads: for a process, the live threads to make room for; 0 for 4096
 * @ring_size: data bytes in each ring, a power of two; 0 for no rings
 * @watermark: bytes between wake-ups, at most half a ring; 0 for every record
 * @fields: PMU_NOTIFY_FIELD_*
 * @delivery: enum pmu_notify_delivery
 * @signal: the signal to send
 * @signal_id: any value; it comes back in si_timerid
 * @eventfd: an eventfd that each wake-up adds 1 to
 * @alarm_counter: see @alarm_threshold
 * @alarm_threshold: if not 0, the one counter with a period marks windows, and
 *                   overflows only if @alarm_counter rose by this much in the
 *                   window that ends. Not for a process.
 * @nr_rings: out: one for a thread, else one per CPU
 * @tails_size: out: bytes to map at PMU_NOTIFY_MMAP_TAILS
 * @ring_stride: out: bytes from one ring's header to the next
 *
 * A field that the target or delivery does not use must be 0.
 */
struct pmu_notify_config {
	struct pmu_notify_call call;
	__u64 events;
	__u32 nr_events;
	__u32 event_size;
	__u32 target;
	__s32 pid;
	__u64 cpus;
	__u32 cpus_size;
	__u32 max_threads;
	__u32 ring_size;
	__u32 watermark;
	__u32 fields;
	__u32 delivery;
	__s32 signal;
	__s32 signal_id;
	__s32 eventfd;
	__u32 alarm_counter;
	__u64 alarm_threshold;
	__u32 nr_rings;
	__u32 tails_size;
	__u64 ring_stride;
};

/* Flags of PMU_NOTIFY_IOC_START. Without them, counts and periods carry on. */
#define PMU_NOTIFY_START_RESET		(1U << 0)	/* reset first */
#define PMU_NOTIFY_START_ON_EXEC	(1U << 1)	/* a process, from its next exec */

#define PMU_NOTIFY_VALUE_NEVER_RAN	(1U << 0)	/* has not been on a PMU */
#define PMU_NOTIFY_VALUE_EVICTED	(1U << 1)	/* lost its hardware counter */
#define PMU_NOTIFY_VALUE_INCOMPLETE	(1U << 2)	/* missed a thread or a CPU */
#define PMU_NOTIFY_VALUE_THROTTLED	(1U << 3)	/* missed events while throttled */

/**
 * struct pmu_notify_value - a counter's total since the last reset
 * @count: events; never scaled
 * @time_enabled: nanoseconds for which the target ran while started
 * @time_running: the part of that which the counter spent on a PMU
 * @state: PMU_NOTIFY_VALUE_*; 0 if @count is whole
 * @reserved: ignore it
 */
struct pmu_notify_value {
	__u64 count;
	__u64 time_enabled;
	__u64 time_running;
	__u32 state;
	__u32 reserved;
};

/**
 * struct pmu_notify_counts - the result of a read or a stop
 * @call: no flags
 * @values: out: one per counter, in the order configured; the rest is undefined
 */
struct pmu_notify_counts {
	struct pmu_notify_call call;
	struct pmu_notify_value values[PMU_NOTIFY_MAX_COUNTERS];
};

/**
 * struct pmu_notify_period - a new period
 * @call: no flags
 * @counter: one that was configured with a period
 * @reserved: 0
 * @period: the next overflow comes this many events from now
 */
struct pmu_notify_period {
	struct pmu_notify_call call;
	__u32 counter;
	__u32 reserved;
	__u64 period;
};

/**
 * struct pmu_notify_budget - a budget of overflows for the whole monitor
 * @call: no flags
 * @overflows: how many more to deliver, below 2^63; 0 lifts the limit
 *
 * Once the budget is spent the counters count on, and their periods are
 * suppressed. An overflow that is merged into a later signal costs nothing.
 */
struct pmu_notify_budget {
	struct pmu_notify_call call;
	__u64 overflows;
};

#define PMU_NOTIFY_ALL_COUNTERS		0xffffffffU

#define PMU_NOTIFY_STATE_RUNNING	(1U << 0)
#define PMU_NOTIFY_STATE_HUNG_UP	(1U << 1)	/* the target is gone */

/**
 * struct pmu_notify_stats - what became of every period since configuring
 * @call: no flags
 * @counter: in: the counter, or PMU_NOTIFY_ALL_COUNTERS for the sum
 * @state: PMU_NOTIFY_STATE_*
 * @overflows: runs of the callback that had something to tell
 * @delivered: signals sent; with other deliveries, overflows made readable
 * @merged: overflows that rode on another's signal
 * @lost: overflows that the owner will never hear of
 * @pending: overflows that wait for a thread's next signal. They are lost at a
 *           stop, or when the thread exits.
 * @recorded: samples written to a ring
 * @dropped: samples that found their ring full
 * @suppressed: periods that a spent budget or a quiet alarm window held back, or
 *              that ended outside the regions of PMU_NOTIFY_CONFIG_WITHIN
 * @skipped: whole periods that a thread or CPU counted with no callback
 * @throttled: times that the kernel paused a counter for overflowing too fast
 * @threads: live threads in the target
 * @missed_threads: threads not followed from start to end: those beyond
 *                  max_threads, and those that a setuid exec took away
 * @throttled_time: nanoseconds of @running_time that the pauses took
 * @running_time: nanoseconds that counters with a period spent on a PMU, paused
 *                or not, summed over the threads or CPUs
 *
 * When stopped, @delivered + @merged + @lost = @overflows and, with rings,
 * @recorded + @dropped = @overflows.
 */
struct pmu_notify_stats {
	struct pmu_notify_call call;
	__u32 counter;
	__u32 state;
	__u64 overflows;
	__u64 delivered;
	__u64 merged;
	__u64 lost;
	__u64 pending;
	__u64 recorded;
	__u64 dropped;
	__u64 suppressed;
	__u64 skipped;
	__u64 throttled;
	__u64 threads;
	__u64 missed_threads;
	__u64 throttled_time;
	__u64 running_time;
};

#define PMU_NOTIFY_STATS_SIZE_VER0	120	/* up to missed_threads */

#define PMU_NOTIFY_MAX_REGIONS		256
#define PMU_NOTIFY_MAX_MANY_REGIONS	4096	/* with PMU_NOTIFY_FEATURE_FPROBES */
#define PMU_NOTIFY_MAX_GROUPS		4096
#define PMU_NOTIFY_MAX_WORST		1024
#define PMU_NOTIFY_MAX_NODES		16384	/* call paths in a tree */
#define PMU_NOTIFY_MAX_DEPTH		32	/* open passes in one task or context */
#define PMU_NOTIFY_MAX_SLEEPERS		65536
#define PMU_NOTIFY_MAX_SYMBOL		575	/* bytes in a point's name */
#define PMU_NOTIFY_NAME_SIZE		64

enum pmu_notify_point_kind {
	PMU_NOTIFY_POINT_NONE = 0,
	/* A whole region: the marker "name", "module:name" or "vmlinux:name". */
	PMU_NOTIFY_POINT_MARKER = 1,
	/* A whole region: "symbol" or "module:symbol", from entry to return. */
	PMU_NOTIFY_POINT_FUNCTION = 2,
	/* One instruction, @value bytes into "symbol" or "module:symbol". */
	PMU_NOTIFY_POINT_INSTRUCTION = 3,
	/* The tracepoint whose id in tracefs is @value. It has no name. */
	PMU_NOTIFY_POINT_TRACEPOINT = 4,
	/* The return of the function "symbol" or "module:symbol". */
	PMU_NOTIFY_POINT_RETURN = 5,
	/*
	 * A whole region: the function that starts @value bytes into the program
	 * or library at the path @name. It needs CAP_SYS_ADMIN.
	 */
	PMU_NOTIFY_POINT_USER_FUNCTION = 6,
};

/**
 * struct pmu_notify_point - a place in kernel code
 * @kind: enum pmu_notify_point_kind
 * @name_size: bytes in @name, which needs no NUL
 * @name: points to the name
 * @value: see the kinds. For a function, its return or an instruction without a
 *         name, the address.
 *
 * The kernel does not tell a module that several symbols share a name, and
 * takes the first. Look in /proc/kallsyms, as the libraries do.
 */
struct pmu_notify_point {
	__u32 kind;
	__u32 name_size;
	__u64 name;
	__u64 value;
};

#define PMU_NOTIFY_REGION_RECORD	(1U << 0)	/* a record for each pass */
#define PMU_NOTIFY_REGION_WAIT		(1U << 1)	/* the marker may load later */
/* Between two points: a second begin nests. By default it abandons the first. */
#define PMU_NOTIFY_REGION_RECURSIVE	(1U << 2)
/* If its point is missing or cannot be probed, its result says so, and it is empty. */
#define PMU_NOTIFY_REGION_OPTIONAL	(1U << 3)
/* For a kernel function: its arguments are to be those of the task's system call. */
#define PMU_NOTIFY_REGION_SYSCALL	(1U << 4)

/**
 * struct pmu_notify_cost - what measuring a pass adds to one counter
 * @inside: to the pass itself
 * @whole: to a pass around it
 * @spread: how much @inside varies
 */
struct pmu_notify_cost {
	__s64 inside;
	__u64 whole;
	__u64 spread;
};

/**
 * struct pmu_notify_region - what to measure
 * @begin: a marker, a function, or the first of two points
 * @end: the second point, or all zero
 * @flags: PMU_NOTIFY_REGION_*
 * @reserved: 0
 * @costs: 0 or, for a user function, points to a struct pmu_notify_cost for each
 *         counter. Only the caller can run an empty function to measure those.
 */
struct pmu_notify_region {
	struct pmu_notify_point begin;
	struct pmu_notify_point end;
	__u32 flags;
	__u32 reserved;
	__u64 costs;
};

#define PMU_NOTIFY_REGION_SIZE_VER0	56	/* up to reserved */

/* What passes are grouped by. Those from the caller on need regions that are functions. */
enum pmu_notify_by {
	PMU_NOTIFY_BY_NOTHING = 0,
	PMU_NOTIFY_BY_COMM = 1,
	PMU_NOTIFY_BY_PID = 2,		/* as in a sample */
	PMU_NOTIFY_BY_CPU = 3,		/* where the pass ends */
	PMU_NOTIFY_BY_CGROUP = 4,	/* its id in the unified hierarchy */
	PMU_NOTIFY_BY_CALLER = 5,	/* the return address */
	PMU_NOTIFY_BY_RETVAL = 6,
	PMU_NOTIFY_BY_ARG1 = 7,		/* and so on, up to */
	PMU_NOTIFY_BY_ARG6 = 12,
};

#define PMU_NOTIFY_ATTACH_PROCESS	(1U << 0)	/* only the passes of @pid */
#define PMU_NOTIFY_ATTACH_DESCENDANTS	(1U << 1)	/* and of its descendants */
#define PMU_NOTIFY_ATTACH_ON_EXEC	(1U << 2)	/* from its next exec */
#define PMU_NOTIFY_ATTACH_TREE		(1U << 3)	/* one tree of their callees */
#define PMU_NOTIFY_ATTACH_ABOVE		(1U << 4)	/* @above is set */
#define PMU_NOTIFY_ATTACH_LOG2		(1U << 5)	/* a key is its number of bits */

/**
 * struct pmu_notify_attach - a monitor's regions, set once
 * @call: PMU_NOTIFY_ATTACH_*
 * @regions: points to an array of struct pmu_notify_region
 * @nr_regions: its length
 * @region_size: sizeof(struct pmu_notify_region)
 * @pid: a process in the caller's pid namespace; 0 for the caller
 * @max_sleepers: the open passes to make room for, at least, of tasks that are
 *                off their CPU; 0 for 4096
 * @joined: bit n is set if counter n counts the event of counter n - 1, on
 *          another kind of core. A pass that moves between them is summed,
 *          and is a value of the counter where it ends.
 * @reserved: 0
 * @by: enum pmu_notify_by
 * @max_groups: the keys to make room for, in all the regions; 0 for 256
 * @worst: how many of each region's dearest passes to keep, by the first event
 * @tree_depth: calls deeper than this count as their caller's own; 0 for any
 * @above: only passes whose first event is greater get a record
 *
 * The monitor must be stopped, its target must be CPUs, and its counters must
 * have no period. Start, stop, reset and teardown then act on the regions too.
 *
 * In a tree, a region's function that is called within a pass is only a callee.
 *
 * A monitor with PMU_NOTIFY_CONFIG_WITHIN may have any target, and has periods.
 * Its regions measure nothing: their results have only passes and misses.
 */
struct pmu_notify_attach {
	struct pmu_notify_call call;
	__u64 regions;
	__u32 nr_regions;
	__u32 region_size;
	__s32 pid;
	__u32 max_sleepers;
	__u32 joined;
	__u32 reserved;
	__u32 by;
	__u32 max_groups;
	__u32 worst;
	__u32 tree_depth;
	__s64 above;
};

#define PMU_NOTIFY_ATTACH_SIZE_VER0	40	/* up to max_sleepers */

/* Why a pass has no value. */
enum pmu_notify_miss {
	PMU_NOTIFY_MISS_NO_SLOT = 0,	/* too many sleepers, or nested too deep */
	PMU_NOTIFY_MISS_NO_END = 1,	/* cut off by an exit, a stop or a new begin */
	PMU_NOTIFY_MISS_NO_BEGIN = 2,	/* measuring started in mid-region */
	PMU_NOTIFY_MISS_OFF_PMU = 3,	/* the counter was not on this CPU's PMU */
	PMU_NOTIFY_MISS_PAUSED = 4,	/* the PMU was paused, as in its interrupt */
	PMU_NOTIFY_MISS_REENTERED = 5,	/* it came while a point was being handled */
};

#define PMU_NOTIFY_MAX_MISSES		8

/* Why a pass found no slot. */
enum pmu_notify_no_slot {
	PMU_NOTIFY_NO_SLOT_SLEEPERS = 0,	/* too many tasks slept in mid-pass */
	PMU_NOTIFY_NO_SLOT_DEPTH = 1,		/* passes nested too deep */
	PMU_NOTIFY_NO_SLOT_NO_END = 2,		/* begins piled up, and no end came */
	PMU_NOTIFY_NO_SLOT_CONTEXT = 3,		/* the ends came in another context */
};

/**
 * struct pmu_notify_bucket - the passes whose values lie in one range
 * @min: the least of those values
 * @max: the greatest
 * @passes: how many
 */
struct pmu_notify_bucket {
	__s64 min;
	__s64 max;
	__u64 passes;
};

/* The passes whose keys found no room. */
#define PMU_NOTIFY_GROUP_OTHER		0xffffffffU

/**
 * struct pmu_notify_group - the passes of a region that have one key
 * @key: the 16 bytes of a comm, or a number and 0
 * @group: for &pmu_notify_result.group. It lasts until a reset.
 * @reserved: ignore it
 */
struct pmu_notify_group {
	__u64 key[2];
	__u32 group;
	__u32 reserved;
};

#define PMU_NOTIFY_WORST_CALL		(1U << 0)	/* it has @args and @retval */
#define PMU_NOTIFY_WORST_TRUNCATED	(1U << 1)	/* the stack is cut short */

/**
 * struct pmu_notify_worst - one of a region's dearest passes
 * @values: as in its histograms
 * @args: the registers that hold a function's first arguments, at its entry
 * @retval: the register that holds its result
 * @time: of its end, in nanoseconds
 * @pid: as in a sample
 * @tid: the same
 * @cpu: where it ended
 * @missing: bit n is set if counter n has no value
 * @flags: PMU_NOTIFY_WORST_*
 * @comm: the task's name, then NULs
 * @nr_frames: in @stack
 * @stack: from where it ended, or returned to, outwards. A user function has
 *         only its return address.
 */
struct pmu_notify_worst {
	__s64 values[PMU_NOTIFY_MAX_COUNTERS];
	__u64 args[6];
	__u64 retval;
	__u64 time;
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u16 missing;
	__u16 flags;
	__u8 comm[16];
	__u64 nr_frames;
	__u64 stack[32];
};

#define PMU_NOTIFY_NODE_ROOT		0	/* the regions themselves */
#define PMU_NOTIFY_NODE_INTERRUPTS	1	/* those that land in a pass */

/**
 * struct pmu_notify_node - one call path of a tree
 * @ip: an address in its last function; 0 for a PMU_NOTIFY_NODE_*
 * @node: its number, which is greater than its parent's and lasts until a reset
 * @parent: the number of the path without that function; 0 for the root
 * @calls: how often it was taken
 * @events: the counter's events in that function itself, summed
 */
struct pmu_notify_node {
	__u64 ip;
	__u32 node;
	__u32 parent;
	__u64 calls;
	__s64 events;
};

/*
 * Flags of PMU_NOTIFY_IOC_RESULT, which take one at most: what to put in @items.
 * Like an attach, they need CAP_PERFMON of both the opener and the caller.
 */
#define PMU_NOTIFY_LIST_GROUPS		(1U << 0)	/* struct pmu_notify_group */
#define PMU_NOTIFY_LIST_WORST		(1U << 1)	/* _worst, dearest first */
#define PMU_NOTIFY_LIST_NODES		(1U << 2)	/* _node, by their numbers */

#define PMU_NOTIFY_RESULT_DETACHED	(1U << 0)	/* its module is not loaded */
#define PMU_NOTIFY_RESULT_UNCALIBRATED	(1U << 1)	/* @overhead is not known */
#define PMU_NOTIFY_RESULT_MOVED		(1U << 2)	/* at a stop it was another */
#define PMU_NOTIFY_RESULT_UNCHECKED	(1U << 3)	/* a stop could not measure it */

/**
 * struct pmu_notify_result - one counter in one region, since the last reset
 * @call: PMU_NOTIFY_LIST_*
 * @region: in: the region, in the order attached
 * @counter: in: the counter
 * @buckets: in: points to room for @max_buckets of struct pmu_notify_bucket
 * @max_buckets: in: may be 0
 * @nr_buckets: the buckets that are not empty. As many as fit are written, in
 *              ascending order.
 * @state: PMU_NOTIFY_RESULT_*
 * @reserved: 0
 * @passes: passes that have a value
 * @missed: those that have none, by enum pmu_notify_miss
 * @marks: marks that the region's marker has made
 * @overhead: the cost of measuring a pass. It has been taken from every value,
 *            so a value can be negative; add it for the raw figure.
 * @sum: of the values
 * @min: the least value, or 0 if there is none
 * @max: the greatest
 * @final_overhead: the cost of measuring, as the last stop found it
 * @overhead_spread: how much that cost varies. A value that is no larger cannot
 *                   be told from nothing.
 * @no_slot: the passes of PMU_NOTIFY_MISS_NO_SLOT, by enum pmu_notify_no_slot
 * @items: in: points to room for @max_items of what the flag lists
 * @item_size: in: sizeof one of those
 * @max_items: in: may be 0
 * @nr_items: how many there are. As many as fit are written.
 * @group: in: 0, or the group to which @buckets, @passes, @sum, @min and @max
 *         are to be limited
 * @refusal: why an optional region is empty, as enum pmu_notify_reason; or 0
 * @reserved2: 0
 * @unseen_calls: calls that a probe of many functions has missed, in whichever
 *                of them. In a tree they count as their callers' own.
 * @folded_calls: calls in a tree whose paths found no room, which count so too
 */
struct pmu_notify_result {
	struct pmu_notify_call call;
	__u32 region;
	__u32 counter;
	__u64 buckets;
	__u32 max_buckets;
	__u32 nr_buckets;
	__u32 state;
	__u32 reserved;
	__u64 passes;
	__u64 missed[PMU_NOTIFY_MAX_MISSES];
	__u64 marks;
	__s64 overhead;
	__s64 sum;
	__s64 min;
	__s64 max;
	__s64 final_overhead;
	__u64 overhead_spread;
	__u64 no_slot[4];
	__u64 items;
	__u32 item_size;
	__u32 max_items;
	__u32 nr_items;
	__u32 group;
	__u32 refusal;
	__u32 reserved2;
	__u64 unseen_calls;
	__u64 folded_calls;
};

#define PMU_NOTIFY_RESULT_SIZE_VER0	160	/* up to max */

/**
 * struct pmu_notify_marker_name - a region that kernel code has defined
 * @name: ends with a NUL
 * @module: the same; empty for built-in code
 */
struct pmu_notify_marker_name {
	__u8 name[PMU_NOTIFY_NAME_SIZE];
	__u8 module[PMU_NOTIFY_NAME_SIZE];
};

/**
 * struct pmu_notify_markers - every such region. It works in every state.
 * @call: no flags
 * @names: in: points to room for @max_names of struct pmu_notify_marker_name
 * @max_names: in: may be 0
 * @nr_names: how many there are. As many as fit are written.
 */
struct pmu_notify_markers {
	struct pmu_notify_call call;
	__u64 names;
	__u32 max_names;
	__u32 nr_names;
};

/**
 * struct pmu_notify_name - the name by which kernel modules find a monitor
 * @call: no flags
 * @name: printable ASCII without spaces, then NULs to the end; at least one of
 *        each. The monitor's target must be CPUs.
 */
struct pmu_notify_name {
	struct pmu_notify_call call;
	__u8 name[PMU_NOTIFY_NAME_SIZE];
};

/* The numbers hold no size, because the arguments grow. */
#define PMU_NOTIFY_IOC_TYPE		0xBD
#define PMU_NOTIFY_IOC_INFO		_IO(PMU_NOTIFY_IOC_TYPE, 0)	/* _info */
#define PMU_NOTIFY_IOC_CONFIGURE	_IO(PMU_NOTIFY_IOC_TYPE, 1)	/* _config */
#define PMU_NOTIFY_IOC_START		_IO(PMU_NOTIFY_IOC_TYPE, 2)	/* _call */
#define PMU_NOTIFY_IOC_STOP		_IO(PMU_NOTIFY_IOC_TYPE, 3)	/* _counts */
#define PMU_NOTIFY_IOC_READ		_IO(PMU_NOTIFY_IOC_TYPE, 4)	/* _counts */
#define PMU_NOTIFY_IOC_RESET		_IO(PMU_NOTIFY_IOC_TYPE, 5)	/* _call */
#define PMU_NOTIFY_IOC_SET_PERIOD	_IO(PMU_NOTIFY_IOC_TYPE, 6)	/* _period */
#define PMU_NOTIFY_IOC_SET_BUDGET	_IO(PMU_NOTIFY_IOC_TYPE, 7)	/* _budget */
#define PMU_NOTIFY_IOC_STATS		_IO(PMU_NOTIFY_IOC_TYPE, 8)	/* _stats */
#define PMU_NOTIFY_IOC_TEARDOWN		_IO(PMU_NOTIFY_IOC_TYPE, 9)	/* _call */
/* Leave the calling thread, and what it later creates, out of a process target. */
#define PMU_NOTIFY_IOC_LEAVE		_IO(PMU_NOTIFY_IOC_TYPE, 10)	/* _call */
#define PMU_NOTIFY_IOC_ATTACH		_IO(PMU_NOTIFY_IOC_TYPE, 16)	/* _attach */
#define PMU_NOTIFY_IOC_RESULT		_IO(PMU_NOTIFY_IOC_TYPE, 17)	/* _result */
#define PMU_NOTIFY_IOC_MARKERS		_IO(PMU_NOTIFY_IOC_TYPE, 18)	/* _markers */
#define PMU_NOTIFY_IOC_SET_NAME		_IO(PMU_NOTIFY_IOC_TYPE, 19)	/* _name */

/*
 * Offsets for mmap(), with MAP_SHARED. The tails are writable. The rings,
 * nr_rings * ring_stride bytes, are not. A forked child inherits neither.
 */
#define PMU_NOTIFY_MMAP_TAILS		0x00000000U
#define PMU_NOTIFY_MMAP_RINGS		0x10000000U

/**
 * struct pmu_notify_ring - the header of a ring
 * @head: bytes ever written. Load it with acquire ordering.
 * @data_offset: bytes from this header to the data
 * @data_size: bytes of data, a power of two
 * @tail_offset: where this ring's tail lies in the mapping of tails: a __u64
 *               that holds the bytes ever read. Store it with release ordering.
 * @cpu: the CPU that writes this ring, or -1 if it follows a thread
 * @clock: the clock of the records' times, as for clock_gettime()
 *
 * The next record starts at tail % @data_size. No record wraps.
 */
struct pmu_notify_ring {
	__u64 head;
	__u64 data_offset;
	__u64 data_size;
	__u64 tail_offset;
	__s32 cpu;
	__s32 clock;
};

enum pmu_notify_record_type {
	PMU_NOTIFY_RECORD_PAD = 0,	/* fills the end of the data */
	PMU_NOTIFY_RECORD_LOST = 1,
	PMU_NOTIFY_RECORD_SAMPLE = 2,
	PMU_NOTIFY_RECORD_PASS = 3,
	PMU_NOTIFY_RECORD_MARK = 4,
};

/**
 * struct pmu_notify_record - the start of every record
 * @type: enum pmu_notify_record_type. Skip a type that you do not know.
 * @size: of the whole record, in bytes; a multiple of 8
 * @flags: PMU_NOTIFY_SAMPLE_*, in a sample
 * @index: the counter, in a sample; the region, in a pass or a mark
 */
struct pmu_notify_record {
	__u16 type;
	__u16 size;
	__u16 flags;
	__u16 index;
};

/**
 * struct pmu_notify_record_lost - stands where records are missing
 * @record: PMU_NOTIFY_RECORD_LOST
 * @lost: how many
 */
struct pmu_notify_record_lost {
	struct pmu_notify_record record;
	__u64 lost;
};

#define PMU_NOTIFY_SAMPLE_KERNEL	(1U << 0)	/* the IP is the kernel's */
#define PMU_NOTIFY_SAMPLE_EXACT		(1U << 1)	/* the IP has no skid */
#define PMU_NOTIFY_SAMPLE_THROTTLED	(1U << 2)	/* a pause follows */
#define PMU_NOTIFY_SAMPLE_TRUNCATED	(1U << 3)	/* a stack is cut short */
#define PMU_NOTIFY_SAMPLE_NO_IP		(1U << 4)	/* the IP is not known, and is 0 */
#define PMU_NOTIFY_SAMPLE_GUEST		(1U << 5)	/* in a virtual machine; has NO_IP */

/* In PMU_NOTIFY_FIELD_VALUES: this counter could not be read. */
#define PMU_NOTIFY_NO_VALUE		0xffffffffffffffffULL

/**
 * struct pmu_notify_record_sample - one overflow
 * @record: PMU_NOTIFY_RECORD_SAMPLE
 * @ip: the instruction pointer
 * @period: the counter's period
 * @time: in nanoseconds
 * @pid: in the pid namespace of the task that configured; 0 if outside it
 * @tid: the same
 * @cpu: where it happened
 * @fields: PMU_NOTIFY_FIELD_*: which parts follow
 *
 * ADDR is one __u64, 0 if the event has no data address. Each other part is a
 * __u64 n and then n of __u64. VALUES has every counter's running total on this
 * thread or CPU, which a reset does not zero. A stack starts with its innermost
 * address, and is empty if the task was not in that mode.
 */
struct pmu_notify_record_sample {
	struct pmu_notify_record record;
	__u64 ip;
	__u64 period;
	__u64 time;
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u32 fields;
};

/**
 * struct pmu_notify_record_region - the end of a pass, or a mark
 * @record: PMU_NOTIFY_RECORD_PASS or PMU_NOTIFY_RECORD_MARK
 * @ip: where the mark is; 0 for a pass
 * @time: in nanoseconds
 * @pid: as in a sample
 * @tid: the same
 * @cpu: where it happened
 * @nr_values: the 64-bit values that follow, one for each counter
 * @missing: bit n is set if counter n has no value
 *
 * A pass's values are signed, and are those that went into its histograms. A
 * mark's are the counters' running totals on this CPU.
 */
struct pmu_notify_record_region {
	struct pmu_notify_record record;
	__u64 ip;
	__u64 time;
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u16 nr_values;
	__u16 missing;
};

/*
 * A signal's siginfo has si_code SI_TIMER, so that exec discards it, and:
 *
 *   si_errno            PMU_NOTIFY_SI_MAGIC | PMU_NOTIFY_SAMPLE_* << 8 | counter
 *   si_timerid          &pmu_notify_config.signal_id
 *   si_overrun          earlier overflows of this thread that it also stands for
 *   si_value.sival_ptr  the instruction pointer
 */
#define PMU_NOTIFY_SI_MAGIC		0x504e0000U
#define PMU_NOTIFY_SI_MAGIC_MASK	0xffff0000U
#define PMU_NOTIFY_SI_FLAGS_SHIFT	8
#define PMU_NOTIFY_SI_COUNTER_MASK	0xffU

#endif /* _UAPI_LINUX_PMU_NOTIFY_H */
