// SPDX-License-Identifier: GPL-2.0
/*
 * Reads a battery's temperature every million instructions. That may sleep, so the
 * handler is deferred.
 *
 *	insmod sensor.ko supply=BAT0
 *	cat /sys/module/sensor/parameters/temperature
 */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <linux/power_supply.h>

static char *supply = "BAT0";
module_param(supply, charp, 0444);
MODULE_PARM_DESC(supply, "A name in /sys/class/power_supply");

static int temperature;
module_param(temperature, int, 0444);
MODULE_PARM_DESC(temperature, "The last reading, in tenths of a degree Celsius");

static unsigned long readings, millions;
module_param(readings, ulong, 0444);
MODULE_PARM_DESC(readings, "How many there have been");
module_param(millions, ulong, 0444);
MODULE_PARM_DESC(millions, "The millions of instructions that they stand for");

static struct pmu_notify_monitor *monitor;
static struct power_supply *battery;
static DEFINE_MUTEX(reading_lock);

static void read_sensor(const struct pmu_notify_overflow *overflow, void *data)
{
	union power_supply_propval value;

	/* Each CPU has its own calls. */
	guard(mutex)(&reading_lock);
	if (power_supply_get_property(battery, POWER_SUPPLY_PROP_TEMP, &value))
		return;
	temperature = value.intval;
	readings++;
	millions += overflow->overflows;
}

static int __init sensor_init(void)
{
	const struct pmu_notify_event instructions = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.period = 1000000,
	};
	int err;

	battery = power_supply_get_by_name(supply);
	if (!battery)
		return -ENODEV;
	monitor = pmu_notify_create(&instructions, 1);
	err = PTR_ERR_OR_ZERO(monitor);
	if (!err)
		err = pmu_notify_set_handler(monitor, read_sensor, NULL, PMU_NOTIFY_HANDLER_DEFERRED);
	if (err) {
		pmu_notify_put(monitor);
		power_supply_put(battery);
	}
	return err;
}

static void __exit sensor_exit(void)
{
	pmu_notify_put(monitor);
	power_supply_put(battery);
}

module_init(sensor_init);
module_exit(sensor_exit);
MODULE_DESCRIPTION("An example of a deferred overflow handler for pmu_notify");
MODULE_LICENSE("GPL");
