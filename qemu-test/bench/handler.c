// SPDX-License-Identifier: MIT OR Apache-2.0
// MACHINES: arm64 arm64-nmi x86_64
// LIBS: -lpapi
/*
 * The cost of calling a handler: a workload's cost while it is watched, less its
 * cost alone, over the calls made. Every handler only counts its calls, after
 * doing what its interface needs to learn the IP. Ours go through the C library,
 * with its defaults. No side records a time.
 */
#include <fcntl.h>
#include <papi.h>
#include <pmu_notify.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "machine.h"
#include "stock.h"
#include "workload.h"

#define PERIOD 50000

/* The overflows in one run. A batched run of faults passes its watermark twice. */
#define FEW 200
#define MANY 6000

static uint64_t overflows;
/* The cost of a run when nothing watches it. */
static double alone;

struct load {
	const char *suffix, *note, *papi_name;
	struct pmu_notify_event event;
	void (*work)(void *arg);
};

static volatile uint64_t calls;
static struct pmu_notify *batched;
static struct perf_event_mmap_page *ring;

static void faults(void *arg)
{
	(void)arg;
	bench_faults(overflows);
}

static void instructions(void *arg)
{
	(void)arg;
	spin(overflows * PERIOD);
}

static void work_and_flush(void *arg)
{
	const struct load *load = arg;

	load->work(NULL);
	if (batched)
		CHECK_EQ(pmu_notify_flush(batched), 0);
}

/* Runs the work under whatever watches it now. */
static double cost_per_call(struct load *load)
{
	double cost;

	/* The first run takes the page faults of the handler and its library. */
	work_and_flush(load);
	calls = 0;
	cost = bench_cost(work_and_flush, load) - alone;
	if (load->work == faults)
		CHECK_EQ(calls, BENCH_RUNS * overflows);
	else if (test_icount())
		CHECK_NEAR(calls, BENCH_RUNS * overflows, BENCH_RUNS * overflows / 20);
	CHECK_GT(calls, 0);
	return cost * BENCH_RUNS / calls;
}

static void on_sample(const struct pmu_notify_sample *sample, void *arg)
{
	(void)sample, (void)arg;
	calls++;
}

static double through_library(struct load *load, struct pmu_notify *monitor)
{
	struct pmu_notify_statistics stats = { .size = sizeof(stats) };
	double cost;

	if (!monitor)
		FAIL("%s", pmu_notify_error());
	cost = cost_per_call(load);
	CHECK_EQ(pmu_notify_get_statistics(monitor, &stats), 0);
	CHECK_EQ(stats.lost, 0);
	CHECK_EQ(pmu_notify_unregister(monitor), 0);
	batched = NULL;
	return cost;
}

static double immediate(struct load *load)
{
	struct perf_event_attr attr = stock_attr(load->event);

	return through_library(load, pmu_notify_register(&attr, on_sample, NULL));
}

static double without_module(struct load *load)
{
	double cost;

	test_use_perf();
	cost = immediate(load);
	unsetenv("PMU_NOTIFY_BACKEND");
	return cost;
}

static double in_batches(struct load *load)
{
	struct perf_event_attr attr = stock_attr(load->event);
	struct pmu_notify_options options = {
		.size = sizeof(options),
		.mode = PMU_NOTIFY_MODE_BATCHED,
		.attr = &attr,
		.handler = on_sample,
	};
	const struct sched_param none = { 0 };
	double cost;

	batched = pmu_notify_open(&options);
	CHECK(!batched || !pmu_notify_start(batched, 0));
	/* On one CPU, the reader would otherwise wait out our time slice while the ring fills. */
	CHECK_EQ(sched_setscheduler(0, SCHED_IDLE, &none), 0);
	cost = through_library(load, batched);
	CHECK_EQ(sched_setscheduler(0, SCHED_OTHER, &none), 0);
	return cost;
}

static void catch(int signal, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };

	CHECK_EQ(sigaction(signal, &action, NULL), 0);
}

static void on_sigtrap(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info, (void)context;
	calls++;
}

