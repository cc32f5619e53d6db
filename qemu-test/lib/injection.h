/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Making one of the calling thread's allocations or user copies fail. */
#ifndef INJECTION_H
#define INJECTION_H

#include <stdbool.h>

/* As root. Returns false if the kernel cannot do this. */
bool injection_prepare(void);

/* Until the next injection_prepare(), only what this kernel function calls can fail. */
void injection_only_under(const char *function);

/*
 * Linux 7.3 prints a call trace if an allocation fails while it sets up the system's first fprobe,
 * or a kretprobe's pool of calls. This keeps an fprobe in place, and failures away from such pools.
 */
void injection_spare_probes(void);

/* The nth from now will fail, counting from 1. Signals wait until the end. */
void injection_begin(unsigned int nth);

/* Returns whether it came to that. It keeps errno. */
bool injection_end(void);

#endif
