// SPDX-License-Identifier: MIT OR Apache-2.0
/* The emulated x86 PMU counts what a known workload does. */
#include <pthread.h>

#include "emulator.h"

#define MILLION 1000000

TEST(instructions_and_cycles_are_exact_on_fixed_and_general_counters)
{
	need_emulated_pmu();
	/* Only one of each pair can have the fixed counter. */
	int fds[] = { open_own(event_instructions(0)), open_own(event_instructions(0)),
		      open_own(event_cycles(0)), open_own(event_cycles(0)),
		      open_own(event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, 0)) };

	for (size_t i = 0; i < LENGTH(fds); i++)
		CHECK_EQ(extra_count(fds[i], spin, 20 * MILLION), 20 * MILLION);
}

TEST(the_two_modes_add_up)
{
	struct pmu_notify_event in_kernel = event_instructions(0);
	int both, user, kernel;
	struct perf_event_attr attr;

	need_emulated_pmu();
	in_kernel.exclude = PMU_NOTIFY_EXCLUDE_USER;
	attr = stock_attr(with_kernel(event_instructions(0)));
	attr.disabled = 1;
	both = stock_open(attr, 0, -1);
	user = join_group(both, event_instructions(0));
	kernel = join_group(both, in_kernel);
	stock_enable(both);
	call_getppid(1000);
	fault_pages(1000);
	spin(10 * MILLION);
	stock_disable(both);
	CHECK_NEAR(stock_read(user).count, 10 * MILLION + 50000, 50000);
	CHECK_GT(stock_read(kernel).count, 100000);
	CHECK_EQ(stock_read(user).count + stock_read(kernel).count, stock_read(both).count);
}

static void miss_on_loads(uint64_t pages)
{
	load_pages(fresh_pages(pages), pages);
}

static void miss_on_stores(uint64_t pages)
{
	touch_pages(fresh_pages(pages), pages);
}

TEST(misses_are_told_apart)
{
	struct pmu_notify_event store_misses = event_dtlb_misses(0);
	int loads, stores, all;

	need_emulated_pmu();
	store_misses.config |= PERF_COUNT_HW_CACHE_OP_WRITE << 8;
	loads = open_own(event_dtlb_misses(0));
	stores = open_own(store_misses);
	all = open_own(event_cache_misses(0));
	/* The margin is for the test's own stack and data. */
	CHECK_NEAR(count_of(loads, miss_on_loads, 2000), 2025, 25);
	CHECK_NEAR(count_of(loads, miss_on_stores, 2000), 25, 25);
	CHECK_NEAR(count_of(stores, miss_on_stores, 2000), 2025, 25);
	CHECK_NEAR(count_of(stores, miss_on_loads, 2000), 25, 25);
	CHECK_NEAR(count_of(all, miss_on_loads, 2000), 2025, 25);
	CHECK_NEAR(count_of(all, miss_on_stores, 2000), 2025, 25);
}

static void *count_stores_that_fault(void *unused)
{
	int all = open_own(event_cache_misses(0));

	CHECK_NEAR(count_of(all, miss_on_stores, 2000), 2025, 25);
	close(all);
	return unused;
}

/* What a fault displaces from the TLB depends on the addresses, so this tries many. */
TEST(the_delivery_of_a_fault_is_no_miss_of_the_users)
{
	need_emulated_pmu();
	for (int round = 0; round < 20; round++) {
		pthread_t thread;

		CHECK_EQ(pthread_create(&thread, NULL, count_stores_that_fault, NULL), 0);
		CHECK_EQ(pthread_join(thread, NULL), 0);
	}
}

TEST(what_is_not_emulated_is_not_mistaken_for_what_is)
{
	need_emulated_pmu();
	CHECK(!stock_has(event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 0)));
	CHECK(!stock_has(event_user(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 0)));
	/* LLC references differ from misses in the unit mask. The other has a counter mask. */
	CHECK_EQ(count_of(open_own(event_user(PERF_TYPE_RAW, 0x4f2e, 0)), miss_on_loads, 100), 0);
	CHECK_EQ(count_of(open_own(event_user(PERF_TYPE_RAW, 0x020000c0, 0)), spin, 1000), 0);
}

