// SPDX-License-Identifier: GPL-2.0
/*
 * Empty regions of every kind, for calibration. This is apart from the shim
 * because ftrace must see it.
 */
#include <linux/mutex.h>

#include "sites.h"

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

__PMU_NOTIFY_DEFINE(calibration, "");

static notrace noinline void site_marker(void)
{
	pmu_notify_begin(calibration);
	pmu_notify_end(calibration);
	/* In other code an end is seldom a tail call. */
	barrier();
}

static notrace noinline void site_mark(void)
{
	pmu_notify_begin(calibration);
	pmu_notify_mark(calibration);
	pmu_notify_end(calibration);
	barrier();
}

static noinline void site_traced_first(void)
{
	barrier();
}

static noinline void site_traced_last(void)
{
	barrier();
}

static notrace noinline void site_tracepoint_first(void)
{
	trace_pmu_notify_first(0);
}

static notrace noinline void site_tracepoint_last(void)
{
	trace_pmu_notify_last(0);
}

/* A function of two instructions, and their offsets in it. */
#define INSTRUCTIONS(name, first, last)							\
	extern const u32 name##_offsets[2];						\
	notrace noinline void name(void)						\
	{										\
		asm volatile("1: " first "; 2: " last "; .pushsection .rodata; .balign 4;" \
			     ".globl " #name "_offsets; " #name "_offsets:"		\
			     ".long 1b - " #name ", 2b - " #name "; .popsection");	\
	}

INSTRUCTIONS(pmn_site_ss, STEPPED, STEPPED)
INSTRUCTIONS(pmn_site_se, STEPPED, EMULATED)
INSTRUCTIONS(pmn_site_es, EMULATED, STEPPED)
INSTRUCTIONS(pmn_site_ee, EMULATED, EMULATED)

struct site {
	void (*run)(void);
	const u32 *offsets;
};

/* The function that holds one of two sites. If both are instructions, it holds the two. */
static notrace struct site find_site(enum pmn_site first, enum pmn_site last, bool end)
{
	static const struct site instructions[2][2] = {
		{ { pmn_site_ss, pmn_site_ss_offsets }, { pmn_site_se, pmn_site_se_offsets } },
		{ { pmn_site_es, pmn_site_es_offsets }, { pmn_site_ee, pmn_site_ee_offsets } },
	};

	switch (end ? last : first) {
	case PMN_SITE_MARKER:
		return (struct site){ site_marker };
	case PMN_SITE_MARK:
		return (struct site){ site_mark };
	case PMN_SITE_TRACED:
		return (struct site){ end ? site_traced_last : site_traced_first };
	case PMN_SITE_TRACEPOINT:
		return (struct site){ end ? site_tracepoint_last : site_tracepoint_first };
	case PMN_SITE_STEPPED:
	case PMN_SITE_EMULATED:
		return instructions[first == PMN_SITE_EMULATED][last == PMN_SITE_EMULATED];
	default:
		return (struct site){};
	}
}

__rust_safe notrace void pmn_sites_visit(enum pmn_site first, enum pmn_site last)
{
	void (*begin)(void) = find_site(first, last, false).run;
	void (*end)(void) = find_site(first, last, true).run;

	if (!begin)
		return;
	begin();
	if (end && end != begin)
		end();
}

/* A tracepoint's id, the address of a function, or that of an instruction in it. */
__rust_safe u64 pmn_sites_place(enum pmn_site first, enum pmn_site last, bool end, bool entry)
{
	struct site site = find_site(first, last, end);

#ifdef CONFIG_EVENT_TRACING
	if ((end ? last : first) == PMN_SITE_TRACEPOINT)
		return (end ? &event_pmu_notify_last : &event_pmu_notify_first)->event.type;
#endif
	return (unsigned long)site.run + (site.offsets && !entry ? site.offsets[end] : 0);
}

static DEFINE_MUTEX(sites_lock);

void pmn_sites_lock(void)
{
	mutex_lock(&sites_lock);
}

void pmn_sites_unlock(void)
{
	mutex_unlock(&sites_lock);
}
