// SPDX-License-Identifier: GPL-2.0
#include <linux/pmu_notify.h>

DEFINE_PMU_NOTIFY_RUST_REGION(rust_0);
DEFINE_PMU_NOTIFY_RUST_REGION(rust_100);
DEFINE_PMU_NOTIFY_RUST_REGION(rust_10000);
