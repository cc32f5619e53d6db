/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The stock ways to count a kernel function's instructions from entry to return, on the
 * caller's CPU. A kind is an index into the list of names, which ends in NULL.
 */
#ifndef PEERS_H
#define PEERS_H

#include "stock.h"

extern const char *const perf_probe_kinds[], *const bpf_probe_kinds[];

/* Two probe events that each write a reading of the calling thread's counter. */
struct perf_probes {
	int counter, entry, exit;
	struct perf_event_mmap_page *ring;
};

struct perf_probe_sample {
	struct perf_event_header header;
	uint64_t members, instructions, entries, exits;
};

/* False if this kernel has no such events, and then there is nothing to close. */
bool perf_probes_open(struct perf_probes *probes, const char *function, size_t kind);
void perf_probes_close(struct perf_probes *probes);

/* Two programs of an object in $BENCH, with the CPU's counter in the map "counters". */
struct bpf_probes {
	struct bpf_object *object;
	struct bpf_link *links[2];
	int counter;
};

/* Attaches the kind's programs KIND_begin and KIND_END. False if they cannot run. Close it anyway. */
bool bpf_probes_open(struct bpf_probes *probes, const char *object, const char *function, size_t kind,
		     const char *end);
void bpf_probes_close(struct bpf_probes *probes);

#endif
