// SPDX-License-Identifier: GPL-2.0
/*
 * What the kernel's Rust bindings lack: macros, inline functions and the fields
 * of perf's structs. Rust calls the pmn_* functions and defines the pmn_on_*
 * ones. After a change to what crosses that border, run scripts/ffi.
 */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <uapi/linux/pmu_notify.h>

#include "features.h"

#include "context.c"
#include "counters.c"
#include "device.c"
#include "event.c"
#include "hooks.c"
#include "memory.c"
#include "registers.c"
#include "signal.c"
#include "task.c"

/* Regions and direct calls. Each needs some of what comes before it. */
#include "point.c"
#include "client.c"
#include "marker.c"
#include "probe.c"
#include "fprobes.c"
#include "uprobe.c"
#include "text.c"
#include "trace.c"
