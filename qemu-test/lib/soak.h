/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the long-running programs share. */
#ifndef SOAK_H
#define SOAK_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A number on the command line. */
uint64_t parse_number(const char *text);

/* Zeroed memory that forked children share. */
void *shared_memory(size_t size);

double seconds_now(void);

/* Sleeps for about so long, unless a signal comes. It does not pass through nanosleep(). */
void doze(uint64_t microseconds);

/* For how many seconds a piece of work may make no progress. */
double patience(void);

/* Prints what every task that is not the kernel's own is doing. */
void show_tasks(void);

/*
 * Lowers the kernel's limit on the rate of samples, until the calling process exits. An emulated
 * CPU cannot take the default number of interrupts in a tick, and so would never be throttled.
 */
void throttle_early(void);

/*
 * Kernel objects that a monitor holds, and whose leak kmemleak cannot see because the kernel's
 * lists still point to them. The check waits for grace periods.
 */
long perf_events_alive(void);
void check_perf_events_freed(long before);

#endif
