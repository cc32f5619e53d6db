// SPDX-License-Identifier: GPL-2.0
/*
 * Each architecture has:
 *
 * order_reads()     Neither earlier nor later instructions pass it. A CPU may otherwise read a
 *                   counter out of order, so that a short pass leaks in or out.
 * pmu_paused()      A PMU is paused in its own interrupt, and while perf reprograms it. Its events
 *                   look active all the while.
 * has_register()    Whether read_register() knows this event.
 * is_long()         Whether it must call the driver for that, which a quick read leaves out.
 * overdue()         So many events in a register that is not long show that no interrupt folds it.
 * may_be_stale()    Whether the driver may have folded the register, and not yet written it.
 * read_register()   The events since the driver last folded the register into the count. The driver
 *                   would do that again. From a probe in the driver itself, that could make it
 *                   loop for ever, or fold a register that it has not yet written.
 */
#include <linux/perf_event.h>
#include <asm/irq_regs.h>

/* Whether perf has stopped the whole PMU of an active event of this CPU, to reprogram it. */
static inline bool pmu_disabled(struct perf_event *event)
{
#ifdef HAVE_CPC_DISABLE_COUNT
	return (*this_cpu_ptr(event->pmu->cpu_pmu_context))->pmu_disable_count;
#else
	return *this_cpu_ptr(event->pmu->pmu_disable_count);
#endif
}

#if defined(CONFIG_ARM64)
#include <linux/perf/arm_pmu.h>
#include <linux/perf/arm_pmuv3.h>

/* Apple's CPUs have another PMU, and no PMCR. */
static DEFINE_STATIC_KEY_FALSE(lacks_pmcr);

__rust_safe void pmn_pmu_identify(void)
{
	if (!pmuv3_implemented(read_pmuver()))
		static_branch_enable(&lacks_pmcr);
}

#define order_reads() isb()

static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
	if (!static_branch_unlikely(&lacks_pmcr))
		return !(read_pmcr() & ARMV8_PMU_PMCR_E);
	return level >= 2 || pmu_disabled(event);
}

/* On arm64 only a struct arm_pmu has this capability. */
static __always_inline bool has_register(struct perf_event *event)
{
	return IS_ENABLED(CONFIG_ARM_PMU) &&
	       event->pmu->capabilities & PERF_PMU_CAP_EXTENDED_HW_TYPE && event->hw.idx >= 0;
}

/* The driver sets it to interrupt after half of its 32 bits. */
static __always_inline u64 overdue(struct perf_event *event)
{
	return 3ULL << 30;
}

static __always_inline bool may_be_stale(struct perf_event *event, unsigned long level)
{
	return false;
}

/* A long count may take two registers. Apple's all have 47 bits or 63. */
static __always_inline bool is_long(struct perf_event *event)
{
#ifdef CONFIG_ARM_PMU
	return event->hw.flags & (ARMPMU_EVT_64BIT | ARMPMU_EVT_63BIT | ARMPMU_EVT_47BIT);
#else
	return false;
#endif
}

static __always_inline u64 read_register(struct perf_event *event, unsigned int index, bool is_long)
{
#ifdef CONFIG_ARM_PMU
	u64 last = local64_read(&event->hw.prev_count);

	if (is_long)
		return (to_arm_pmu(event->pmu)->read_counter(event) - last) &
		       (event->hw.flags & ARMPMU_EVT_47BIT ? GENMASK_ULL(46, 0) : S64_MAX);
	if (likely(index < ARMV8_PMU_CYCLE_IDX))
		return (u32)(read_pmevcntrn(index) - last);
	return (u32)((index == ARMV8_PMU_CYCLE_IDX ? read_pmccntr() : read_pmicntr()) - last);
#else
	return 0;
#endif
}

#elif defined(CONFIG_X86)
#include <asm/msr.h>
#if __has_include("asm/cpuid/api.h")
#include <asm/cpuid/api.h>
#endif

/* 0 for a PMU that is neither Intel's architectural one nor AMD's, or that Xen keeps from us. */
static u64 counter_mask __read_mostly;
/* The register that turns all counters on and off, or 0 if each has only its own. */
static u32 global_control __read_mostly;

__rust_safe void pmn_pmu_identify(void)
{
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return;
	if (boot_cpu_has(X86_FEATURE_ARCH_PERFMON)) {
		union cpuid10_eax pmu = { .full = cpuid_eax(10) };

		counter_mask = BIT_ULL(pmu.split.bit_width % 64) - 1;
		if (pmu.split.version_id >= 2)
			global_control = MSR_CORE_PERF_GLOBAL_CTRL;
	} else if (boot_cpu_data.x86_vendor == X86_VENDOR_AMD ||
		   boot_cpu_data.x86_vendor == X86_VENDOR_HYGON) {
		counter_mask = BIT_ULL(48) - 1;
		if (boot_cpu_has(X86_FEATURE_PERFMON_V2))
			global_control = MSR_AMD64_PERF_CNTR_GLOBAL_CTL;
	}
}

