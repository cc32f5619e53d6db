// SPDX-License-Identifier: MIT OR Apache-2.0
/* The example modules. */
#include <stdio.h>
#include <string.h>
#include <sys/klog.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "workload.h"

#define SYSLOG_READ_ALL 3

/* The last line of the kernel's log that has these words, from them on. */
static const char *logged(const char *words)
{
	static char log[1 << 16];
	const char *last = NULL;
	int size = klogctl(SYSLOG_READ_ALL, log, sizeof(log) - 1);

	CHECK_GE(size, 0);
	log[size] = 0;
	for (const char *at = log; (at = strstr(at, words)); at++)
		last = at;
	CHECK(last);
	return last;
}

static struct monitor await(const char *name)
{
	return regions_start(test_icount() ? exact_instructions() : with_kernel(event_clock(0)),
			     ATTACH(REGIONS(with_flags(marker(name), PMU_NOTIFY_REGION_WAIT))));
}

TEST(marked)
{
	struct monitor m = await("marked:sorting");

	module_load("marked", "");
	write_text("10", "/sys/module/marked/parameters/sort");
	write_text("10000", "/sys/module/marked/parameters/sort");
	struct result r = region_result(&m, 0, 0);

	CHECK(r.total.passes == 2 && r.total.marks == 2 && !r.missed);
	/* A heap sort makes more than ten comparisons for each of so many values. */
	CHECK_GT(r.total.max, 10 * 10000);
	if (test_icount())
		CHECK_LT(r.total.min, r.total.max / 1000);
}

TEST(marked_rust)
{
	struct monitor m = await("marked_rust:trial");

	module_load("marked_rust", "");
	CHECK_EQ(region_result(&m, 0, 0).total.passes, 1000);
	CHECK_EQ(region_result(&m, 0, 0).missed, 0);
	logged("168 primes below 1000");
}

static long stopwatch(char *unit)
{
	long rise, total;

	module_load("stopwatch", "");
	module_unload("stopwatch");
	CHECK_EQ(sscanf(logged("bytes took"), "bytes took %ld %15[a-z], of %ld", &rise, unit, &total), 3);
	CHECK_GE(total, rise);
	return rise;
}

TEST(stopwatch)
{
	char unit[16];
	long rise;

	pin_to_cpu(0);
	rise = stopwatch(unit);
	CHECK_GT(rise, 0);
	if (test_icount()) {
		CHECK_EQ(strcmp(unit, "instructions"), 0);
		/* Between one and 64 bytes to an instruction. */
		CHECK(rise > 65536 / 64 && rise < 65536);
	}

	struct monitor m = MONITOR(EVENTS(event_tracepoint(GETPPID_TRACEPOINT, 0)), ON_ALL_CPUS);

	CHECK_CALL(m.fd, SET_NAME, &ARGUMENT(name, .name = "stopwatch"));
	monitor_start(&m);
	call_getppid(42);
	CHECK_EQ(stopwatch(unit), 0);
	logged("took 0 events, of 42 on");
}

TEST(sensor)
{
	const char *parameters = "/sys/module/sensor/parameters";
	long before;

	need_icount();
	if (access("/sys/class/power_supply/test_battery", F_OK))
		SKIP("this machine has no test battery");
	CHECK_EQ(module_try_load("sensor", "supply=absent"), ENODEV);
	start_pacer();
	module_load("sensor", "supply=test_battery");
	before = read_number("%s/millions", parameters);
	/* The pacer's interrupts are instructions too, and so is every nanosecond. */
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	spin(20000000);
	double millions = (clock_ns(CLOCK_MONOTONIC) - start) / 1e6;

	usleep(1000);
	CHECK_NEAR(read_number("%s/millions", parameters) - before, millions, 2);
	CHECK_GE(read_number("%s/readings", parameters), 5);
	CHECK_EQ(read_number("%s/temperature", parameters),
		 read_number("/sys/class/power_supply/test_battery/temp"));
}
