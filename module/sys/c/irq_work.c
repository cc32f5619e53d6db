// SPDX-License-Identifier: GPL-2.0

#include <linux/irq_work.h>

/* The room that irq_work.rs leaves for one. */
static_assert(sizeof(struct irq_work) <= 4 * sizeof(long));

void pmn_on_irq_work(struct irq_work *work);

static void run_irq_work(struct irq_work *work)
{
	pmn_on_irq_work(work);
}

void pmn_irq_work_init(struct irq_work *work)
{
	init_irq_work(work, run_irq_work);
}