static void *spin_on_each_cpu(void *first)
{
	int fd = open_own(event_instructions(0));

	for (int turn = 0; turn < 8; turn++) {
		pin_to_cpu(((uintptr_t)first + turn) % 4);
		CHECK_EQ(extra_count(fd, spin, 5 * MILLION), 5 * MILLION);
	}
	return NULL;
}

TEST_SMP(threads_that_run_at_once_are_each_exact)
{
	pthread_t threads[6];

	need_emulated_pmu();
	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, spin_on_each_cpu, (void *)i), 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

/* How many of an event can count at once on this CPU. */
static int room_for(struct pmu_notify_event event)
{
	struct perf_event_attr attr = stock_attr(event);
	struct pmu_notify_value value;
	int fds[16], room = 0;

	/* A pinned event that finds no counter reads as the end of a file. */
	attr.pinned = 1;
	for (size_t i = 0; i < LENGTH(fds); i++) {
		fds[i] = stock_open(attr, 0, -1);
		room += read(fds[i], &value, sizeof(value)) > 0;
	}
	for (size_t i = 0; i < LENGTH(fds); i++)
		close(fds[i]);
	return room;
}

TEST(the_nmi_watchdog_holds_a_counter)
{
	need_emulated_pmu();
	CHECK_EQ(read_number("/proc/sys/kernel/nmi_watchdog"), 1);
	CHECK_EQ(room_for(event_cache_misses(0)), 4);
	CHECK_EQ(room_for(event_instructions(0)), 5);
	CHECK_EQ(room_for(event_cycles(0)), 4);
}

// BOOT: x-pmu-counters=2 x-pmu-fixed=2 nmi_watchdog=0
TEST_ALONE(a_boot_may_have_few_counters)
{
	need_emulated_pmu();
	CHECK_EQ(room_for(event_cache_misses(0)), 2);
	CHECK_EQ(room_for(event_cycles(0)), 3);
}

// BOOT: cpus=2 x-pmu-hybrid=on
TEST_ALONE(a_boot_may_have_two_kinds_of_core)
{
	const char *kinds[] = { "cpu_core", "cpu_atom" };

	need_emulated_pmu();
	for (int cpu = 0; cpu < 2; cpu++) {
		uint64_t type = read_number("/sys/bus/event_source/devices/%s/type", kinds[cpu]);
		struct pmu_notify_event instructions = event_instructions(0), misses = event_cache_misses(0);
		int fd;

		instructions.config |= type << PERF_PMU_TYPE_SHIFT;
		misses.config |= type << PERF_PMU_TYPE_SHIFT;
		pin_to_cpu(cpu);
		CHECK_EQ(room_for(misses), cpu ? 4 : 6);
		fd = open_own(instructions);
		CHECK_EQ(extra_count(fd, spin, MILLION), MILLION);
		pin_to_cpu(!cpu);
		CHECK_EQ(count_of(fd, spin, MILLION), 0);
		close(fd);
	}
}

// BOOT: cpus=2 possible_cpus=12
TEST_ALONE(a_boot_may_have_many_possible_cpus)
{
	CHECK_EQ(sysconf(_SC_NPROCESSORS_CONF), 12);
	CHECK_EQ(online_cpus(), 2);
}

#ifdef __x86_64__
static void repeat(uint64_t turns)
{
	static char room[4096];
	char *to = room;

	__asm__ volatile("rep stosb" : "+D"(to), "+c"(turns) : "a"(0) : "memory");
}

TEST(a_repeated_instruction_retires_once)
{
	need_emulated_pmu();
	CHECK_EQ(extra_count(open_own(event_instructions(0)), repeat, 4000), 0);
	CHECK_EQ(extra_count(open_own(event_cycles(0)), repeat, 4000), 4000);
}

TEST(user_space_can_read_a_counter)
{
	need_emulated_pmu();
	/* The first gets a fixed counter, and the second a general one. */
	for (int i = 0; i < 2; i++) {
		volatile struct perf_event_mmap_page *page = stock_map(open_own(event_instructions(0)), 0);
		uint64_t count;
		uint32_t lock;

		CHECK(page->cap_user_rdpmc);
		CHECK_EQ(page->pmc_width, 48);
		do {
			lock = page->lock;
			count = __builtin_ia32_rdpmc(page->index - 1);
			spin(100000);
			count = __builtin_ia32_rdpmc(page->index - 1) - count;
		} while (page->lock != lock);
		CHECK_NEAR(count, 100010, 10);
	}
}
#endif
