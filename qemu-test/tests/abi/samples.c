// SPDX-License-Identifier: MIT OR Apache-2.0
/* What a sample says. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 18)

static struct samples sample(struct monitor m, job *work, size_t argument)
{
	struct samples samples;

	prefault();
	monitor_start(&m);
	work(argument);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(monitor_check_identity(&m).recorded, samples.length);
	CHECK_EQ(samples.lost, 0);
	monitor_close(&m);
	return samples;
}

TEST(every_page_fault_has_its_record)
{
	int cpu = online_cpus() - 1;

	pin_to_cpu(cpu);
	FOR_THREAD_AND_PROCESS(target) {
		uint64_t time = clock_ns(CLOCK_MONOTONIC);
		struct samples samples = sample(MONITOR(EVENTS(event_faults(1)), .target = target,
							.ring_size = RING), fault_pages, 1000);

		CHECK_EQ(samples.length, 1000);
		FOR_EACH_SAMPLE(s, samples) {
			CHECK_EQ(s->head.ip, (uintptr_t)touch_instruction);
			CHECK_EQ(s->head.record.flags, PMU_NOTIFY_SAMPLE_EXACT);
			CHECK_EQ(s->head.record.index, 0);
			CHECK_EQ(s->head.period, 1);
			CHECK_EQ(s->head.pid, getpid());
			CHECK_EQ(s->head.tid, gettid());
			CHECK_EQ(s->head.cpu, cpu);
			CHECK_EQ(s->head.fields, 0);
			CHECK_GT(s->head.time, time);
			time = s->head.time;
		}
		CHECK_LT(time, clock_ns(CLOCK_MONOTONIC));
	}
}

TEST(each_counter_keeps_its_own_period)
{
	struct samples samples = sample(MONITOR(EVENTS(event_faults(10), event_faults(0), event_faults(7)),
						.ring_size = RING), fault_pages, 145);
	int seen[3] = { 0 };

	FOR_EACH_SAMPLE(s, samples) {
		CHECK_EQ(s->head.period, s->head.record.index ? 7 : 10);
		seen[s->head.record.index % 3]++;
	}
	CHECK(seen[0] == 14 && seen[1] == 0 && seen[2] == 20);
}

/* Returns the overflows of so many instructions, having compared them with the count. */
static uint64_t overflows_in_loop(struct pmu_notify_event event, uint32_t target, uint64_t length)
{
	struct monitor m = MONITOR(EVENTS(event), .target = target, .ring_size = RING);
	struct samples samples;
	size_t inside = 0;

	monitor_start(&m);
	spin(length);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_NEAR(samples.length, monitor_count(&m) / event.period, 1);
	CHECK_EQ(monitor_check_identity(&m).overflows, samples.length);
	FOR_EACH_SAMPLE(s, samples) {
		inside += in_spin(s->head.ip);
		CHECK_EQ(s->head.record.flags, 0);
	}
	CHECK_GE(inside, samples.length * 95 / 100);
	monitor_close(&m);
	return samples.length;
}

TEST(cycles_overflow_once_a_period)
{
	need_icount();
	FOR_THREAD_AND_PROCESS(target)
		CHECK_NEAR(overflows_in_loop(event_cycles(100000), target, 50000000), 500, 1);
}

TEST(instructions_overflow_once_a_period)
{
	need_icount();
	start_pacer();
	CHECK_NEAR(overflows_in_loop(event_instructions(1000000), PMU_NOTIFY_TARGET_THREAD, 50500000),
		   50, 0);
}

TEST(dtlb_misses_point_at_the_loop_that_misses)
{
	size_t inside = 0, all = 0;

	need_dtlb_misses();
	miss_tlb(1);
	/* An emulator's slow interrupts get the counter throttled, so one run may give few. */
	for (int run = 0; run < 200 && all < 200; run++) {
		struct monitor m = MONITOR(EVENTS(event_dtlb_misses(100)), .ring_size = RING);
		struct samples samples = sample(m, miss_tlb, 4);

		FOR_EACH_SAMPLE(s, samples)
			inside += in_miss_tlb(s->head.ip);
		all += samples.length;
	}
	CHECK_GE(all, 200);
	CHECK_GE(inside, all * 9 / 10);
}

