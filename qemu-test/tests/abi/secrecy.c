// SPDX-License-Identifier: MIT OR Apache-2.0
/* No kernel address or stale byte reaches a caller without CAP_PERFMON. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 18)
#define EVERY_FIELD (PMU_NOTIFY_FIELD_ADDR | PMU_NOTIFY_FIELD_VALUES | PMU_NOTIFY_FIELD_USER_STACK)

static void become_plain_user(void)
{
	open_device_to_all();
	become_user(USER_ID, false);
}

static void check_no_kernel_address(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size / 8; i++) {
		uint64_t word;

		memcpy(&word, (const char *)bytes + 8 * i, 8);
		if (word >> 56 == 0xff && word != PMU_NOTIFY_NO_VALUE)
			FAIL("word %zu is %#lx", i, word);
	}
}

/* A thread that keeps entering the kernel takes many of its interrupts there. */
TEST(skid_brings_no_kernel_address)
{
	const struct pmu_notify_event events[] = { event_time(test_icount() ? 101 : 200000),
						   event_clock(200000) };

	become_plain_user();
	for (size_t i = 0; i < LENGTH(events); i++) {
		struct monitor m = MONITOR(EVENTS(events[i]), BY_SIGNAL(SIGPROF), .ring_size = RING,
					   .fields = EVERY_FIELD);
		struct samples samples;

		catch_signal(SIGPROF, NULL);
		monitor_start(&m);
		while (caught().calls < 100) {
			call_getppid(10);
			spin(2000);
		}
		monitor_stop(&m);
		CHECK_EQ(caught().kernel_ips, 0);
		check_no_kernel_address(m.rings + monitor_ring(&m, 0)->data_offset, RING);
		samples = monitor_samples(&m);
		FOR_EACH_SAMPLE(s, samples)
			CHECK_EQ(s->head.record.flags & PMU_NOTIFY_SAMPLE_KERNEL, 0);
		monitor_close(&m);
	}
}

static uint64_t kernel_symbol(const char *name)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[600], found[512];
	uint64_t address;

	CHECK(symbols);
	while (fgets(line, sizeof(line), symbols)) {
		if (sscanf(line, "%lx %*c %511s", &address, found) == 2 && !strcmp(found, name) && address)
			return address;
	}
	SKIP("/proc/kallsyms does not give %s", name);
}

static void touch_with_frame_pointer(char *page, uint64_t frame)
{
#if defined(__aarch64__)
	__asm__ volatile("mov x9, x29; mov x29, %1; strb wzr, [%0]; mov x29, x9"
			 : : "r"(page), "r"(frame) : "x9", "memory");
#elif defined(__riscv)
	__asm__ volatile("mv t0, s0; mv s0, %1; sb zero, 0(%0); mv s0, t0"
			 : : "r"(page), "r"(frame) : "t0", "memory");
#else
	__asm__ volatile("mov %%rbp, %%r11; mov %1, %%rbp; movb $0, (%0); mov %%r11, %%rbp"
			 : : "D"(page), "S"(frame) : "r11", "memory");
#endif
}

TEST(a_wild_frame_pointer_ends_the_stack)
{
	const uint64_t frames[] = { kernel_symbol("init_task") + 32, (uintptr_t)bad_pointer() + 32, 0, 3, -8ULL };
	struct samples samples;
	struct monitor m;

	become_plain_user();
	m = MONITOR(EVENTS(event_faults(1)), .ring_size = RING, .fields = EVERY_FIELD);
	prefault();
	monitor_start(&m);
	for (size_t i = 0; i < LENGTH(frames); i++)
		touch_with_frame_pointer(fresh_pages(1), frames[i]);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	CHECK_EQ(samples.length, LENGTH(frames));
	FOR_EACH_SAMPLE(s, samples)
		CHECK(s->user_stack.length == 1 && s->user_stack.at[0] == s->head.ip);
}

static sigjmp_buf after_fault;

static void leave_fault(int number)
{
	siglongjmp(after_fault, number);
}

/* PEBS and IBS can report one for an event of user mode. A guest has only this way to do so. */
TEST(a_data_address_in_the_kernel_reads_as_zero)
{
	const char *secret = (const char *)kernel_symbol("init_task");
	struct samples samples;
	struct monitor m;

	become_plain_user();
	signal(SIGSEGV, leave_fault);
	m = MONITOR(EVENTS(event_faults(1)), .ring_size = RING, .fields = PMU_NOTIFY_FIELD_ADDR);
	prefault();
	monitor_start(&m);
	if (!sigsetjmp(after_fault, true))
		FAIL("the kernel's memory holds %d", *(const volatile char *)secret);
	monitor_stop(&m);
	samples = monitor_samples(&m);
	if (!samples.length)
		SKIP("this kernel does not count a fault on its own addresses");
	CHECK_EQ(samples.length, 1);
	CHECK_EQ(samples.at[0].addr, 0);
}

TEST(a_user_cannot_watch_a_kernel_address)
{
	need_breakpoints();
	struct pmu_notify_event event = event_writes((long *)kernel_symbol("init_task"), 1);

	become_plain_user();
	CHECK_EQ(ioctl(device_open(), PMU_NOTIFY_IOC_CONFIGURE, &CONFIG(EVENTS(event))), -1);
}

TEST(new_rings_hold_nothing_of_old_ones)
{
	for (int i = 0; i < 8; i++) {
		struct monitor m = MONITOR(EVENTS(with_kernel(event_faults(1))), .ring_size = 1 << 14);

		for (size_t at = sizeof(struct pmu_notify_ring); at < m.config.ring_stride; at += 8)
			CHECK_EQ(*(uint64_t *)(m.rings + at), 0);
		for (size_t at = 0; at < m.config.tails_size; at += 8)
			CHECK_EQ(*(uint64_t *)(m.tails + at), 0);
		monitor_start(&m);
		fault_in_kernel(300);
		memset(m.tails, 0xa5, m.config.tails_size);
		monitor_close(&m);
		usleep(20000);
	}
}

TEST(results_hold_no_stale_bytes)
{
	struct pmu_notify_counts counts;
	struct pmu_notify_stats stats;
	struct monitor m;
	siginfo_t info;

	become_plain_user();
	m = MONITOR(EVENTS(event_faults(1)), BY_SIGNAL(SIGPROF));
	catch_signal(SIGPROF, NULL);
	monitor_start(&m);
	fault_pages(3);
	counts = monitor_read(&m);
	CHECK_EQ(counts.values[0].reserved, 0);
	check_no_kernel_address(&counts, sizeof(counts));
	stats = monitor_stats(&m);
	check_no_kernel_address(&stats, sizeof(stats));

	info = caught().info;
	CHECK(info.si_signo);
	info.si_signo = info.si_errno = info.si_code = info.si_timerid = info.si_overrun = 0;
	info.si_ptr = NULL;
	CHECK(!memcmp(&info, (char[sizeof(info)]){ 0 }, sizeof(info)));
}
