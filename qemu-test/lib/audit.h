/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What must hold of any answer of the module, whatever was asked and whatever raced with it. */
#ifndef AUDIT_H
#define AUDIT_H

#include "monitor.h"

/* The errno that the UAPI header gives a reason: 0 if it may be any, -1 if there is no such reason. */
int errno_of_reason(uint32_t reason);

/* Makes a call. Returns the reason for its refusal, which must agree with errno, or 0. */
#define ATTEMPT(fd, request, argument) attempt(fd, PMU_NOTIFY_IOC_##request, argument)
uint32_t attempt(int fd, unsigned long request, void *argument);

/* No figure has wrapped below zero, and no counter ran for longer than it was enabled. */
void audit_counts(const struct pmu_notify_counts *counts, uint32_t counters);

/* Reads a region of a stopped monitor, whose histogram must agree with its totals. */
struct pmu_notify_result audit_region(int fd, uint32_t region, uint32_t counter);

/*
 * Reads the lists that the attach has asked for. If the monitor is stopped, give the region's
 * result, with which they must agree; otherwise NULL.
 */
void audit_details(int fd, const struct pmu_notify_attach *attach, uint32_t region,
		   const struct pmu_notify_result *whole);

/* The passes that have a value, and those that were missed. */
uint64_t all_passes(const struct pmu_notify_result *result);

#endif
