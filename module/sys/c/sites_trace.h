/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM pmu_notify

#if !defined(PMU_NOTIFY_SITES_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define PMU_NOTIFY_SITES_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(pmu_notify_calibration,
		    TP_PROTO(int unused),
		    TP_ARGS(unused),
		    TP_STRUCT__entry(__field(int, unused)),
		    TP_fast_assign(__entry->unused = unused;),
		    TP_printk("%d", __entry->unused));

DEFINE_EVENT(pmu_notify_calibration, pmu_notify_first, TP_PROTO(int unused), TP_ARGS(unused));
DEFINE_EVENT(pmu_notify_calibration, pmu_notify_last, TP_PROTO(int unused), TP_ARGS(unused));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE sites_trace
#include <trace/define_trace.h>
