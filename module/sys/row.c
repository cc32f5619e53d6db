// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <asm/irq_regs.h>

/*
 * A PMU is paused in its own interrupt, and while perf reprograms it. Its events
 * look active all the while.
 */
#if defined(CONFIG_ARM64)
#include <linux/perf/arm_pmu.h>
#include <linux/perf/arm_pmuv3.h>

/* Apple's CPUs have another PMU, and no PMCR. */
static DEFINE_STATIC_KEY_FALSE(lacks_pmcr);

void pmn_row_init(void)
{
	if (!pmuv3_implemented(read_pmuver()))
		static_branch_enable(&lacks_pmcr);
}

static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
	if (!static_branch_unlikely(&lacks_pmcr))
		return !(read_pmcr() & ARMV8_PMU_PMCR_E);
	return level >= 2 || compat_pmu_disabled(event);
}
#else
void pmn_row_init(void)
{
}

static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
#ifdef CONFIG_RISCV
	struct pt_regs *regs = get_irq_regs();

	/* Vendors number it from 16 on; only lower numbers are known to be something else. */
	return level >= 2 && regs && (regs->cause & ~CAUSE_IRQ_FLAG) >= IRQ_PMU_OVF;
#else
	return level == 3 || compat_pmu_disabled(event);
#endif
}
#endif

/* struct Reading in row.rs. */
struct pmn_reading {
	u64 count;
	u32 missing;
};

static noinline struct pmn_reading read_through_perf(struct perf_event *event, unsigned long level)
{
	u64 count = 0;
	unsigned int found = pmn_event_peek(event, &count);

	if (unlikely(found == PMN_PEEK_ABSENT))
		return (struct pmn_reading){ 0, 1 };
	if (unlikely(found == PMN_PEEK_PAUSED ||
		     (!is_software_event(event) && pmu_paused(event, level))))
		return (struct pmn_reading){ count, 1 << PMU_NOTIFY_MAX_COUNTERS };
	return (struct pmn_reading){ count, 0 };
}

/* Interrupts are off. */
struct pmn_reading pmn_row_read(struct perf_event *event, unsigned long level)
{
#if defined(CONFIG_ARM64) && defined(CONFIG_ARM_PMUV3)
	/*
	 * The driver's read folds the register into the count, with three atomic operations. The
	 * sum alone needs none. On arm64 only a struct arm_pmu has this capability.
	 */
	if (likely(event->pmu->capabilities & PERF_PMU_CAP_EXTENDED_HW_TYPE &&
		   READ_ONCE(event->oncpu) == raw_smp_processor_id() &&
		   !(event->hw.state & PERF_HES_STOPPED) && event->hw.idx >= 0 &&
		   !static_branch_unlikely(&lacks_pmcr) && !pmu_paused(event, level))) {
		u64 count = local64_read(&event->count);
		u64 since = to_arm_pmu(event->pmu)->read_counter(event);

		since -= local64_read(&event->hw.prev_count);
		if (!(event->hw.flags & ARMPMU_EVT_64BIT))
			since = (u32)since;
		/* Unless an NMI has done the folding meanwhile. */
		if (likely(local64_read(&event->count) == count))
			return (struct pmn_reading){ count + since, 0 };
	}
#endif
	return read_through_perf(event, level);
}
