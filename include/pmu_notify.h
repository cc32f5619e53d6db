/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * libpmu_notify: call a function every N PMU events, or count an interval. It
 * uses the pmu_notify module where that is loaded, and otherwise perf_event_open.
 *
 * A call that fails returns NULL or -1 and sets errno, and pmu_notify_error()
 * then says why. A call that succeeds leaves errno alone.
 *
 * Structs that start with a size grow at the end.
 */
#ifndef PMU_NOTIFY_H
#define PMU_NOTIFY_H

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A monitor: counters on a target, and a way to hear of their overflows. */
struct pmu_notify;

#define PMU_NOTIFY_IS_KERNEL	(1U << 0)	/* the IP is the kernel's */
#define PMU_NOTIFY_IS_EXACT	(1U << 1)	/* the IP has no skid */
#define PMU_NOTIFY_IS_THROTTLED	(1U << 2)	/* a pause follows */
#define PMU_NOTIFY_IS_TRUNCATED	(1U << 3)	/* a stack is cut short */
#define PMU_NOTIFY_IS_NO_IP	(1U << 4)	/* the IP is not known, and is 0 */
#define PMU_NOTIFY_IS_GUEST	(1U << 5)	/* in a virtual machine; has NO_IP */
#define PMU_NOTIFY_IS_GAP	(1U << 16)	/* no sample: a full ring lost some */
#define PMU_NOTIFY_IS_PASS	(1U << 17)	/* no overflow: a pass through a region */
#define PMU_NOTIFY_IS_MARK	(1U << 18)	/* no overflow: a mark in kernel code */

/* What a handler is told. It lasts until the handler returns. */
struct pmu_notify_sample {
	uint64_t size;
	uint64_t ip;
	uint64_t period;
	uint64_t overflows;	/* 1, or more after a merge or in a gap */

	/* These four come from a ring, and are 0 in an immediate handler. */
	uint64_t time;		/* of CLOCK_MONOTONIC, if PMU_NOTIFY_WITH_TIME */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;

	uint32_t flags;		/* PMU_NOTIFY_IS_* */
	void *context;		/* in an immediate handler, the ucontext_t */
};

typedef void pmu_notify_handler(const struct pmu_notify_sample *sample, void *arg);

/*
 * Calls the handler every attr->sample_period events, on the thread that caused
 * the event, for every thread of this process. It starts at once. A period of 0
 * means as often as the hardware allows.
 *
 * The handler runs in a signal handler, on the thread's alternate stack if it has
 * one. It must be async-signal-safe. It may leave by siglongjmp(), or switch
 * context; for that, a thread with such a stack needs PMU_NOTIFY_WITH_THREAD_STACK.
 */
struct pmu_notify *pmu_notify_register(const struct perf_event_attr *attr,
				       pmu_notify_handler *handler, void *arg);

/* The same, for an event named as in "perf list", such as "cache-misses:u". */
struct pmu_notify *pmu_notify_register_event(const char *event, uint64_t period,
					     pmu_notify_handler *handler, void *arg);

/*
 * Ends a monitor of any kind. When this returns the handler is not running,
 * unless it is the caller, and is never called again. A call whose thread has
 * unblocked the signal, as a jump does, is not waited for. If another goes on for
 * 5 s, the monitor ends with ETIMEDOUT.
 */
int pmu_notify_unregister(struct pmu_notify *monitor);

/* The cause and remedy of this thread's last failure. The next one overwrites it. */
const char *pmu_notify_error(void);

enum pmu_notify_mode {
	PMU_NOTIFY_MODE_COUNT = 0,	/* no overflows: just counts */
	PMU_NOTIFY_MODE_IMMEDIATE = 1,	/* the handler, on the thread that overflowed */
	PMU_NOTIFY_MODE_BATCHED = 2,	/* the handler, on a thread of the library's */
	PMU_NOTIFY_MODE_POLL = 3,	/* poll, then pmu_notify_drain() */
	PMU_NOTIFY_MODE_COUNT_ONLY = 4,	/* poll, then pmu_notify_take_overflows() */
	PMU_NOTIFY_MODE_REGIONS = 5,	/* no overflows, but rings for passes and marks */
	PMU_NOTIFY_MODE_KERNEL = 6,	/* the handler that a kernel module sets */
	PMU_NOTIFY_MODE_SIGNAL = 7	/* the signal alone, for the program to catch */
};

