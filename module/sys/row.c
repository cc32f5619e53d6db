// SPDX-License-Identifier: GPL-2.0

#include <linux/perf_event.h>
#include <asm/irq_regs.h>

/*
 * A PMU is paused in its own interrupt, and while perf reprograms it. Its events
 * look active all the while.
 */
#if defined(CONFIG_ARM64)
#include <linux/perf/arm_pmuv3.h>

/* Apple's CPUs have another PMU, and no PMCR. */
static bool has_pmcr __read_mostly;

void pmn_row_init(void)
{
	has_pmcr = pmuv3_implemented(read_pmuver());
}

static __always_inline bool pmu_paused(struct perf_event *event, unsigned long level)
{
	if (likely(has_pmcr))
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

/* Returns a struct Missing of row.rs. Interrupts are off, and each event is this CPU's. */
u32 pmn_row_read(struct perf_event *const *cells, size_t width, u64 *to, const u64 *less,
		 unsigned long level)
{
	u32 missing = 0;
	size_t i = 0;

	do {
		struct perf_event *event = READ_ONCE(cells[i]);
		unsigned int found = PMN_PEEK_ABSENT;
		u64 count = 0;

		if (likely(event))
			found = pmn_event_peek(event, &count);
		if (unlikely(found == PMN_PEEK_ABSENT))
			missing |= BIT(i);
		else if (unlikely(found == PMN_PEEK_PAUSED ||
				  (!is_software_event(event) && pmu_paused(event, level))))
			missing |= BIT(i + PMU_NOTIFY_MAX_COUNTERS);
		WRITE_ONCE(to[i], count - READ_ONCE(less[i]));
	} while (++i < width);
	return missing;
}
