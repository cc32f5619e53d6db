/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Making one of the calling thread's allocations or user copies fail. */
#ifndef INJECTION_H
#define INJECTION_H

#include <stdbool.h>

/* As root. Returns false if the kernel cannot do this. */
bool injection_prepare(void);

/*
 * Linux 7.3 warns, and can have no fprobe afterwards, if an allocation fails while
 * it sets up for the first. This keeps an fprobe in place, so that none is the first.
 */
void injection_spare_fprobes(void);

/* The nth from now will fail, counting from 1. Signals wait until the end. */
void injection_begin(unsigned int nth);

/* Returns whether it came to that. It keeps errno. */
bool injection_end(void);

#endif
