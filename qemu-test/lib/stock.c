// SPDX-License-Identifier: MIT OR Apache-2.0
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stock.h"

struct perf_event_attr stock_attr(struct pmu_notify_event event)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = event.type,
		.config = event.config,
		.config1 = event.config1,
		.config2 = event.config2,
		.bp_type = event.bp_type,
		.precise_ip = event.precise_ip,
		.sample_period = event.period,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_user = !!(event.exclude & PMU_NOTIFY_EXCLUDE_USER),
		.exclude_kernel = !!(event.exclude & PMU_NOTIFY_EXCLUDE_KERNEL),
		.exclude_hv = !!(event.exclude & PMU_NOTIFY_EXCLUDE_HV),
	};
}

int stock_try_open(struct perf_event_attr attr, int pid, int cpu)
{
	return syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int stock_open(struct perf_event_attr attr, int pid, int cpu)
{
	int fd = stock_try_open(attr, pid, cpu);

	CHECK_GE(fd, 0);
	return fd;
}

bool stock_has(struct pmu_notify_event event)
{
	struct perf_event_attr attr = stock_attr(event);
	int fd;

	attr.disabled = 1;
	fd = stock_try_open(attr, 0, -1);
	errno = 0;
	return fd >= 0 && !close(fd);
}

void stock_enable(int fd)
{
	CHECK_EQ(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), 0);
}

void stock_disable(int fd)
{
	CHECK_EQ(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0), 0);
}

struct pmu_notify_value stock_read(int fd)
{
	struct pmu_notify_value value = { 0 };

	CHECK_EQ(read(fd, &value, sizeof(value)), offsetof(struct pmu_notify_value, state));
	return value;
}

struct perf_event_mmap_page *stock_map(int fd, size_t size)
{
	void *ring = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(ring != MAP_FAILED);
	return ring;
}

void stock_close(int fd, struct perf_event_mmap_page *ring)
{
	CHECK_EQ(munmap(ring, getpagesize() + ring->data_size), 0);
	CHECK_EQ(close(fd), 0);
}

struct tally stock_drain(struct perf_event_mmap_page *ring)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
	const char *data = (const char *)ring + ring->data_offset;
	uint64_t tail = ring->data_tail, mask = ring->data_size - 1;
	struct tally tally = { 0 };

	while (tail < head) {
		const struct perf_event_header *record = (const void *)(data + (tail & mask));

		if (record->type == PERF_RECORD_SAMPLE)
			tally.samples++;
		else if (record->type == PERF_RECORD_LOST)
			tally.lost += *(const uint64_t *)(data + ((tail + 16) & mask));
		else
			tally.others++;
		tail += record->size;
	}
	__atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
	return tally;
}
