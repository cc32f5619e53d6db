/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef SWEEP_H
#define SWEEP_H

#include "monitor.h"

#define BATCH PMU_NOTIFY_MAX_REGIONS

struct symbol {
	char *name;
	uint64_t address;
	/* Its first instruction after any ftrace site. */
	uint64_t body;
	bool is_traced;
};

struct symbols {
	struct symbol *all;
	size_t count;
};

/* symbols.c: one share of those that ftrace knows, or does not. Each has its own address. */
struct symbols text_symbols(bool traced, size_t share, size_t shares);
bool is_rust(const struct symbol *symbol);

/* load.c: the counter to measure with, from the PMU if there is one. */
struct pmu_notify_event sweep_event(void);

/* Files, pipes, sockets, faults, signals, sleep, a fork and an exec, under a profiler. */
void mixed_load(void);

/* An fprobe and a kretprobe that every load passes. Afterwards each must have seen them all. */
void start_rivals(void);
void check_rivals(void);

#endif