enum pmu_notify_scope {
	PMU_NOTIFY_SCOPE_PROCESS = 0,	/* its existing and later threads */
	PMU_NOTIFY_SCOPE_THREAD = 1,
	PMU_NOTIFY_SCOPE_CPUS = 2,
	PMU_NOTIFY_SCOPE_ALL_CPUS = 3
};

enum pmu_notify_backend {
	PMU_NOTIFY_BACKEND_ANY = 0,	/* that of $PMU_NOTIFY_BACKEND, or else the best */
	PMU_NOTIFY_BACKEND_MODULE = 1,
	PMU_NOTIFY_BACKEND_PERF = 2	/* needs no module, and can do less */
};

#define PMU_NOTIFY_WITH_CHILDREN	(1U << 0)	/* later child processes too */
#define PMU_NOTIFY_WITH_EVENTFD		(1U << 1)	/* each wake-up adds to eventfd */
#define PMU_NOTIFY_WITH_ADDR		(1U << 2)	/* pmu_notify_sample_addr() */
#define PMU_NOTIFY_WITH_VALUES		(1U << 3)	/* pmu_notify_sample_value() */
#define PMU_NOTIFY_WITH_KERNEL_STACK	(1U << 4)	/* pmu_notify_sample_stack() */
#define PMU_NOTIFY_WITH_USER_STACK	(1U << 5)	/* the same */
#define PMU_NOTIFY_WITH_TIME		(1U << 6)	/* a sample's time, in nanoseconds */
#define PMU_NOTIFY_WITH_THREAD_STACK	(1U << 7)	/* never on the alternate stack */

struct pmu_notify_regions;

/* Set the size, and leave what you do not need at 0. */
struct pmu_notify_options {
	uint32_t size;
	uint32_t flags;			/* PMU_NOTIFY_WITH_* */
	uint32_t mode;			/* enum pmu_notify_mode */
	uint32_t scope;			/* enum pmu_notify_scope */

	/* The first event overflows. The others are only counted. */
	const struct perf_event_attr *attr;	/* if set, the first event */
	const char *events;		/* names, with commas between them */
	uint64_t period;		/* 0: attr's, or as often as possible */
	uint64_t alarm_threshold;	/* tell only if the second event rose this much */

	pmu_notify_handler *handler;
	void *arg;

	const uint32_t *cpus;		/* for PMU_NOTIFY_SCOPE_CPUS */
	size_t nr_cpus;
	int32_t pid;			/* the process or thread; 0: the caller */
	uint32_t max_threads;		/* 0: 4096 */
	int32_t signal;			/* 0: a free real-time one, or SIGTRAP */
	int32_t eventfd;
	uint32_t ring_size;		/* bytes; 0: 256 KiB */
	uint32_t watermark;		/* bytes; 0: half a ring; 1: every record */
	uint64_t latency_ms;		/* a record's longest wait; 0: 100 */

	/* If set, overflows outside these regions are suppressed. */
	const struct pmu_notify_regions *within;

	int32_t signal_id;		/* the si_timerid of PMU_NOTIFY_MODE_SIGNAL */
	uint32_t backend;		/* enum pmu_notify_backend */
};

/* Opens a monitor, stopped. pmu_notify_unregister() ends it. */
struct pmu_notify *pmu_notify_open(const struct pmu_notify_options *options);

/* Returns PMU_NOTIFY_BACKEND_MODULE or PMU_NOTIFY_BACKEND_PERF. */
int pmu_notify_get_backend(struct pmu_notify *monitor);

