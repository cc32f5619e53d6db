// SPDX-License-Identifier: MIT OR Apache-2.0
// LIBS: -lpapi
/*
 * A thread that counts its own instructions through the C library, where user space
 * may read the counters. Each operation's loop is subtracted. PAPI gets no times.
 */
#include <papi.h>
#include <pmu_notify.h>
#include <unistd.h>

#include "bench.h"
#include "machine.h"
#include "stock.h"

#define EVENT "instructions:u"

static struct pmu_notify *monitor;
static struct pmu_notify_section *section;
static struct pmu_notify_count count;
static long long papi_count;
static int repeats, stock, set = PAPI_NULL;

#define REPEAT(name, operation)				\
	static void name(void *unused)			\
	{						\
		const int times = repeats;		\
							\
		(void)unused;				\
		for (int i = 0; i < times; i++) {	\
			operation;			\
		}					\
	}

REPEAT(nothing, __asm__ volatile(""))
REPEAT(our_reads, CHECK(pmu_notify_read(monitor, &count, 1) > 0))
REPEAT(stock_reads, CHECK(read(stock, &count, 3 * sizeof(uint64_t)) > 0))
REPEAT(papi_reads, CHECK(!PAPI_read(set, &papi_count)))
REPEAT(our_passes, pmu_notify_section_begin(section); pmu_notify_section_end(section))

static double cost(void (*operations)(void *unused))
{
	return (bench_cost(operations, NULL) - bench_cost(nothing, NULL)) / repeats;
}

/* What the last of a few empty intervals has counted. */
static double our_empty_interval(void)
{
	CHECK(pmu_notify_stop(monitor, NULL, 0) > 0);
	for (int i = 0; i < BENCH_RUNS; i++) {
		CHECK(!pmu_notify_start(monitor, PMU_NOTIFY_FROM_ZERO));
		CHECK(pmu_notify_stop(monitor, &count, 1) > 0);
	}
	return count.value;
}

static double papi_empty_interval(void)
{
	CHECK(!PAPI_stop(set, &papi_count));
	for (int i = 0; i < BENCH_RUNS; i++) {
		CHECK(!PAPI_start(set));
		CHECK(!PAPI_stop(set, &papi_count));
	}
	return papi_count;
}

/* Returns whether PAPI has an event to start. */
static bool start_papi(void)
{
	return PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT && !PAPI_create_eventset(&set) &&
	       !PAPI_add_named_event(set, "perf::INSTRUCTIONS") && !PAPI_start(set);
}

static void row(const char *name, double ours, double peer, const char *peer_name, const char *note)
{
	if (bench_wanted(name))
		bench_row(name, ours, peer, peer_name, "%s", note);
}

int main(void)
{
	struct pmu_notify_options options = { .size = sizeof(options), .scope = PMU_NOTIFY_SCOPE_THREAD, .events = EVENT };
	struct pmu_notify_summary summary = { .size = sizeof(summary) };
	double read, interval, pass, peer_read, papi_read = NAN, papi_interval = NAN;
	struct pmu_notify_meter *meter;
	const char *note = "PAPI cannot count here";

	allow_user_reads(true);
	bench_now();
	repeats = bench_repeats(2000);
	monitor = pmu_notify_open(&options);
	CHECK(monitor && !pmu_notify_start(monitor, 0));
	read = cost(our_reads);
	CHECK(count.value > 1U * BENCH_RUNS * repeats && count.time_running && !count.state);
	interval = our_empty_interval();
	pmu_notify_unregister(monitor);

	meter = pmu_notify_meter_open(EVENT);
	section = pmu_notify_section_new(meter, "empty");
	pass = cost(our_passes);
	CHECK(!pmu_notify_section_summary(section, 0, &summary));
	CHECK_EQ(summary.passes, BENCH_RUNS * repeats);
	pmu_notify_meter_close(meter);

	stock = stock_open(stock_attr(event_instructions(0)), 0, -1);
	peer_read = cost(stock_reads);
	close(stock);
	if (start_papi()) {
		note = PAPI_get_component_info(0)->fast_counter_read ? "PAPI reads in user space too" :
								       "PAPI makes system calls here";
		papi_read = cost(papi_reads);
		CHECK_GT(papi_count, BENCH_RUNS * repeats);
		papi_interval = papi_empty_interval();
	}
	allow_user_reads(false);

	row("read-own", read, peer_read, "perf read()", "one counter, with its times");
	row("read-vs-papi", read, papi_read, "PAPI_read", note);
	row("empty-interval", interval, papi_interval, "PAPI_start, PAPI_stop", "user instructions counted");
	row("user-region", pass, 2 * papi_read, "PAPI_read twice", "begin and end, with the histogram");
	return 0;
}
