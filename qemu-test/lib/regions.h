/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Regions, over the UAPI header alone, and the modules that tests measure.
 *
 *	struct monitor m = regions_start(exact_instructions(), ATTACH(REGIONS(marker("exact"))));
 *
 *	subject(SUBJECT_MARKER, 100);
 *	CHECK_EQ(region_result(&m, 0, 0).median, 100);
 */
#ifndef REGIONS_H
#define REGIONS_H

#include "../modules/subject/subject.h"
#include "monitor.h"

/* What the kernel puts before the name of a system call. */
#if defined(__aarch64__)
#define SYSCALL_PREFIX "__arm64_sys_"
#elif defined(__riscv)
#define SYSCALL_PREFIX "__riscv_sys_"
#else
#define SYSCALL_PREFIX "__x64_sys_"
#endif

/* A tracepoint's name is like "sched/sched_switch". */
struct pmu_notify_point instruction(const char *symbol, uint64_t offset);
struct pmu_notify_point return_of(const char *symbol);
struct pmu_notify_point tracepoint(const char *name);

struct pmu_notify_region marker(const char *name);
struct pmu_notify_region function(const char *symbol);
struct pmu_notify_region between(struct pmu_notify_point begin, struct pmu_notify_point end);
struct pmu_notify_region with_flags(struct pmu_notify_region region, uint32_t flags);

#define ATTACH(...) ARGUMENT(attach, .region_size = sizeof(struct pmu_notify_region), __VA_ARGS__)
#define REGIONS(...)								\
	.regions = (uintptr_t)(struct pmu_notify_region[]){ __VA_ARGS__ },	\
	.nr_regions = LENGTH(((struct pmu_notify_region[]){ __VA_ARGS__ }))

/* So many optional functions: the one named, and then the last that ftrace knows. Never freed. */
struct pmu_notify_attach many_functions(uint32_t count, const char *first);

/* Instructions in every mode, which skips without icount; and page faults in every mode. */
struct pmu_notify_event exact_instructions(void);
struct pmu_notify_event all_faults(void);

/* Skips unless overflows of cycles keep coming. */
void need_cycle_overflows(void);

/* A running monitor of one event on every CPU, with those regions. */
struct monitor regions_start(struct pmu_notify_event event, struct pmu_notify_attach attach);

struct result {
	struct pmu_notify_result total;
	/* The sum of total.missed. */
	uint64_t missed;
	/* The ends of the bucket that holds it. */
	int64_t median, median_max;
};

/* It checks that the buckets agree with the totals. */
struct result region_result(const struct monitor *m, uint32_t region, uint32_t counter);

/* There were so many passes and no miss, and the median is as expected. */
#define CHECK_PASSES(outcome, count, expected, margin)		\
	do {							\
		struct result r_ = (outcome);			\
		CHECK_EQ(r_.total.passes, count);		\
		CHECK_EQ(r_.missed, 0);				\
		CHECK_NEAR(r_.median, expected, margin);	\
		CHECK_NEAR(r_.median_max, expected, margin);	\
	} while (0)

#define MISSED(result, cause) ((result).total.missed[PMU_NOTIFY_MISS_##cause])
#define NO_SLOT(result, cause) ((result).total.no_slot[PMU_NOTIFY_NO_SLOT_##cause])

/* Loads a module of $MODULES, until this process exits. The first returns 0 or an errno. */
int module_try_load(const char *name, const char *parameters);
void module_load(const char *name, const char *parameters);
void module_unload(const char *name);

/* Loads one that stays after this process. */
void module_load_for_good(const char *name);

/* Makes a call of subject.h, which must succeed. The first one loads the module. */
long subject(enum subject_call call, unsigned long number);
void subject_load(void);
void subject_unload(void);

/* Adds to a file of /sys/kernel/tracing, and keeps what others have put there. */
void tracing_append(const char *file, const char *text);

struct extent {
	uint64_t start, end;
};

/* From /proc/kallsyms. A module's symbols are in no order there, so their ends mean nothing. */
struct extent symbol_extent(const char *name);

static inline uint64_t symbol_address(const char *name)
{
	return symbol_extent(name).start;
}

#endif
