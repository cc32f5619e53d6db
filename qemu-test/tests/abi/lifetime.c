// SPDX-License-Identifier: MIT OR Apache-2.0
/* Teardown, the last close, and unloading. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define RING (1 << 16)

static long users(void)
{
	return read_number("/sys/module/pmu_notify/refcnt");
}

static int unload(void)
{
	return syscall(SYS_delete_module, "pmu_notify", O_NONBLOCK);
}

static void load(void)
{
	char path[256];
	int fd;

	snprintf(path, sizeof(path), "%s/pmu_notify.ko", getenv("MODULES"));
	fd = open(path, O_RDONLY | O_CLOEXEC);
	CHECK_EQ(syscall(SYS_finit_module, fd, "", 0), 0);
	close(fd);
}

static void need_own_module(void)
{
	if (test_native())
		SKIP("this machine's module must stay loaded");
}

static void sample_something(uint32_t target)
{
	struct monitor m = MONITOR(EVENTS(event_faults(1)), .target = target, .ring_size = getpagesize());

	monitor_start(&m);
	fault_pages(1);
	CHECK_GT(monitor_stats(&m).recorded, 0);
	monitor_close(&m);
}

TEST(a_teardown_ends_it_though_a_child_holds_the_file)
{
	FOR_THREAD_AND_PROCESS(target) {
		struct monitor m = MONITOR(EVENTS(event_faults(1)), .target = target, .ring_size = RING);
		struct worker holder = worker_process();
		char buffer[256];

		prefault();
		monitor_start(&m);
		fault_pages(5);
		monitor_teardown(&m);
		fault_pages(9);
		CHECK_EQ(monitor_poll(&m, 0), POLLHUP);
		CHECK_EQ(read(m.fd, buffer, sizeof(buffer)), 0);
		CHECK_EQ(monitor_drain(&m, NULL, NULL).samples, 5);
		worker_end(&holder);
	}
}

/* Starts monitors of cycles until the PMU is full. Returns how many fitted. */
static int fill_pmu(struct monitor *all)
{
	for (int i = 0; i < 32; i++) {
		all[i] = (struct monitor){ .fd = device_open() };
		if (ioctl(all[i].fd, PMU_NOTIFY_IOC_CONFIGURE, &CONFIG(EVENTS(event_cycles(0))))) {
			CHECK_EQ(errno, EBUSY);
			return i;
		}
		monitor_start(&all[i]);
	}
	SKIP("this PMU has more than 32 counters");
}

TEST(a_teardown_or_a_close_frees_the_hardware_at_once)
{
	struct monitor all[32];
	int room;

	need_cycles();
	room = fill_pmu(all);
	CHECK_GT(room, 0);
	for (int i = 0; i < room; i++) {
		if (i % 2)
			monitor_teardown(&all[i]);
		else
			monitor_close(&all[i]);
	}
	CHECK_EQ(fill_pmu(all), room);
}

static void watch_everything(size_t unused)
{
	(void)unused;
	for (uint32_t target = 0; target < 3; target++) {
		struct monitor m = MONITOR(EVENTS(event_faults(1), event_time(500000)), .ring_size = RING,
					   .target = target < 2 ? target : PMU_NOTIFY_TARGET_ALL_CPUS);

		monitor_start(&m);
	}
}

TEST(an_owner_that_is_killed_leaves_nothing)
{
	long before = users();
	struct worker w = worker_process();

	worker_run(&w, watch_everything, 0);
	CHECK_GT(users(), before);
	worker_begin(&w, fault_pages, SIZE_MAX);
	usleep(20000);
	kill(w.pid, SIGKILL);
	CHECK_EQ(waitpid(w.pid, NULL, 0), w.pid);
	while (users() != before)
		usleep(1000);
}

TEST(the_module_stays_while_a_file_or_a_mapping_is_open)
{
	struct monitor m;
	int fd;

	need_own_module();
	fd = device_open();
	CHECK_ERRNO(unload(), EWOULDBLOCK);
	m = monitor_configure(fd, CONFIG(EVENTS(event_faults(1)), ON_PROCESS, .ring_size = RING));
	monitor_start(&m);
	close(fd);
	CHECK_ERRNO(unload(), EWOULDBLOCK);
	m.fd = dup(0);
	monitor_close(&m);

	CHECK_EQ(unload(), 0);
	CHECK_ERRNO(access(PMU_NOTIFY_DEVICE, F_OK), ENOENT);
	in_child(fault_pages, 10);
	load();
	sample_something(PMU_NOTIFY_TARGET_PROCESS);
}

/* The allocator keeps some empty slabs, more after a burst, unless it is told not to. */
static long kilobytes_in_use(void)
{
	glob_t caches;

	if (!glob("/sys/kernel/slab/*/shrink", 0, NULL, &caches)) {
		for (size_t i = 0; i < caches.gl_pathc; i++)
			write_text("1", "%s", caches.gl_pathv[i]);
		globfree(&caches);
	}
	return kernel_kilobytes();
}

static void check_memory_stays_flat(void (*cycle)(int i), int cycles, long margin)
{
	long before;

	if (!access("/sys/kernel/debug/kmemleak", F_OK))
		SKIP("this kernel holds on to freed memory, and finds leaks by itself");
	for (int i = 0; i < cycles / 20; i++)
		cycle(i);
	usleep(200000);
	before = kilobytes_in_use();
	for (int i = 0; i < cycles; i++)
		cycle(i);
	/* Some of it is freed only after a grace period. */
	for (int i = 0; i < 30 && kilobytes_in_use() > before + margin; i++)
		usleep(100000);
	CHECK_LE(kilobytes_in_use(), before + margin);
}

static void open_start_close(int i)
{
	const uint32_t targets[] = { PMU_NOTIFY_TARGET_PROCESS, PMU_NOTIFY_TARGET_ALL_CPUS };

	sample_something(i % 10 < 2 ? targets[i % 10] : PMU_NOTIFY_TARGET_THREAD);
}

TEST(ten_thousand_monitors_leave_memory_flat)
{
	need_own_module();
	test_timeout(1200);
	check_memory_stays_flat(open_start_close, 10000, 256);
}

static void reload(int i)
{
	sample_something(i % 2);
	CHECK_EQ(unload(), 0);
	load();
}

TEST(two_hundred_reloads_leave_memory_flat)
{
	need_own_module();
	test_timeout(600);
	check_memory_stays_flat(reload, 200, 256);
}
