// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A 32-bit caller: samples its own page faults into a ring and by signal. The
 * exit status is 0, or the line of the check that failed.
 */
#include <linux/perf_event.h>
#include <linux/pmu_notify.h>

#define EXPECT(condition) ((condition) ? 0 : call(EXIT, __LINE__, 0, 0, 0))
#define PAGES 20

/* These numbers are the same on arm and i386. */
enum { EXIT = 1, READ = 3, OPEN = 5, GETPID = 20, IOCTL = 54, RT_SIGACTION = 174, MMAP2 = 192 };
enum { O_RDWR = 2, PROT_READ = 1, MAP_SHARED = 1, SIGPROF = 27, SA_SIGINFO = 4, SI_TIMER = -2 };

struct siginfo {
	int signo, error, code, timerid, overrun;
	unsigned long pointer;
};

struct sigaction {
	void (*handler)(int number, struct siginfo *info);
	unsigned long flags, restorer, mask[2];
};

#ifdef __arm__
__attribute__((naked)) static long call6(long a, long b, long c, long d, long e, long f, long number)
{
	__asm__("push {r4-r7}; add r7, sp, #16; ldm r7, {r4, r5, r7}; svc 0; pop {r4-r7}; bx lr");
}

__attribute__((naked)) static void touch(volatile char *at)
{
	__asm__("strb r0, [r0]; bx lr");
}
#else
__attribute__((naked, regparm(0), used)) static long call6(long a, long b, long c, long d, long e, long f,
							   long number)
{
	__asm__("push %ebx; push %esi; push %edi; push %ebp\n"
		"mov 20(%esp), %ebx; mov 24(%esp), %ecx; mov 28(%esp), %edx; mov 32(%esp), %esi\n"
		"mov 36(%esp), %edi; mov 40(%esp), %ebp; mov 44(%esp), %eax; int $0x80\n"
		"pop %ebp; pop %edi; pop %esi; pop %ebx; ret");
}

__attribute__((naked, regparm(1), used)) static void touch(volatile char *at)
{
	__asm__("movb %al, (%eax); ret");
}
#endif

static long call(long number, long a, long b, long c, long d)
{
	return call6(a, b, c, d, 0, 0, number);
}

static volatile int touches_heard;

static void handle(int number, struct siginfo *info)
{
	EXPECT(number == SIGPROF && info->code == SI_TIMER && info->timerid == 77);
	EXPECT((info->error & PMU_NOTIFY_SI_MAGIC_MASK) == PMU_NOTIFY_SI_MAGIC);
	touches_heard += info->pointer == (unsigned long)touch;
}

static struct sigaction action = { .handler = handle, .flags = SA_SIGINFO };
static struct pmu_notify_event event = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_PAGE_FAULTS,
	.exclude = PMU_NOTIFY_EXCLUDE_KERNEL,
	.period = 1,
};
static struct pmu_notify_config config = {
	.call.size = sizeof(config),
	.event_size = sizeof(event),
	.ring_size = 1 << 16,
	.fields = PMU_NOTIFY_FIELD_ADDR | PMU_NOTIFY_FIELD_USER_STACK,
	.delivery = PMU_NOTIFY_DELIVERY_SIGNAL,
	.signal = SIGPROF,
	.signal_id = 77,
};
static struct pmu_notify_call start = { .size = sizeof(start) };
static struct pmu_notify_counts counts = { .call.size = sizeof(counts) };
static volatile char pages[PAGES][4096] __attribute__((aligned(4096)));
static __u64 records[1024];

/* Returns how many records are of touch(), having checked them. */
static int touches_recorded(long size)
{
	int touches = 0;

	for (char *at = (char *)records; at < (char *)records + size;) {
		const struct pmu_notify_record_sample *sample = (void *)at;
		const __u64 *parts = (void *)(sample + 1);

		if (sample->ip == (unsigned long)touch) {
			EXPECT(sample->pid == (__u32)call(GETPID, 0, 0, 0, 0));
			EXPECT(parts[0] == (unsigned long)pages[touches++]);
			EXPECT(parts[1] >= 1 && parts[2] == sample->ip);
		}
		at += sample->record.size;
	}
	return touches;
}

void _start(void)
{
	long fd = call(OPEN, (long)PMU_NOTIFY_DEVICE, O_RDWR, 0, 0), size;
	const struct pmu_notify_ring *ring;

	EXPECT(call(RT_SIGACTION, SIGPROF, (long)&action, 0, 8) == 0);
	config.events = (unsigned long)&event;
	EXPECT(call(IOCTL, fd, PMU_NOTIFY_IOC_CONFIGURE, (long)&config, 0) < 0);
	EXPECT(config.call.reason == PMU_NOTIFY_REASON_COUNTERS);
	config.nr_events = 1;
	EXPECT(call(IOCTL, fd, PMU_NOTIFY_IOC_CONFIGURE, (long)&config, 0) == 0);
	ring = (void *)call6(0, config.ring_stride, PROT_READ, MAP_SHARED, fd,
			     PMU_NOTIFY_MMAP_RINGS / 4096, MMAP2);
	EXPECT((unsigned long)ring < -4096UL && ring->data_size == config.ring_size);

	EXPECT(call(IOCTL, fd, PMU_NOTIFY_IOC_START, (long)&start, 0) == 0);
	for (int i = 0; i < PAGES; i++)
		touch(pages[i]);
	EXPECT(call(IOCTL, fd, PMU_NOTIFY_IOC_STOP, (long)&counts, 0) == 0);

	EXPECT(counts.values[0].count >= PAGES && counts.values[0].count < 2 * PAGES);
	EXPECT(touches_heard == PAGES);
	size = call(READ, fd, (long)records, sizeof(records), 0);
	EXPECT(size > 0 && ring->head == (unsigned long)size);
	EXPECT(touches_recorded(size) == PAGES);
	call(EXIT, 0, 0, 0, 0);
}
