// SPDX-License-Identifier: GPL-2.0

#include <linux/export.h>
#include <linux/pmu_notify.h>

struct pmu_notify_monitor *pmn_on_find(const char *name, size_t length);
struct pmu_notify_monitor *pmn_on_create(const void *events, size_t nr_events, size_t event_size);
void pmn_on_put(struct pmu_notify_monitor *monitor);
int pmn_on_totals(struct pmu_notify_monitor *monitor, u64 *values, size_t nr_values,
		  struct pmn_here here);
int pmn_on_start(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval,
		 struct pmn_here here);
int pmn_on_stop(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval,
		struct pmn_here here);
int pmn_on_set_handler(struct pmu_notify_monitor *monitor, pmu_notify_handler_t *handler,
		       void *data, bool deferred);

struct pmu_notify_monitor *pmu_notify_find(const char *name)
{
	might_sleep();
	return pmn_on_find(name, strnlen(name, PMU_NOTIFY_NAME_SIZE));
}
EXPORT_SYMBOL_GPL(pmu_notify_find);

struct pmu_notify_monitor *__pmu_notify_create(const struct pmu_notify_event *events,
					       unsigned int nr_events, size_t event_size)
{
	might_sleep();
	return pmn_on_create(events, nr_events, event_size);
}
EXPORT_SYMBOL_GPL(__pmu_notify_create);

void pmu_notify_put(struct pmu_notify_monitor *monitor)
{
	might_sleep();
	if (!IS_ERR_OR_NULL(monitor))
		pmn_on_put(monitor);
}
EXPORT_SYMBOL_GPL(pmu_notify_put);

int pmu_notify_read(struct pmu_notify_monitor *monitor, u64 *values, unsigned int nr_values)
{
	guard(irqsave)();
	return pmn_on_totals(monitor, values, nr_values, here(preempt_count()));
}
EXPORT_SYMBOL_GPL(pmu_notify_read);

int pmu_notify_start(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval)
{
	guard(irqsave)();
	return pmn_on_start(monitor, interval, here(preempt_count()));
}
EXPORT_SYMBOL_GPL(pmu_notify_start);

int pmu_notify_stop(struct pmu_notify_monitor *monitor, struct pmu_notify_interval *interval)
{
	guard(irqsave)();
	return pmn_on_stop(monitor, interval, here(preempt_count()));
}
EXPORT_SYMBOL_GPL(pmu_notify_stop);

int pmu_notify_set_handler(struct pmu_notify_monitor *monitor, pmu_notify_handler_t *handler,
			   void *data, unsigned int flags)
{
	might_sleep();
	if (!handler || flags & ~PMU_NOTIFY_HANDLER_DEFERRED)
		return -EINVAL;
	return pmn_on_set_handler(monitor, handler, data, flags & PMU_NOTIFY_HANDLER_DEFERRED);
}
EXPORT_SYMBOL_GPL(pmu_notify_set_handler);

void pmn_call_handler(pmu_notify_handler_t *handler, const struct pmu_notify_overflow *overflow,
		      void *data)
{
	handler(overflow, data);
}