#define PMU_NOTIFY_FROM_ZERO	(1U << 0)	/* reset first */
#define PMU_NOTIFY_FROM_EXEC	(1U << 1)	/* wait for the target's next exec */

int pmu_notify_start(struct pmu_notify *monitor, unsigned int flags);

#define PMU_NOTIFY_COUNT_NEVER_RAN	(1U << 0)	/* has not been on a PMU */
#define PMU_NOTIFY_COUNT_EVICTED	(1U << 1)	/* lost its hardware counter */
#define PMU_NOTIFY_COUNT_INCOMPLETE	(1U << 2)	/* missed a thread, a CPU or a kind of core */
#define PMU_NOTIFY_COUNT_THROTTLED	(1U << 3)	/* missed events while throttled */

struct pmu_notify_count {
	uint64_t value;		/* since the last reset; never scaled */
	uint64_t time_enabled;	/* nanoseconds */
	uint64_t time_running;
	uint64_t state;		/* PMU_NOTIFY_COUNT_*; 0 if the value is whole */
};

/* Both fill in at most n counts, and return the number of events. */
int pmu_notify_stop(struct pmu_notify *monitor, struct pmu_notify_count *counts, size_t n);
int pmu_notify_read(struct pmu_notify *monitor, struct pmu_notify_count *counts, size_t n);

/* Zeroes the counts and restarts the period. */
int pmu_notify_reset(struct pmu_notify *monitor);

/* The next overflow comes so many events from now. */
int pmu_notify_set_period(struct pmu_notify *monitor, uint64_t period);

/* Delivers only so many more overflows: 1 for a one-shot. 0 lifts the limit. */
int pmu_notify_set_budget(struct pmu_notify *monitor, uint64_t overflows);

/* Leaves the calling thread, and those that it creates, out of a process. */
int pmu_notify_leave(struct pmu_notify *monitor);

/* When stopped, delivered + merged + lost = overflows. */
struct pmu_notify_statistics {
	uint64_t size;		/* set by the caller */
	uint64_t overflows;
	uint64_t delivered;
	uint64_t merged;	/* rode on another's signal */
	uint64_t lost;		/* will never be heard of */
	uint64_t pending;	/* wait for their thread's next signal */
	uint64_t suppressed;	/* by a budget, a quiet alarm, or for lying outside regions */
	uint64_t skipped;	/* whole periods counted with no interrupt */
	uint64_t throttled;	/* pauses for overflowing too fast */
	uint64_t threads;
	uint64_t missed_threads;
	uint64_t throttled_time;	/* nanoseconds of running_time that the pauses took */
	uint64_t running_time;	/* on a PMU, summed over the threads or CPUs */
};

int pmu_notify_get_statistics(struct pmu_notify *monitor, struct pmu_notify_statistics *statistics);

/* The signal behind an immediate handler. Block it to put calls off. */
int pmu_notify_signal(struct pmu_notify *monitor);

/* For poll() and epoll; with the module, also O_ASYNC. It stays the monitor's. */
int pmu_notify_fd(struct pmu_notify *monitor);

/* Passes on what the rings hold now. Returns 1 if more came meanwhile, else 0. */
int pmu_notify_drain(struct pmu_notify *monitor, pmu_notify_handler *handler, void *arg);

/* Waits until a batched handler has had every sample so far. */
int pmu_notify_flush(struct pmu_notify *monitor);

/* The overflows of a count-only monitor since the last call. It does not wait. */
int64_t pmu_notify_take_overflows(struct pmu_notify *monitor);

/*
 * The optional parts of a sample from a ring. These take the very pointer that
 * the handler got, not a copy.
 */

/* The data address, or 0. */
uint64_t pmu_notify_sample_addr(const struct pmu_notify_sample *sample);

/* An event's running total on this thread or CPU, or UINT64_MAX. */
uint64_t pmu_notify_sample_value(const struct pmu_notify_sample *sample, size_t event);