/* The kernel makes it wait for earlier instructions on AMD too. */
#define order_reads() ({ asm volatile("lfence" : : : "memory"); })

/* The core's driver alone has this type or this capability, and gives an event a register. */
static __always_inline bool is_core_event(struct perf_event *event)
{
	return (event->pmu->type == PERF_TYPE_RAW ||
		event->pmu->capabilities & PERF_PMU_CAP_EXTENDED_HW_TYPE) &&
	       event->hw.event_base && counter_mask;
}

/* Perf's own books do not tell: the driver pauses by itself, and resumes after perf has. */
static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
	if (unlikely(!is_core_event(event)))
		return level == 3 || pmu_disabled(event);
	if (likely(global_control))
		return !__rdmsr(global_control);
	return !(__rdmsr(event->hw.config_base) & ARCH_PERFMON_EVENTSEL_ENABLE);
}

/* PEBS reloads its counter, and the later indices are of slots and their metrics. */
static __always_inline bool has_register(struct perf_event *event)
{
	return is_core_event(event) && !event->attr.precise_ip &&
	       (unsigned int)event->hw.idx < INTEL_PMC_IDX_FIXED_SLOTS;
}

static __always_inline u64 overdue(struct perf_event *event)
{
	return U64_MAX;
}

static __always_inline bool is_long(struct perf_event *event)
{
	return false;
}

static __always_inline bool may_be_stale(struct perf_event *event, unsigned long level)
{
	return false;
}

static __always_inline u64 read_register(struct perf_event *event, unsigned int index, bool is_long)
{
	u32 low, high;

	asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(event->hw.event_base_rdpmc));
	return (((u64)high << 32 | low) - local64_read(&event->hw.prev_count)) & counter_mask;
}

#else
#include <linux/perf/riscv_pmu.h>

#define has_register(event) \
	(IS_ENABLED(CONFIG_RISCV_PMU) && (event)->pmu->type == PERF_TYPE_RAW && (event)->hw.idx >= 0)

static __always_inline bool is_long(struct perf_event *event)
{
	return false;
}

/* The number of a register's top bit. The event may be on its way off another CPU. */
static inline int top_bit(struct perf_event *event)
{
#ifdef CONFIG_RISCV_PMU
	int index = READ_ONCE(event->hw.idx);

	if (has_register(event) && index >= 0)
		return to_riscv_pmu(event->pmu)->ctr_get_width(index);
#endif
	return 63;
}

/* Without Sscofpmf there is no interrupt. */
static __always_inline u64 overdue(struct perf_event *event)
{
	return 3ULL << (top_bit(event) - 1);
}

static __always_inline u64 read_register(struct perf_event *event, unsigned int index, bool is_long)
{
#ifdef CONFIG_RISCV_PMU
	struct riscv_pmu *pmu = to_riscv_pmu(event->pmu);

	return (pmu->ctr_read(event) - local64_read(&event->hw.prev_count)) &
	       GENMASK_ULL(pmu->ctr_get_width(index), 0);
#else
	return 0;
#endif
}

/* A fence takes the read of a CSR for input from a device. */
#define order_reads() RISCV_FENCE(iorw, iorw)

static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
	struct pt_regs *regs = get_irq_regs();

	/* Vendors number it from 16 on; only lower numbers are known to be something else. */
	return (level >= 2 && regs && (regs->cause & ~CAUSE_IRQ_FLAG) >= IRQ_PMU_OVF) ||
	       pmu_disabled(event);
}

/* The interrupt writes the registers that have overflowed only after the last callback. */
static inline bool may_be_stale(struct perf_event *event, unsigned long level)
{
#ifdef CONFIG_RISCV_PMU
	/* It counts up from below zero. */
	return is_sampling_event(event) && pmu_paused(event, level) &&
	       !(to_riscv_pmu(event->pmu)->ctr_read(event) & BIT_ULL(top_bit(event)));
#else
	return false;
#endif
}

#endif

bool pmn_pmu_paused(struct perf_event *event, unsigned long level)
{
	return !is_software_event(event) && pmu_paused(event, level);
}

#define READ_IN_ORDER		BIT(0)
#define READ_UNLESS_PAUSED	BIT(1)
#define READ_EVEN_IF_LONG	BIT(2)