TEST(a_tracepoint_is_sampled_each_time)
{
	struct samples samples = sample(MONITOR(EVENTS(event_tracepoint(GETPPID_TRACEPOINT, 1)),
						.ring_size = RING), call_getppid, 50);

	CHECK_EQ(samples.length, 50);
}

static void sleep_briefly(size_t times)
{
	while (times--)
		usleep(2000);
}

/* The callback runs under the run queue's lock, where a direct wake-up would deadlock. */
TEST(context_switches_are_sampled_and_wake_the_reader)
{
	struct worker w = worker_thread();
	struct monitor m = MONITOR(EVENTS(event_switches(1)), .pid = w.tid, .ring_size = RING);
	uint64_t samples = 0;

	monitor_start(&m);
	while (samples < 10) {
		worker_begin(&w, sleep_briefly, 1);
		CHECK(monitor_poll(&m, -1));
		samples += monitor_drain(&m, NULL, NULL).samples;
		worker_wait(&w);
	}
	monitor_stop(&m);
	CHECK_EQ(samples + monitor_drain(&m, NULL, NULL).samples, monitor_count(&m));
}

TEST(kernel_mode_is_marked)
{
	struct samples samples = sample(MONITOR(EVENTS(with_kernel(event_faults(1))), .ring_size = RING),
					fault_in_kernel, 10);

	CHECK_EQ(samples.length, 10);
	FOR_EACH_SAMPLE(s, samples)
		CHECK(s->head.record.flags & PMU_NOTIFY_SAMPLE_KERNEL && is_kernel_address(s->head.ip));
}

TEST(the_data_address)
{
	struct samples samples;
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = RING,
				   .fields = PMU_NOTIFY_FIELD_ADDR);
	char *pages;

	prefault();
	pages = fresh_pages(20) + 24;
	monitor_start(&m);
	touch_pages(pages, 20);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(samples.length, 20);
	for (size_t i = 0; i < 20; i++)
		CHECK_EQ(samples.at[i].addr, (uintptr_t)pages + i * getpagesize());
}

TEST(an_event_without_a_data_address_gives_zero)
{
	struct monitor m = MONITOR(EVENTS(event_time(1000000)), .ring_size = RING,
				   .fields = PMU_NOTIFY_FIELD_ADDR);
	struct samples samples;

	monitor_start(&m);
	while (monitor_stats(&m).recorded < 5)
		spin(1000000);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	FOR_EACH_SAMPLE(s, samples)
		CHECK_EQ(s->addr, 0);
}

static void steps(size_t count)
{
	while (count--) {
		call_getppid(3);
		spin(100000);
		fault_pages(1);
	}
}

TEST(the_values_of_the_other_counters)
{
	struct samples samples = sample(MONITOR(EVENTS(event_tracepoint(GETPPID_TRACEPOINT, 0), event_faults(1)),
						.ring_size = RING, .fields = PMU_NOTIFY_FIELD_VALUES),
					steps, 20);

	CHECK_EQ(samples.length, 20);
	for (size_t i = 0; i < 20; i++) {
		CHECK_EQ(samples.at[i].values.length, 2);
		CHECK_EQ(samples.at[i].values.at[0], 3 * (i + 1));
		CHECK_EQ(samples.at[i].values.at[1], i + 1);
	}
}

/* All counters are paused in the PMU's interrupt, but must still read true. */
TEST(hardware_values_in_a_hardware_overflow)
{
	struct samples samples;

	need_icount();
	samples = sample(MONITOR(EVENTS(event_cycles(100000), event_instructions(0)), .ring_size = RING,
				 .fields = PMU_NOTIFY_FIELD_VALUES), spin, 2050000);
	CHECK_EQ(samples.length, 20);
	for (size_t i = 0; i < 20; i++) {
		CHECK_NEAR(samples.at[i].values.at[0], 100000 * (i + 1), 1000);
		CHECK_NEAR(samples.at[i].values.at[1], 100000 * (i + 1), 1000);
	}
}

