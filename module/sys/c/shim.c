// SPDX-License-Identifier: GPL-2.0
/*
 * What the kernel's Rust bindings lack. Each file here has a Rust twin of the
 * same name, which declares and wraps its pmn_* functions, and defines the
 * pmn_on_* functions that it calls. The kernel only ever gets C callbacks,
 * which keeps kCFI content.
 */
#include <linux/module.h>
#include <uapi/linux/pmu_notify.h>

#include "compat.h"

#include "area.c"
#include "context.c"
#include "device.c"
#include "hooks.c"
#include "instance.c"
#include "irq_work.c"
#include "lock.c"
#include "overflow.c"
#include "shared.c"
#include "signal.c"
#include "task.c"
#include "uaccess.c"
#include "wait.c"
#include "words.c"
#include "work.c"

/* It needs overflow_handler(). */
#include "event.c"

/* Regions and direct calls. Each needs some of what comes before it. */
#include "row.c"
#include "point.c"
#include "client.c"
#include "marker.c"
#include "probe.c"
#include "sched.c"
#include "text.c"
#include "trace.c"