/* Points to a stack's addresses, innermost first, and returns their number. */
size_t pmu_notify_sample_stack(const struct pmu_notify_sample *sample, int kernel,
			       const uint64_t **frames);

/* Regions: the events between two points in kernel code, or in a program's function. */

typedef void pmu_notify_visitor(const char *name, void *arg);

/* With neither of the first two, a lone name is a marker if there is one, else a function. */
#define PMU_NOTIFY_AS_MARKER	(1U << 0)
#define PMU_NOTIFY_AS_FUNCTION	(1U << 1)
#define PMU_NOTIFY_AS_RECORDED	(1U << 2)	/* each pass goes to the rings */
#define PMU_NOTIFY_AS_AWAITED	(1U << 3)	/* a marker whose module may load later */
#define PMU_NOTIFY_AS_RECURSIVE	(1U << 4)	/* between two points, a second begin nests */
#define PMU_NOTIFY_AS_LIST	(1U << 5)	/* a region for each match of "a,b,vfs_*" */

/*
 * One region. A point is "[module:]symbol[+offset]", "symbol%return", "file:line",
 * an address or a tracepoint. A function may be "syscall:name" or "/path:symbol".
 */
struct pmu_notify_span {
	const char *begin;	/* a marker, a function, or the first point */
	const char *end;	/* the second point, or NULL */
	uint64_t flags;		/* PMU_NOTIFY_AS_* */
};

#define PMU_NOTIFY_FOR_DESCENDANTS	(1U << 0)	/* pid's descendants too */
#define PMU_NOTIFY_FOR_EXEC		(1U << 1)	/* from pid's next exec */
#define PMU_NOTIFY_FOR_TREE		(1U << 2)	/* pmu_notify_get_tree() */
#define PMU_NOTIFY_FOR_ABOVE		(1U << 3)	/* record only passes above a value */
#define PMU_NOTIFY_FOR_LOG2		(1U << 4)	/* a key is its number of bits */

/* What to group passes by. Those from the caller on need regions that are functions. */
enum pmu_notify_key {
	PMU_NOTIFY_KEY_NONE = 0,
	PMU_NOTIFY_KEY_COMM = 1,
	PMU_NOTIFY_KEY_PID = 2,
	PMU_NOTIFY_KEY_CPU = 3,
	PMU_NOTIFY_KEY_CGROUP = 4,	/* its inode number in the unified hierarchy */
	PMU_NOTIFY_KEY_CALLER = 5,	/* the return address */
	PMU_NOTIFY_KEY_RETVAL = 6,
	PMU_NOTIFY_KEY_ARG1 = 7,	/* and so on, up to */
	PMU_NOTIFY_KEY_ARG6 = 12
};

struct pmu_notify_regions {
	uint32_t size;
	uint32_t flags;			/* PMU_NOTIFY_FOR_* */
	const struct pmu_notify_span *spans;
	size_t nr_spans;
	int32_t pid;			/* only this process's passes; 0: everyone's */
	uint32_t max_sleepers;		/* open passes of tasks off their CPU; 0: 4096 */
	uint32_t key;			/* enum pmu_notify_key, for pmu_notify_get_groups() */
	uint32_t max_groups;		/* keys, in all the regions; 0: 256 */
	uint32_t worst;			/* passes for pmu_notify_get_worst() */
	uint32_t tree_depth;		/* deeper calls are their caller's own; 0: none is */
	int64_t above;			/* of the first event */
	const char *vmlinux;		/* or a module's file, for lines; NULL: the usual places */
	pmu_notify_visitor *visit;	/* if set, is given each region's name, in order */
	void *arg;
};

/* Gives a stopped monitor, whose scope is CPUs and which has no period, its regions. */
int pmu_notify_attach_regions(struct pmu_notify *monitor, const struct pmu_notify_regions *regions);

