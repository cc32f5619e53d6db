/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Stock perf: the source of expected values, and the benchmark's peer. */
#ifndef STOCK_H
#define STOCK_H

#include "monitor.h"

/* The same event, enabled. A read gives its count and both times. */
struct perf_event_attr stock_attr(struct pmu_notify_event event);

/* Returns -1 and sets errno where stock_open() would fail the test. */
int stock_try_open(struct perf_event_attr attr, int pid, int cpu);
int stock_open(struct perf_event_attr attr, int pid, int cpu);
bool stock_has(struct pmu_notify_event event);

void stock_enable(int fd);
void stock_disable(int fd);
struct pmu_notify_value stock_read(int fd);

/* Maps a ring with so many bytes of data. */
struct perf_event_mmap_page *stock_map(int fd, size_t size);
void stock_close(int fd, struct perf_event_mmap_page *ring);

/* Empties a ring. Throttling counts among the others. */
struct tally stock_drain(struct perf_event_mmap_page *ring);

#endif