/* The driver reads a counter until nobody else has, and each of its reads is a sample here. */
TEST(values_taken_inside_the_drivers_read_leave_it_alone)
{
	need_cycles();
	if (access("/sys/kernel/tracing/events/msr/rdpmc", F_OK))
		SKIP("only x86 has a tracepoint in its driver's read");
	struct monitor m = MONITOR(EVENTS(event_tracepoint("msr/rdpmc", 1), with_kernel(event_cycles(0))),
				   ON_CPUS(1), .ring_size = RING, .fields = PMU_NOTIFY_FIELD_VALUES);
	uint64_t count, last = 0;

	monitor_start(&m);
	for (int reads = 0; reads < 10; reads++)
		monitor_read(&m);
	count = monitor_stop(&m).values[1].count;
	struct samples samples = monitor_samples(&m);

	CHECK_GE(samples.length, 10);
	FOR_EACH_SAMPLE(s, samples) {
		if (s->values.at[1] == PMU_NOTIFY_NO_VALUE)
			continue;
		CHECK_GE(s->values.at[1], last);
		last = s->values.at[1];
	}
	CHECK(last > 0 && last <= count);
}

/* Each time a load and a store miss the dTLB, with no room for an interrupt between them. */
static void miss_twice(size_t times)
{
	size_t page = getpagesize();
	volatile char *pages = fresh_pages(2);

	touch_pages((char *)pages, 2);
	while (times--) {
		CHECK(!mprotect((char *)pages, 2 * page, PROT_READ));
		CHECK(!mprotect((char *)pages, 2 * page, PROT_READ | PROT_WRITE));
		usleep(20000);
		pages[page] = pages[0];
	}
}

/* That driver notes a counter's next period, calls back for the others, and only then writes it. */
TEST(two_overflows_in_one_interrupt_leave_each_other_alone)
{
	struct pmu_notify_event loads = event_dtlb_misses(1), stores = loads;
	uint64_t seen[2] = { 0 }, own[2] = { 0 };
	struct samples samples;

	if (strcmp(test_machine(), "riscv64"))
		SKIP("only there can a counter overflow at each miss");
	/* A slow host must not make the kernel lower this rate. */
	write_text("100000", "/proc/sys/kernel/perf_event_max_sample_rate");
	write_text("0", "/proc/sys/kernel/perf_cpu_time_max_percent");
	stores.config |= PERF_COUNT_HW_CACHE_OP_WRITE << 8;
	samples = sample(MONITOR(EVENTS(loads, stores), .ring_size = RING,
				 .fields = PMU_NOTIFY_FIELD_VALUES), miss_twice, 20);
	write_text("25", "/proc/sys/kernel/perf_cpu_time_max_percent");
	FOR_EACH_SAMPLE(s, samples) {
		unsigned int counter = s->head.record.index % 2;
		uint64_t other = s->values.at[!counter];

		seen[counter]++;
		own[counter] = s->values.at[counter];
		if (other != PMU_NOTIFY_NO_VALUE)
			CHECK_EQ(other, own[!counter]);
	}
	CHECK_GE(seen[0], 20);
	CHECK_GE(seen[1], 20);
}

/* Where overflows are NMIs, one of these periods ends while perf is starting the clock. */
TEST(an_overflow_that_reads_a_clock_as_it_starts_does_not_spoil_it)
{
	need_icount();
	for (uint64_t period = 500; period < 4000; period += 10) {
		struct monitor m = MONITOR(EVENTS(with_kernel(event_cycles(period)),
						  event_user(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 0)),
					   .ring_size = getpagesize(), .fields = PMU_NOTIFY_FIELD_VALUES);
		uint64_t before = clock_ns(CLOCK_MONOTONIC), count;

		monitor_start(&m);
		count = monitor_stop(&m).values[1].count;
		CHECK_LE(count, clock_ns(CLOCK_MONOTONIC) - before);
		monitor_close(&m);
	}
}

static uint64_t return_address;

