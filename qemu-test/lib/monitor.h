/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Monitors, over the UAPI header alone. A call that goes wrong fails the test.
 *
 *	struct monitor m = MONITOR(EVENTS(event_faults(1)), .ring_size = 1 << 16);
 *
 *	monitor_start(&m);
 *	fault_pages(100);
 *	CHECK_EQ(monitor_stop(&m).values[0].count, 100);
 *	CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 100);
 *	monitor_check_identity(&m);
 */
#ifndef MONITOR_H
#define MONITOR_H

#include <linux/perf_event.h>
#include <linux/pmu_notify.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "test.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Events in user mode. A period of 0 only counts. */
struct pmu_notify_event event_user(uint32_t type, uint64_t config, uint64_t period);
struct pmu_notify_event event_faults(uint64_t period);
struct pmu_notify_event event_cycles(uint64_t period);
struct pmu_notify_event event_instructions(uint64_t period);
struct pmu_notify_event event_clock(uint64_t period);
struct pmu_notify_event event_dtlb_misses(uint64_t period);
struct pmu_notify_event event_writes(const volatile long *watched, uint64_t period);

/* Cycles, or the clock on a machine without them. */
struct pmu_notify_event event_time(uint64_t period);

/* Events in every mode. A tracepoint's name is like "sched/sched_switch". */
struct pmu_notify_event with_kernel(struct pmu_notify_event event);
struct pmu_notify_event event_switches(uint64_t period);
struct pmu_notify_event event_tracepoint(const char *name, uint64_t period);

/* The argument of an ioctl, with its size set: ARGUMENT(budget, .overflows = 1). */
#define ARGUMENT(type, ...) \
	((struct pmu_notify_##type){ .call.size = sizeof(struct pmu_notify_##type), __VA_ARGS__ })
#define CALL(...) \
	((struct pmu_notify_call){ .size = sizeof(struct pmu_notify_call), __VA_ARGS__ })
#define CONFIG(...) ARGUMENT(config, .event_size = sizeof(struct pmu_notify_event), __VA_ARGS__)

/* Fields for CONFIG(). What they point to lasts until the end of the block. */
#define EVENTS(...)							\
	.events = (uintptr_t)(struct pmu_notify_event[]){ __VA_ARGS__ },	\
	.nr_events = LENGTH(((struct pmu_notify_event[]){ __VA_ARGS__ }))
#define ON_CPUS(mask) \
	.target = PMU_NOTIFY_TARGET_CPUS, .cpus = (uintptr_t)&(uint64_t){ mask }, .cpus_size = 8
#define ON_ALL_CPUS .target = PMU_NOTIFY_TARGET_ALL_CPUS
#define ON_PROCESS .target = PMU_NOTIFY_TARGET_PROCESS
#define BY_SIGNAL(number) .delivery = PMU_NOTIFY_DELIVERY_SIGNAL, .signal = (number)

/* Runs a block for the calling thread as the target, then for its process. */
#define FOR_THREAD_AND_PROCESS(target) \
	for (uint32_t target = PMU_NOTIFY_TARGET_THREAD; target <= PMU_NOTIFY_TARGET_PROCESS; target++)

struct monitor {
	int fd;
	struct pmu_notify_config config;
	char *rings, *tails;
};

/* An open file of the device. */
extern const char *device_path;
int device_open(void);
struct pmu_notify_info device_info(void);
void need_breakpoints(void);

/* Configures an open file, and maps its rings if it has any. */
struct monitor monitor_configure(int fd, struct pmu_notify_config config);
#define MONITOR(...) monitor_configure(device_open(), CONFIG(__VA_ARGS__))
void monitor_map(struct monitor *m);
void monitor_close(struct monitor *m);

void monitor_start(const struct monitor *m);
void monitor_start_with(const struct monitor *m, uint32_t flags);
struct pmu_notify_counts monitor_stop(const struct monitor *m);
struct pmu_notify_counts monitor_read(const struct monitor *m);
void monitor_reset(const struct monitor *m);
void monitor_set_period(const struct monitor *m, uint32_t counter, uint64_t period);
void monitor_set_budget(const struct monitor *m, uint64_t overflows);
void monitor_leave(const struct monitor *m);
void monitor_teardown(const struct monitor *m);
struct pmu_notify_stats monitor_stats(const struct monitor *m);
struct pmu_notify_stats monitor_counter_stats(const struct monitor *m, uint32_t counter);

/* The first counter's count, which must be whole but for throttling. */
uint64_t monitor_count(const struct monitor *m);

/* Spins until the first counter has reached a count, however fast the machine. */
void monitor_spin_until(const struct monitor *m, uint64_t count);

/* What poll() reports within a time-out, which is in milliseconds. */
int monitor_poll(const struct monitor *m, int timeout);

/* Checks that a stopped monitor accounts for every overflow. Returns the totals. */
struct pmu_notify_stats monitor_check_identity(const struct monitor *m);

/* Makes a call, which must succeed. */
#define CHECK_CALL(fd, request, argument) \
	check_call(__FILE__, __LINE__, fd, PMU_NOTIFY_IOC_##request, argument, 0, 0, 0)

/* Makes a call, which must be refused in this way. The index is a counter, or -1. */
#define CHECK_REFUSED(fd, request, argument, error, reason, index)			\
	check_call(__FILE__, __LINE__, fd, PMU_NOTIFY_IOC_##request, argument, error,	\
		   PMU_NOTIFY_REASON_##reason, index)

void check_call(const char *file, int line, int fd, unsigned long request, void *argument,
		int error, uint32_t reason, int index);

/* Rings. */

struct tally {
	uint64_t samples, lost, others;
};

/* Sees each record but padding. */
typedef void record_visitor(const struct pmu_notify_record *record, void *arg);

const struct pmu_notify_ring *monitor_ring(const struct monitor *m, unsigned int ring);
uint64_t *monitor_tail(const struct monitor *m, unsigned int ring);

/* Empties the rings through their mapping, and checks the records' framing. */
struct tally monitor_drain(const struct monitor *m, record_visitor *visit, void *arg);

/* The same for the bytes that read() gave. */
struct tally records_walk(const void *bytes, size_t size, record_visitor *visit, void *arg);

struct words {
	uint64_t length;
	const __u64 *at;
};

struct sample {
	struct pmu_notify_record_sample head;
	uint64_t addr;
	struct words values, kernel_stack, user_stack;
};

/* Takes a sample apart, and checks that the parts fill it. They point into it. */
struct sample sample_parse(const struct pmu_notify_record *record);

struct samples {
	size_t length;
	struct sample *at;
	uint64_t lost;
};

/* Drains the rings into copies, which are never freed. */
struct samples monitor_samples(const struct monitor *m);

/* How many came from touch_pages() in a thread. */
size_t touches_by(struct samples samples, uint32_t tid);

#define FOR_EACH_SAMPLE(s, samples) \
	for (const struct sample *s = (samples).at; s < (samples).at + (samples).length; s++)

#endif
