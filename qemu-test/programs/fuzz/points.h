/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The places where the compiler has put a call of KCOV into the loaded pmu_notify.ko. */
#ifndef POINTS_H
#define POINTS_H

#include <stddef.h>
#include <stdint.h>

struct point {
	/* What KCOV reports: the address that the call returns to. */
	uint64_t address;
	const char *function;
};

/* In ascending order. The code that loads and unloads the module is among them. */
struct points {
	size_t length;
	struct point *at;
};

struct points find_points(void);

#endif
