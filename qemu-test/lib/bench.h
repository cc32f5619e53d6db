/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Measuring, and printing the rows of "make bench". */
#ifndef BENCH_H
#define BENCH_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether $FILTER asks for this row. */
bool bench_wanted(const char *name);

/*
 * What the CPU has spent so far, in every mode and task: instructions with
 * icount, else cycles; or what $METER names. Idle time counts too, so measured
 * work must not sleep.
 * The first call pins the caller, and so its later threads, to one CPU.
 */
uint64_t bench_now(void);

/*
 * How often to repeat an operation that does not enter the kernel anew. The meter of cache
 * lines counts each once between two entries, so for that it is 1.
 */
int bench_repeats(int usual);

/* The least that the work costs in BENCH_RUNS runs, which leaves out warming up. */
#define BENCH_RUNS 3
double bench_cost(void (*work)(void *arg), void *arg);

/*
 * Page faults that always cost the same. Others vary with the page allocator's state,
 * with where page tables end, and with the mappings that the kernel has to search.
 */
void bench_faults(size_t faults);

/* A figure that the row lacks is NAN. The note takes printf's arguments. */
__attribute__((format(printf, 5, 6)))
void bench_row(const char *name, double ours, double peer, const char *peer_name, const char *note, ...);

#endif
