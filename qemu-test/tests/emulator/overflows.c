// SPDX-License-Identifier: MIT OR Apache-2.0
/* The emulated x86 PMU interrupts at each overflow, as late as it was told to. */
#include "emulator.h"

#define PERIOD 100002
#define SAMPLES 200

struct reading {
	struct perf_event_header header;
	uint64_t ip, count;
};

/* Returns the samples, and sets their number. Every overflow must have given one. */
static const struct reading *sample_work(struct pmu_notify_event event, void (*work)(uint64_t),
					uint64_t size, size_t *number)
{
	struct perf_event_attr attr = stock_attr(event);
	struct perf_event_mmap_page *ring;
	const struct reading *samples;
	uint64_t count;
	int fd;

	/* The kernel lowers this after slow interrupts, such as those of earlier tests. */
	write_text("100000", "/proc/sys/kernel/perf_event_max_sample_rate");
	attr.disabled = 1;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_READ;
	attr.read_format = 0;
	fd = stock_open(attr, 0, -1);
	ring = stock_map(fd, 1 << 16);
	stock_enable(fd);
	work(size);
	stock_disable(fd);
	CHECK_EQ(read(fd, &count, sizeof(count)), sizeof(count));
	samples = (const void *)((const char *)ring + ring->data_offset);
	*number = ring->data_head / sizeof(*samples);
	CHECK_EQ(*number, count / event.period);
	for (size_t i = 0; i < *number; i++)
		CHECK_EQ(samples[i].header.type, PERF_RECORD_SAMPLE);
	return samples;
}

static void check_each_period(struct pmu_notify_event event)
{
	long before = read_keyed_number("/proc/stat", "intr");
	size_t number, elsewhere = 0;
	const struct reading *samples = sample_work(event, spin, SAMPLES * PERIOD + 100, &number);
	/* Each overflow counts twice: as an NMI, and as the PMU's. */
	long others = read_keyed_number("/proc/stat", "intr") - before - 2 * SAMPLES;

	CHECK_EQ(number, SAMPLES);
	for (size_t i = 0; i < number; i++) {
		CHECK_NEAR(samples[i].count, (i + 1) * PERIOD, test_skid());
		if (in_spin(samples[i].ip))
			CHECK_EQ(samples[i].count, (i + 1) * PERIOD + test_skid());
		else
			elsewhere++;
	}
	/* Another interrupt may fall inside the skid. Just after the boot, there are many. */
	CHECK_LE(elsewhere, test_skid() ? others : 0);
}

TEST(each_period_of_instructions_interrupts)
{
	long before = read_keyed_number("/proc/stat", "intr");

	need_emulated_pmu();
	check_each_period(event_instructions(PERIOD));
	CHECK_GE(read_keyed_number("/proc/stat", "intr") - before, SAMPLES);
}

TEST(each_period_of_cycles_interrupts)
{
	need_emulated_pmu();
	check_each_period(event_cycles(PERIOD));
}

TEST_SMP(each_cpu_interrupts)
{
	need_emulated_pmu();
	for (int cpu = 0; cpu < 4; cpu++) {
		pin_to_cpu(cpu);
		check_each_period(event_instructions(PERIOD));
	}
}

// BOOT: x-pmu-skid=500
TEST_ALONE(a_boot_may_have_another_skid)
{
	need_emulated_pmu();
	CHECK_EQ(test_skid(), 500);
	check_each_period(event_instructions(PERIOD));
}

static void load_fresh_pages(uint64_t pages)
{
	load_pages(fresh_pages(pages), pages);
}

TEST(a_miss_interrupts_at_its_instruction_and_the_skid_comes_after)
{
	const struct reading *samples;
	size_t number, exact = 0;

	need_emulated_pmu();
	samples = sample_work(event_cache_misses(100), load_fresh_pages, 10050, &number);
	CHECK_NEAR(number, 100, 1);
	for (size_t i = 0; i < number; i++)
		exact += samples[i].ip == (uintptr_t)load_instruction;
	/* The next page's fault is a few instructions on, and so within any skid. */
	CHECK_NEAR(exact, test_skid() ? 0 : number, 1);
}
