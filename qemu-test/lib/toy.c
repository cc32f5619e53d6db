// SPDX-License-Identifier: MIT OR Apache-2.0
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "toy.h"

static int device = -1;

static void close_device(void)
{
	close(device);
}

void toy_load(void)
{
	if (device >= 0)
		return;
	module_load("toy_pmu", "");
	device = open("/dev/toy_pmu", O_RDWR | O_CLOEXEC);
	CHECK_GE(device, 0);
	atexit(close_device);
}

struct pmu_notify_event event_toy(const char *pmu, enum toy_config config, uint64_t period)
{
	toy_load();
	return with_kernel(event_user(read_number("/sys/bus/event_source/devices/%s/type", pmu),
				      config, period));
}

void toy_count(size_t units)
{
	CHECK_EQ(ioctl(device, TOY_COUNT, units), 0);
}

void toy_run_guest(size_t microseconds)
{
	CHECK_EQ(ioctl(device, TOY_RUN_GUEST, microseconds), 0);
}
