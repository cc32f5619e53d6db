// SPDX-License-Identifier: GPL-2.0
/* The regions of primes.rs. */
#include <linux/pmu_notify.h>

DEFINE_PMU_NOTIFY_RUST_REGION(trial);
