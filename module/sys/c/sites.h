/* SPDX-License-Identifier: GPL-2.0 */
/* What the shim needs of sites.c. */
#ifndef PMU_NOTIFY_SITES_H
#define PMU_NOTIFY_SITES_H

#include <linux/pmu_notify.h>

/* A kind of place, by what a point there costs. */
enum pmn_site {
	PMN_SITE_NONE,
	PMN_SITE_MARKER,	/* A begin and an end. */
	PMN_SITE_MARK,		/* The same, with a mark between them. */
	PMN_SITE_TRACED,	/* The entry of a function that ftrace sees. */
	PMN_SITE_STEPPED,	/* An instruction that kprobes run out of line. */
	PMN_SITE_EMULATED,	/* An instruction that they emulate. */
	PMN_SITE_TRACEPOINT,
};

DECLARE_PMU_NOTIFY_REGION(calibration);

#endif
