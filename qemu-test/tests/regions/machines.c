// SPDX-License-Identifier: MIT OR Apache-2.0
/* Regions on machines with two kinds of core, with many CPUs, or with no interrupt from the PMU. */
#include <stdio.h>
#include <string.h>

#include "machine.h"
#include "regions.h"
#include "toy.h"
#include "workload.h"

#define PASSES 11

/* The second counter has the first one's event, for the odd CPUs. */
static struct monitor start_joined(struct pmu_notify_event even, struct pmu_notify_event odd,
				   struct pmu_notify_attach attach)
{
	struct monitor m = MONITOR(EVENTS(even, odd), ON_ALL_CPUS);

	subject_load();
	attach.joined = 1 << 1;
	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	return m;
}

TEST_SMP(a_pass_is_summed_over_kinds_of_core)
{
	/* On arm64 the real PMU's register tells of a pause, and it is off while it has no event. */
	if (have_cycles()) {
		struct monitor real = MONITOR(EVENTS(event_cycles(0)), ON_ALL_CPUS);

		monitor_start(&real);
	}
	struct monitor m = start_joined(event_toy("toy_even", TOY_UNITS, 0),
					event_toy("toy_odd", TOY_UNITS, 0),
					ATTACH(REGIONS(marker("outer"))));

	for (int last = 0; last < 4; last++) {
		monitor_reset(&m);
		pin_to_cpu(0);
		subject(SUBJECT_BEGIN, 0);
		for (int cpu = 0; cpu <= last; cpu++) {
			pin_to_cpu(cpu);
			toy_count(1 << cpu);
		}
		subject(SUBJECT_END, 0);
		struct result ended = region_result(&m, 0, last % 2);

		CHECK_PASSES(ended, 1, (2 << last) - 1, 0);
		CHECK_EQ(ended.total.state, 0);
		CHECK_EQ(region_result(&m, 0, !(last % 2)).total.passes, 0);
	}
	monitor_close(&m);
}

static struct pmu_notify_event instructions_of(const char *pmu)
{
	struct pmu_notify_event event = with_kernel(event_instructions(0));
	uint64_t type = read_number("/sys/bus/event_source/devices/%s/type", pmu);

	event.config |= type << PERF_PMU_TYPE_SHIFT;
	return event;
}

// BOOT: cpus=2 x-pmu-hybrid=on
TEST_ALONE(each_kind_of_core_is_calibrated)
{
	need_exact_smp();
	struct monitor m = start_joined(instructions_of("cpu_core"), instructions_of("cpu_atom"),
					ATTACH(REGIONS(marker("exact"), function("subject_run_100"))));

	for (int cpu = 0; cpu < 2; cpu++) {
		monitor_reset(&m);
		pin_to_cpu(cpu);
		for (int pass = 0; pass < PASSES; pass++) {
			subject(SUBJECT_MARKER, 100);
			subject(SUBJECT_FUNCTION, 100);
		}
		for (int region = 0; region < 2; region++) {
			struct result r = region_result(&m, region, cpu);

			CHECK_EQ(r.total.state, 0);
			CHECK_PASSES(r, PASSES, 100, region ? 10 : 2);
		}
	}
}

static long kilobytes_for(struct pmu_notify_region region)
{
	long before = kernel_kilobytes();

	regions_start(all_faults(), ATTACH(REGIONS(region)));
	return kernel_kilobytes() - before;
}

/* The kernel gives each CPU a pointer for every call in the pool, and we ask for 8,192 at most. */
// BOOT: cpus=2 possible_cpus=65
TEST_ALONE(a_kretprobes_pool_is_linear_in_the_cpus)
{
	module_load_for_good("rusty");
	long without = kilobytes_for(marker("rust_0")), with = kilobytes_for(function("rusty_run_0"));

	printf("%ld KiB with a kretprobe, and %ld without\n", with, without);
	CHECK_NEAR((with - without) / 65, 64, 32);
}

/* An eighth of the range of a counter of 32 bits. */
#define LEAP (1 << 29)
#define LEAPS 20

static void need_leaps(void)
{
	if (strcmp(test_machine(), "arm64") && strcmp(test_machine(), "arm64-6.12"))
		SKIP("only arm64's counters are so short, and its watchdog may have the one of cycles");
	need_icount();
	subject_load();
}

TEST(a_threads_own_count_outlasts_a_wrap_with_no_interrupt)
{
	need_leaps();
	struct monitor m = MONITOR(EVENTS(with_kernel(event_cycles(0))));

	monitor_start(&m);
	for (uint64_t leaps = 1; leaps <= LEAPS; leaps++) {
		subject(SUBJECT_SKIP_CYCLES, LEAP);
		CHECK_NEAR(monitor_count(&m), leaps * LEAP, LEAP / 100);
	}
}

TEST(a_pass_outlasts_a_wrap_with_no_interrupt)
{
	need_leaps();
	struct monitor m = regions_start(with_kernel(event_cycles(0)), ATTACH(REGIONS(marker("outer"))));

	for (int leap = 0; leap < LEAPS; leap++) {
		subject(SUBJECT_BEGIN, 0);
		subject(SUBJECT_SKIP_CYCLES, LEAP);
		subject(SUBJECT_END, 0);
	}
	CHECK_PASSES(region_result(&m, 0, 0), LEAPS, LEAP, LEAP / 100);
	CHECK_NEAR(region_result(&m, 0, 0).total.sum / LEAPS, LEAP, LEAP / 100);
}