/*
 * The count, or -1 if it takes perf to read it, or if @how rules the event out. Some PMUs have no
 * interrupt, so perf must also fold a register that holds over @most, or it would wrap unseen.
 */
static __always_inline s64 count_by_register(struct perf_event *event, long level, int how,
					     u64 most)
{
	unsigned int index;
	u64 since, count;

	if (unlikely(READ_ONCE(event->oncpu) != raw_smp_processor_id() ||
		     event->hw.state & PERF_HES_STOPPED || !has_register(event) ||
		     (!(how & READ_EVEN_IF_LONG) && is_long(event))))
		return -1;
	index = event->hw.idx;
	if (how & READ_UNLESS_PAUSED && unlikely(pmu_paused(event, level)))
		return -1;
	count = local64_read(&event->count);
	if (how & READ_IN_ORDER)
		order_reads();
	barrier();
	since = read_register(event, index, how & READ_EVEN_IF_LONG && is_long(event));
	barrier();
	if (how & READ_IN_ORDER)
		order_reads();
	/* Unless an NMI has done the folding meanwhile. */
	return likely(since <= most && local64_read(&event->count) == count) ? count + since : -1;
}

/* Interrupts are off. */
__flatten s64 pmn_count_by_register(struct perf_event *event, unsigned long level)
{
	return count_by_register(event, level, READ_IN_ORDER | READ_UNLESS_PAUSED, overdue(event));
}

static inline bool is_counting(struct perf_event *event)
{
	return !(event->hw.state & PERF_HES_STOPPED) &&
	       (is_software_event(event) || event->hw.idx >= 0);
}

/*
 * Perf calls a clock active before it has noted the starting time, and a read in
 * between would add the whole time since the last stop, or since boot, for good.
 * It starts, stops and reads events only under the context's lock.
 */
static inline bool clock_is_changing(struct perf_event *event)
{
	return event->orig_type == PERF_TYPE_SOFTWARE &&
	       event->attr.config <= PERF_COUNT_SW_TASK_CLOCK &&
	       raw_spin_is_locked(&event->ctx->lock);
}

/*
 * Has the driver bring the count up to date, if the event counts on this CPU. Returns false if that
 * could meet the driver itself. Interrupts are off.
 */
noinline bool pmn_event_fold(struct perf_event *event)
{
	/* No callback folds the others, unless they are overdue. */
	bool exclusive = !is_software_event(event) && !has_register(event);

	if (READ_ONCE(event->oncpu) != raw_smp_processor_id() || !is_counting(event))
		return true;
	if (clock_is_changing(event) || (exclusive && !raw_spin_trylock(&event->ctx->lock)))
		return false;
	event->pmu->read(event);
	if (exclusive)
		raw_spin_unlock(&event->ctx->lock);
	return true;
}

/* While perf reprograms a PMU its events are changing, and their counts are not to be trusted. */
enum pmn_peek { PMN_PEEK_LIVE, PMN_PEEK_PAUSED, PMN_PEEK_CHANGING, PMN_PEEK_ABSENT };

/* The count alone, in any context with interrupts off: a callback can come in the middle of perf. */
enum pmn_peek pmn_event_peek(struct perf_event *event, unsigned long level, u64 *count)
{
	int state = READ_ONCE(event->state);
	bool may_fold;

	*count = local64_read(&event->count);
	if (state != PERF_EVENT_STATE_ACTIVE)
		return state == PERF_EVENT_STATE_INACTIVE ? PMN_PEEK_PAUSED : PMN_PEEK_ABSENT;
	if (READ_ONCE(event->oncpu) != raw_smp_processor_id())
		return PMN_PEEK_ABSENT;
	if (is_counting(event)) {
		if (has_register(event) && may_be_stale(event, level))
			return PMN_PEEK_ABSENT;
		/* A paused PMU's register may be half set, and is then not to be folded. */
		may_fold = !IS_ENABLED(CONFIG_X86) && has_register(event) && !is_long(event) &&
			   !pmu_paused(event, level);
		*count = count_by_register(event, level, READ_IN_ORDER | READ_EVEN_IF_LONG,
					   may_fold ? overdue(event) : U64_MAX);
	}
	if (*count == U64_MAX) {
		order_reads();
		if (!pmn_event_fold(event))
			return PMN_PEEK_ABSENT;
		order_reads();
		*count = local64_read(&event->count);
	}
	if (!is_software_event(event) && pmu_disabled(event))
		return PMN_PEEK_CHANGING;
	return is_counting(event) ? PMN_PEEK_LIVE : PMN_PEEK_PAUSED;
}
