/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A raw sigaction() handler that notes what a monitor's signals say. */
#ifndef CATCHER_H
#define CATCHER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "monitor.h"

#define CATCHER_IDS 4

struct caught {
	uint64_t calls, overruns;
	uint64_t calls_by_id[CATCHER_IDS];
	/* Calls whose IP was a kernel address. */
	uint64_t kernel_ips;
	/* The last call's siginfo, and where it interrupted the thread. */
	siginfo_t info;
	uint64_t context_ip;
};

/*
 * Installs the handler, which ends by calling then() if there is one, and forgets
 * earlier calls. A signal that no monitor sent fails the test.
 */
void catch_signal(int number, void (*then)(void));

void block_signal(int number, bool blocked);

/* On this thread. */
struct caught caught(void);

/* On all threads. Only the calls and the overruns are kept. */
struct caught caught_by_all(void);

/* Checks a stopped monitor's identity, and that the handler heard what it claims. */
struct pmu_notify_stats check_all_caught(const struct monitor *m);

#endif
