/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Seeded choices. Each thread has a sequence of its own. */
#ifndef RANDOM_H
#define RANDOM_H

#include <stdbool.h>
#include <stdint.h>

void random_seed(uint64_t seed);
uint64_t random_word(void);

/* From 0 to limit - 1. */
uint64_t below(uint64_t limit);
bool one_in(uint64_t times);

/* One item of an array, or one of the integers given. */
#define ANY_OF(array) ((array)[below(sizeof(array) / sizeof((array)[0]))])
#define PICK(...) ANY_OF(((const uint64_t[]){ __VA_ARGS__ }))

#endif