enum pmu_notify_cause {
	PMU_NOTIFY_CAUSE_NO_SLOT = 0,	/* too many sleepers, or nested too deep */
	PMU_NOTIFY_CAUSE_NO_END = 1,	/* cut off by an exit, a stop or a new begin */
	PMU_NOTIFY_CAUSE_NO_BEGIN = 2,	/* measuring started in mid-region */
	PMU_NOTIFY_CAUSE_OFF_PMU = 3,	/* the counter was not on the PMU */
	PMU_NOTIFY_CAUSE_PAUSED = 4,	/* the PMU was paused, as in its interrupt */
	PMU_NOTIFY_CAUSE_REENTERED = 5	/* it came while a point was being handled */
};

#define PMU_NOTIFY_SUMMARY_DETACHED	(1U << 0)	/* its module is not loaded */
#define PMU_NOTIFY_SUMMARY_UNCALIBRATED	(1U << 1)	/* the overhead is not known */
#define PMU_NOTIFY_SUMMARY_MOVED	(1U << 2)	/* at a stop it was another */
#define PMU_NOTIFY_SUMMARY_UNCHECKED	(1U << 3)	/* a stop could not measure it */
#define PMU_NOTIFY_SUMMARY_UNPROBED	(1U << 4)	/* a list's match that allows no probe */

/* One event in one region, since the last reset. */
struct pmu_notify_summary {
	uint64_t size;		/* set by the caller */
	uint64_t state;		/* PMU_NOTIFY_SUMMARY_* */
	uint64_t passes;	/* those that have a value */
	uint64_t marks;
	uint64_t missed;	/* those that have none */
	uint64_t missed_by[8];	/* the same, by enum pmu_notify_cause */
	int64_t overhead;	/* taken from every value; add it for the raw figure */
	int64_t sum;
	int64_t min;		/* these three are 0 if there was no pass */
	int64_t median;
	int64_t max;
	int64_t final_overhead;	/* as the last stop found it */
	uint64_t overhead_spread; /* a value that is no larger cannot be told from nothing */
	uint64_t no_slot_sleepers; /* these four make up PMU_NOTIFY_CAUSE_NO_SLOT */
	uint64_t no_slot_depth;
	uint64_t no_slot_no_end;
	uint64_t no_slot_context;
	uint64_t unseen_calls;	/* missed by a probe of many functions, in whichever */
	uint64_t folded_calls;	/* found the tree full */
};

int pmu_notify_get_summary(struct pmu_notify *monitor, size_t region, size_t event,
			   struct pmu_notify_summary *summary);

/* Returns 1, or 0 if there was no pass. The value is good to 1%. */
int pmu_notify_get_percentile(struct pmu_notify *monitor, size_t region, size_t event,
			      double percent, int64_t *value);

struct pmu_notify_bin {
	int64_t min;
	int64_t max;
	uint64_t passes;
};

/* Fills in at most n bins, in ascending order, and returns how many are not empty. */
int pmu_notify_get_histogram(struct pmu_notify *monitor, size_t region, size_t event,
			     struct pmu_notify_bin *bins, size_t n);

/* One event in the passes that have one key. */
struct pmu_notify_keyed {
	uint64_t size;
	uint64_t is_other;	/* it has the passes whose keys found no room */
	uint64_t number;	/* the key, or */
	char comm[24];		/* the key of PMU_NOTIFY_KEY_COMM */
	uint64_t passes;
	int64_t sum;
	int64_t min;
	int64_t median;
	int64_t p90;
	int64_t p99;
	int64_t max;
};

#define PMU_NOTIFY_PASS_IS_CALL		(1U << 0)	/* it has args and retval */
#define PMU_NOTIFY_PASS_IS_TRUNCATED	(1U << 1)	/* the stack is cut short */

struct pmu_notify_dear_pass {
	uint64_t size;
	int64_t values[16];	/* by event */
	uint32_t missed;	/* bit n is set if event n has no value */
	uint32_t flags;		/* PMU_NOTIFY_PASS_* */
	uint64_t time;		/* of its end, in nanoseconds of CLOCK_MONOTONIC */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	char comm[20];
	uint64_t args[6];
	uint64_t retval;
	const uint64_t *stack;	/* from where it ended, or returned to, outwards */
	size_t nr_frames;
};

