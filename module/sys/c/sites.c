// SPDX-License-Identifier: GPL-2.0
/*
 * Empty regions of every kind, for calibration. This is apart from the shim
 * because ftrace must see it.
 */
#include <linux/pmu_notify.h>

#define CREATE_TRACE_POINTS
#include "sites_trace.h"

/* One instruction that kprobes step over, and one that they emulate. */
#if defined(CONFIG_ARM64)
#define STEPPED		"mov x9, x9"
#define EMULATED	"b 3f; 3:"
#elif defined(CONFIG_RISCV)
#define STEPPED		"mv t1, t1"
#define EMULATED	"j 3f; 3:"
#else
#define STEPPED		"mov %rax, %rax"
#define EMULATED	"jmp 3f; 3:"
#endif

extern struct mutex pmn_sites_mutex;
DEFINE_MUTEX(pmn_sites_mutex);

extern struct pmu_notify_marker __pmu_notify_marker_calibration;
__PMU_NOTIFY_DEFINE(calibration, "");

notrace noinline void pmn_site_marker(void)
{
	pmu_notify_begin(calibration);
	pmu_notify_end(calibration);
	/* In other code an end is seldom a tail call. */
	barrier();
}

notrace noinline void pmn_site_mark(void)
{
	pmu_notify_begin(calibration);
	pmu_notify_mark(calibration);
	pmu_notify_end(calibration);
	barrier();
}

noinline void pmn_site_traced_first(void)
{
	barrier();
}

noinline void pmn_site_traced_last(void)
{
	barrier();
}

typedef void (*pmn_site)(void);

noinline void pmn_site_around(pmn_site first)
{
	first();
	barrier();
}

notrace noinline void pmn_site_tracepoint_first(void)
{
	trace_pmu_notify_first(0);
}

notrace noinline void pmn_site_tracepoint_last(void)
{
	trace_pmu_notify_last(0);
}

__rust_safe u64 pmn_site_tracepoint_id(bool last)
{
#ifdef CONFIG_EVENT_TRACING
	return (last ? &event_pmu_notify_last : &event_pmu_notify_first)->event.type;
#else
	return 0;
#endif
}

notrace noinline void pmn_site_stepped_entry(void)
{
	asm volatile(STEPPED);
}

notrace noinline void pmn_site_emulated_entry(void)
{
	asm volatile(EMULATED);
}

/* A function of two instructions, and their offsets in it. */
#define INSTRUCTIONS(name, first, last)							\
	notrace noinline void name(void)						\
	{										\
		asm volatile("1: " first "; 2: " last "; .pushsection .rodata; .balign 4;" \
			     ".globl " #name "_offsets; " #name "_offsets:"		\
			     ".long 1b - " #name ", 2b - " #name "; .popsection");	\
	}

extern const u32 pmn_site_ss_offsets[2], pmn_site_se_offsets[2];
extern const u32 pmn_site_es_offsets[2], pmn_site_ee_offsets[2];
void pmn_site_ss(void);
void pmn_site_se(void);
void pmn_site_es(void);
void pmn_site_ee(void);

INSTRUCTIONS(pmn_site_ss, STEPPED, STEPPED)
INSTRUCTIONS(pmn_site_se, STEPPED, EMULATED)
INSTRUCTIONS(pmn_site_es, EMULATED, STEPPED)
INSTRUCTIONS(pmn_site_ee, EMULATED, EMULATED)
