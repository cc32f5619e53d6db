// SPDX-License-Identifier: GPL-2.0

#include <linux/cpuhotplug.h>
#include <linux/irq_work.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>

void for_each_kernel_tracepoint(void (*visit)(struct tracepoint *tp, void *data), void *data);
int tracepoint_probe_register_prio(struct tracepoint *tp, void *probe, void *data, int prio);
int tracepoint_probe_unregister(struct tracepoint *tp, void *probe, void *data);
bool irq_work_queue(struct irq_work *work);
void irq_work_sync(struct irq_work *work);

void pmn_on_reclaim(struct work_struct *work);
void pmn_on_refresh(struct work_struct *work);

DECLARE_WORK(pmn_reclaim_work, pmn_on_reclaim);
/* Two, because any user's exec can hold up the second for as long as they like. */
DECLARE_WORK(pmn_cpus_work, pmn_on_refresh);
DECLARE_WORK(pmn_threads_work, pmn_on_refresh);

const bool pmn_exit_tells_group_dead = __is_defined(HAVE_EXIT_GROUP_DEAD);

__rust_safe void pmn_wait_for_probes(void)
{
	tracepoint_synchronize_unregister();
}

int pmn_hotplug_add(int (*online)(unsigned int cpu))
{
	return cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "pmu_notify:online", online, NULL);
}

void pmn_hotplug_remove(int state)
{
	cpuhp_remove_state_nocalls(state);
}

#define PMN_IRQ_WORK_WORDS 4
static_assert(sizeof(struct irq_work) <= PMN_IRQ_WORK_WORDS * sizeof(long));

void pmn_irq_work_init(struct irq_work *work, void (*run)(struct irq_work *work))
{
	init_irq_work(work, run);
}