/* One event in one path of calls, summed over the passes. */
struct pmu_notify_call_path {
	uint64_t size;
	uint64_t ip;		/* in its last function; 0 for the root, and for its interrupts */
	int64_t parent;		/* an earlier path, counted from 0; -1 for the root */
	uint64_t calls;
	int64_t self;
	int64_t total;
};

typedef void pmu_notify_group_visitor(const struct pmu_notify_keyed *group, void *arg);
typedef void pmu_notify_pass_visitor(const struct pmu_notify_dear_pass *pass, void *arg);
typedef void pmu_notify_path_visitor(const struct pmu_notify_call_path *path, void *arg);

/* These three give each item to visit, unless that is NULL, and return their number. */
int pmu_notify_get_groups(struct pmu_notify *monitor, size_t region, size_t event,
			  pmu_notify_group_visitor *visit, void *arg);
int pmu_notify_get_worst(struct pmu_notify *monitor, size_t region,
			 pmu_notify_pass_visitor *visit, void *arg);
int pmu_notify_get_tree(struct pmu_notify *monitor, size_t event,
			pmu_notify_path_visitor *visit, void *arg);

/* The region of a pass or a mark; for any other sample, -1. */
int pmu_notify_sample_region(const struct pmu_notify_sample *sample);

/* A pass's value, or the running total at a mark. Returns 1, or 0 if the event has none. */
int pmu_notify_sample_region_value(const struct pmu_notify_sample *sample, size_t event,
				   int64_t *value);

/* Gives each marker's "module:name" to visit, unless that is NULL, and returns their number. */
int pmu_notify_list_markers(pmu_notify_visitor *visit, void *arg);

/* Lets kernel modules find a monitor, whose scope is CPUs, by this name. */
int pmu_notify_set_name(struct pmu_notify *monitor, const char *name);

/*
 * Sections: the events in each pass through a stretch of the program's own code.
 * A meter and its sections belong to the thread that opens it.
 */

struct pmu_notify_meter;
struct pmu_notify_section;

/* Opens and starts events, named with commas between them. Closing ends its sections too. */
struct pmu_notify_meter *pmu_notify_meter_open(const char *events);
void pmu_notify_meter_close(struct pmu_notify_meter *meter);

/* Writes its sections as "pmu-notify between -o" writes regions, for "pmu-notify compare". */
int pmu_notify_meter_save(struct pmu_notify_meter *meter, const char *path);

/* Neither fails: a pass that cannot be measured is counted as missed. */
void pmu_notify_section_begin(struct pmu_notify_section *section);
void pmu_notify_section_end(struct pmu_notify_section *section);

/* Calibrates with empty_pass, if that is set. It is to begin the section and end it. */
struct pmu_notify_section *pmu_notify_add_section(struct pmu_notify_meter *meter, const char *name,
						  void (*empty_pass)(struct pmu_notify_section *));

/* This is compiled with your code, so that calibration makes the very calls that you do. */
static __inline__ void pmu_notify_empty_pass(struct pmu_notify_section *section)
{
	pmu_notify_section_begin(section);
	pmu_notify_section_end(section);
	__asm__ __volatile__("");
}

/* Adds a section, with a name that no other has. */
#define pmu_notify_section_new(meter, name) pmu_notify_add_section(meter, name, pmu_notify_empty_pass)

/* Adds a section whose passes are calls of work: it warms up, and then makes 10 to 1,000. */
struct pmu_notify_section *pmu_notify_bench(struct pmu_notify_meter *meter, const char *name,
					    void (*work)(void *arg), void *arg);

int pmu_notify_section_summary(struct pmu_notify_section *section, size_t event,
			       struct pmu_notify_summary *summary);

#ifdef __cplusplus
}
#endif

#endif /* PMU_NOTIFY_H */
