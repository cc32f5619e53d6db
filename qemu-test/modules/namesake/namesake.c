// SPDX-License-Identifier: GPL-2.0
/* A region that has the name of a kernel function, and is never entered. */
#include <linux/module.h>
#include <linux/pmu_notify.h>

DEFINE_PMU_NOTIFY_REGION(read_zero);

MODULE_DESCRIPTION("A region that hides a function, for pmu_notify's tests");
MODULE_LICENSE("GPL");
