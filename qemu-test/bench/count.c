// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The cost of counting one's own instructions. Each operation goes with a short
 * loop, whose own cost is subtracted and which both sides must have counted.
 * Both get the count, the time enabled and the time running, as the libraries do.
 */
#include <unistd.h>

#include "bench.h"
#include "machine.h"
#include "stock.h"
#include "workload.h"

#define OPERATIONS 2000
#define LOOP 1000
#define READ_SIZE (3 * sizeof(uint64_t))

struct side {
	void (*operation)(struct side *side);
	int fd;
	struct pmu_notify_call start;
	struct pmu_notify_counts counts;
};

static const volatile struct perf_event_mmap_page *user_page;

static void loop_alone(struct side *side)
{
	spin(LOOP);
	/* Not a tail call, as it is not in the others. */
	__asm__ volatile("" : : "r"(side));
}

static void our_read(struct side *side)
{
	spin(LOOP);
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_READ, &side->counts));
}

static void our_interval(struct side *side)
{
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_START, &side->start));
	spin(LOOP);
	CHECK(!ioctl(side->fd, PMU_NOTIFY_IOC_STOP, &side->counts));
}

static void peer_read(struct side *side)
{
	spin(LOOP);
	CHECK(read(side->fd, side->counts.values, READ_SIZE) > 0);
}

static void peer_interval(struct side *side)
{
	CHECK(!ioctl(side->fd, PERF_EVENT_IOC_ENABLE, 0));
	spin(LOOP);
	CHECK(!ioctl(side->fd, PERF_EVENT_IOC_DISABLE, 0));
	CHECK(read(side->fd, side->counts.values, READ_SIZE) > 0);
}

#if defined(__aarch64__)
#define USER_ACCESS "/proc/sys/kernel/perf_user_access"

static uint64_t read_register(uint64_t index)
{
	uint64_t value;

	if (index == 31)
		__asm__ volatile("mrs %0, pmccntr_el0" : "=r"(value));
	else
		__asm__ volatile("msr pmselr_el0, %1; isb; mrs %0, pmxevcntr_el0" : "=r"(value) : "r"(index));
	return value;
}

static uint64_t read_timer(void)
{
	uint64_t value;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
	return value;
}
#elif defined(__x86_64__)
#define read_register __builtin_ia32_rdpmc
#define read_timer __builtin_ia32_rdtsc
#endif

#if defined(__aarch64__) || defined(__x86_64__)
/* The sequence that linux/perf_event.h describes, with the times. */
static void peer_rdpmc(struct side *side)
{
	const volatile struct perf_event_mmap_page *page = user_page;
	struct pmu_notify_value *value = side->counts.values;
	uint32_t sequence;

	spin(LOOP);
	do {
		uint64_t ticks, elapsed;
		uint32_t index, unused_bits;

		sequence = page->lock;
		index = page->index;
		unused_bits = 64 - page->pmc_width;
		value->count = page->offset;
		if (index)
			value->count += (int64_t)(read_register(index - 1) << unused_bits) >> unused_bits;
		ticks = read_timer();
		if (page->cap_user_time_short)
			ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);
		elapsed = page->time_offset + ((unsigned __int128)ticks * page->time_mult >> page->time_shift);
		value->time_enabled = page->time_enabled + elapsed;
		value->time_running = page->time_running + (index ? elapsed : 0);
	} while (page->lock != sequence);
}
#else
#define peer_rdpmc NULL
#endif

static void repeat(void *arg)
{
	struct side *side = arg;

	for (int i = 0; i < OPERATIONS; i++)
		side->operation(side);
}

static double measure(int fd, void (*operation)(struct side *side))
{
	struct side side = { operation, fd, CALL(), ARGUMENT(counts) };
	const struct pmu_notify_value *last = side.counts.values;
	double cost = bench_cost(repeat, &side);

	CHECK_NEAR((double)last->count / (BENCH_RUNS * OPERATIONS), LOOP + 100, 100);
	CHECK(last->time_running > 0);
	CHECK_EQ(last->time_running, last->time_enabled);
	side.operation = loop_alone;
	return (cost - bench_cost(repeat, &side)) / OPERATIONS;
}

static double ours(void (*operation)(struct side *side), bool running)
{
	struct monitor m = MONITOR(EVENTS(event_instructions(0)));
	double cost;

	if (running)
		monitor_start(&m);
	cost = measure(m.fd, operation);
	monitor_close(&m);
	return cost;
}

static double peer(void (*operation)(struct side *side), bool running)
{
	struct perf_event_attr attr = stock_attr(event_instructions(0));
	double cost;
	int fd;

	attr.disabled = !running;
	fd = stock_open(attr, 0, -1);
	cost = measure(fd, operation);
	close(fd);
	return cost;
}

/* NAN if user space may not read counters here. */
static double peer_in_user_space(void (*operation)(struct side *side))
{
	struct perf_event_attr attr = stock_attr(event_instructions(0));
	struct perf_event_mmap_page *page;
	double cost = NAN;
	int fd;

#ifdef USER_ACCESS
	bool allowed = read_number(USER_ACCESS);

	write_text("1", USER_ACCESS);
	/* The format bit "rdpmc". */
	attr.config1 = 1 << 1;
#endif
	fd = stock_open(attr, 0, -1);
	user_page = page = stock_map(fd, 0);
	if (operation && page->cap_user_rdpmc && page->cap_user_time)
		cost = measure(fd, operation);
	stock_close(fd, page);
#ifdef USER_ACCESS
	write_text(allowed ? "1" : "0", USER_ACCESS);
#endif
	return cost;
}

int main(void)
{
	const char *note = "one counter, with its times";
	double theirs;

	if (bench_wanted("read-timed")) {
		theirs = peer(peer_read, true);
		bench_row("read-timed", ours(our_read, true), theirs, "perf read()", "%s", note);
	}
	if (bench_wanted("interval-timed")) {
		theirs = peer(peer_interval, false);
		bench_row("interval-timed", ours(our_interval, false), theirs,
			  "perf enable, disable, read()", "%s", note);
	}
	if (bench_wanted("read-vs-rdpmc")) {
		theirs = peer_in_user_space(peer_rdpmc);
		bench_row("read-vs-rdpmc", ours(our_read, true), theirs, "perf's read in user space",
			  "%s", isnan(theirs) ? "user space cannot read counters here" :
						"the peer makes no system call");
	}
	return 0;
}
