/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The PMUs of the module toy_pmu, whose header says what they play. */
#ifndef TOY_H
#define TOY_H

#include "../modules/toy_pmu/toy_pmu.h"
#include "monitor.h"

/* Loads the module until the test ends. Close its events before then. */
void toy_load(void);

/* An event in every mode, on "toy_even", "toy_odd" or "toy_precise". It loads the module. */
struct pmu_notify_event event_toy(const char *pmu, enum toy_config config, uint64_t period);

/* TOY_COUNT and TOY_RUN_GUEST, as jobs for a worker. */
void toy_count(size_t units);
void toy_run_guest(size_t microseconds);

#endif
