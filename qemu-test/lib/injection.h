/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Making one of the calling thread's allocations or user copies fail. */
#ifndef INJECTION_H
#define INJECTION_H

#include <stdbool.h>

/* As root. Returns false if the kernel cannot do this. */
bool injection_prepare(void);

/* The nth from now will fail, counting from 1. */
void injection_begin(unsigned int nth);

/* Returns whether it came to that. It keeps errno. */
bool injection_end(void);

#endif
