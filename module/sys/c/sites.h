/* SPDX-License-Identifier: GPL-2.0 */
/* What the shim needs of sites.c. */
#ifndef PMU_NOTIFY_SITES_H
#define PMU_NOTIFY_SITES_H

#include <linux/pmu_notify.h>

/* enum Site in sites.rs. */
enum pmn_site {
	PMN_SITE_NONE,
	PMN_SITE_MARKER,
	PMN_SITE_MARK,
	PMN_SITE_TRACED,
	PMN_SITE_STEPPED,
	PMN_SITE_EMULATED,
	PMN_SITE_TRACEPOINT,
};

DECLARE_PMU_NOTIFY_REGION(calibration);

#endif