static double sigtrap(struct load *load)
{
	struct perf_event_attr attr = stock_attr(load->event);
	double cost;
	int fd;

	attr.sigtrap = attr.remove_on_exec = 1;
	catch(SIGTRAP, on_sigtrap);
	fd = stock_open(attr, 0, -1);
	cost = cost_per_call(load);
	close(fd);
	return cost;
}

static void on_sigio(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info, (void)context;
	calls += stock_drain(ring).samples;
}

static double sigio(struct load *load)
{
	struct perf_event_attr attr = stock_attr(load->event);
	struct f_owner_ex owner = { F_OWNER_TID, gettid() };
	double cost;
	int fd;

	attr.sample_type = PERF_SAMPLE_IP;
	attr.wakeup_events = attr.disabled = 1;
	catch(SIGIO, on_sigio);
	/* At period 1, a fault on a file's page would be signalled and retried for ever. */
	prefault();
	fd = stock_open(attr, 0, -1);
	ring = stock_map(fd, getpagesize());
	stock_drain(ring);
	CHECK_EQ(fcntl(fd, F_SETOWN_EX, &owner), 0);
	CHECK_EQ(fcntl(fd, F_SETFL, O_ASYNC), 0);
	stock_enable(fd);
	cost = cost_per_call(load);
	stock_disable(fd);
	stock_close(fd, ring);
	return cost;
}

static void on_papi(int set, void *ip, long long vector, void *context)
{
	(void)set, (void)ip, (void)vector, (void)context;
	calls++;
}

/* Why the peer gave no figure. */
static char excuse[256];

static bool papi_ok(const char *call, int status)
{
	if (status < 0)
		snprintf(excuse, sizeof(excuse), "; %s: %s", call, PAPI_strerror(status));
	return status >= 0;
}

#define TRY(call, ...) papi_ok(#call, call(__VA_ARGS__))

static double papi(struct load *load)
{
	int set = PAPI_NULL, code;
	long long count;
	double cost;

	if (!TRY(PAPI_library_init, PAPI_VER_CURRENT))
		return NAN;
	prefault();
	if (!TRY(PAPI_create_eventset, &set) ||
	    !TRY(PAPI_event_name_to_code, load->papi_name, &code) ||
	    !TRY(PAPI_add_event, set, code) ||
	    !TRY(PAPI_overflow, set, code, load->event.period, 0, on_papi))
		return NAN;
	CHECK_EQ(PAPI_start(set), PAPI_OK);
	cost = cost_per_call(load);
	CHECK_EQ(PAPI_stop(set, &count), PAPI_OK);
	PAPI_shutdown();
	return cost;
}

int main(void)
{
	struct load loads[] = {
		{ "", "per page fault", "perf::PAGE-FAULTS", event_faults(1), faults },
		{ "-cycles", "per overflow", "perf::CYCLES", event_cycles(PERIOD), instructions },
	};
	const struct row {
		const char *name, *peer_name;
		double (*ours)(struct load *load), (*peer)(struct load *load);
	} rows[] = {
		{ "handler", "attr.sigtrap", immediate, sigtrap },
		{ "handler-vs-sigio", "SIGIO and a perf ring", immediate, sigio },
		{ "handler-batched", "attr.sigtrap", in_batches, sigtrap },
		{ "handler-no-module", "SIGIO and a perf ring", without_module, sigio },
		{ "handler-vs-papi", "PAPI_overflow", immediate, papi },
	};

	prefault();
	for (struct load *load = loads; load < loads + LENGTH(loads); load++) {
		for (const struct row *row = rows; row < rows + LENGTH(rows); row++) {
			double ours, peer;
			char name[64];

			snprintf(name, sizeof(name), "%s%s", row->name, load->suffix);
			if (!bench_wanted(name))
				continue;
			overflows = load->work == faults ? 10 * FEW : FEW;
			alone = bench_cost(load->work, NULL);
			*excuse = 0;
			peer = row->peer(load);
			if (row->ours == in_batches && load->work == faults) {
				overflows = MANY;
				alone = bench_cost(load->work, NULL);
			}
			ours = row->ours(load);
			bench_row(name, ours, peer, row->peer_name, "%s%s", load->note, excuse);
		}
	}
	return 0;
}
