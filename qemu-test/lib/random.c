// SPDX-License-Identifier: MIT OR Apache-2.0
#include <stdlib.h>
#include <string.h>

#include "random.h"

static _Thread_local unsigned short state[3];

void random_seed(uint64_t seed)
{
	/* Else neighbouring seeds would start alike. */
	seed = (seed ^ seed >> 32) * 0x9e3779b97f4a7c15 >> 16;
	memcpy(state, &seed, sizeof(state));
}

uint64_t random_word(void)
{
	uint64_t high = (uint32_t)jrand48(state);

	return high << 32 | (uint32_t)jrand48(state);
}

/* The generator's high bits are its best. */
uint64_t below(uint64_t limit)
{
	return (unsigned __int128)random_word() * limit >> 64;
}

bool one_in(uint64_t times)
{
	return !below(times);
}