/* Calls itself so many times, then faults in user mode and in the kernel. */
__attribute__((noinline)) static void descend(size_t depth)
{
	if (depth) {
		descend(depth - 1);
	} else {
		return_address = (uintptr_t)__builtin_return_address(0);
		fault_pages(1);
		fault_in_kernel(1);
	}
	__asm__ volatile("" ::: "memory");
}

static size_t occurrences(struct words stack, uint64_t address)
{
	size_t found = 0;

	for (size_t i = 0; i < stack.length; i++)
		found += stack.at[i] == address;
	return found;
}

static bool stack_has_symbol(struct words stack, const char *part)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	uint64_t start = 0, address;
	bool wanted = false, found = false;
	char line[600];

	CHECK(symbols);
	while (!found && fgets(line, sizeof(line), symbols)) {
		CHECK_EQ(sscanf(line, "%lx", &address), 1);
		for (size_t i = 0; wanted && i < stack.length; i++)
			found |= stack.at[i] >= start && stack.at[i] < address;
		start = address;
		wanted = strstr(line, part);
	}
	fclose(symbols);
	return found;
}

static struct samples stacks_at_depth(size_t depth)
{
	struct samples samples = sample(MONITOR(EVENTS(with_kernel(event_faults(1))), .ring_size = RING,
						.fields = PMU_NOTIFY_FIELD_KERNEL_STACK |
							  PMU_NOTIFY_FIELD_USER_STACK),
					descend, depth);

	CHECK_EQ(samples.length, 2);
	return samples;
}

TEST(the_user_stack)
{
	struct sample s = stacks_at_depth(5).at[0];

	CHECK_EQ(s.kernel_stack.length, 0);
	CHECK_EQ(s.user_stack.at[0], (uintptr_t)touch_instruction);
	CHECK_EQ(occurrences(s.user_stack, return_address), 5);
	CHECK_EQ(s.head.record.flags & PMU_NOTIFY_SAMPLE_TRUNCATED, 0);
}

TEST(the_kernel_stack_starts_where_the_event_was)
{
	struct sample s = stacks_at_depth(5).at[1];

	CHECK_GT(s.kernel_stack.length, 1);
	CHECK_EQ(s.kernel_stack.at[0], s.head.ip);
	CHECK(stack_has_symbol(s.kernel_stack, "sys_getcpu"));
	CHECK(!stack_has_symbol(s.kernel_stack, "perf_swevent"));
	CHECK_EQ(occurrences(s.user_stack, return_address), 5);
}

TEST(a_deep_stack_is_cut_and_marked)
{
	uint32_t limit = device_info().max_frames;
	struct samples samples = stacks_at_depth(limit + 10);

	FOR_EACH_SAMPLE(s, samples) {
		CHECK_EQ(s->kernel_stack.length + s->user_stack.length, limit);
		CHECK(s->head.record.flags & PMU_NOTIFY_SAMPLE_TRUNCATED);
	}
}

static volatile long watched;

static void write_watched(size_t times)
{
	while (times--)
		watched = times;
}

TEST(a_watchpoint_fires_once_for_each_access_or_is_refused)
{
	struct pmu_notify_event event = event_writes(&watched, 1);
	struct monitor m;

	if (!(device_info().features & PMU_NOTIFY_FEATURE_BREAKPOINTS)) {
		CHECK_REFUSED(device_open(), CONFIGURE, &CONFIG(EVENTS(event)), EOPNOTSUPP, BREAKPOINT, 0);
		return;
	}
	m = MONITOR(EVENTS(event), .ring_size = RING);
	CHECK_EQ(sample(m, write_watched, 25).length, 25);
}

/* Only x86 has it. Other drivers take it, and ignore it. */
TEST(precise_ip_is_refused_where_it_would_not_be_honoured)
{
	struct pmu_notify_event event = event_cycles(1000000);
	struct pmu_notify_config config;

	need_cycles();
	event.precise_ip = 2;
	config = CONFIG(EVENTS(event), .ring_size = RING);
#ifdef __x86_64__
	if (stock_has(event)) {
		CHECK_CALL(device_open(), CONFIGURE, &config);
		return;
	}
#endif
	CHECK_REFUSED(device_open(), CONFIGURE, &config, EOPNOTSUPP, PRECISE, 0);
}
