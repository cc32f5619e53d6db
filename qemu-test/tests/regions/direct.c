// SPDX-License-Identifier: MIT OR Apache-2.0
/* Direct calls from another module. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "../../modules/client/client.h"
#include "machine.h"
#include "regions.h"
#include "workload.h"

/* PMU_NOTIFY_HANDLER_DEFERRED, which only kernel code sees. */
#define DEFERRED 1

static struct client_argument last;

static int client_open(void)
{
	static bool loaded;
	int fd;

	if (!loaded)
		module_load("client", "");
	loaded = true;
	fd = open("/dev/client", O_RDWR | O_CLOEXEC);
	CHECK_GE(fd, 0);
	pin_to_cpu(0);
	prefault();
	return fd;
}

/* Gives the call's result as the kernel has it. */
static int call(int fd, enum client_call what, struct client_argument argument)
{
	int result;

	last = argument;
	result = ioctl(fd, what, &last);
	return result < 0 ? -errno : result;
}

#define CLIENT(fd, what, ...) call(fd, CLIENT_##what, (struct client_argument){ __VA_ARGS__ })

static struct pmu_notify_event getppids(uint64_t period)
{
	return event_tracepoint(GETPPID_TRACEPOINT, period);
}

TEST(a_module_makes_a_monitor_of_its_own)
{
	int fd = client_open();
	uint64_t before;

	CHECK_EQ(CLIENT(fd, CREATE, .events = { all_faults(), getppids(0) }, .number = 2), 0);
	CHECK_EQ(CLIENT(fd, READ, .number = 16), 2);
	before = last.values[1];
	CHECK_EQ(CLIENT(fd, START), 0);
	fault_pages(40);
	call_getppid(7);
	CHECK_EQ(CLIENT(fd, STOP), 2);
	CHECK(last.values[0] == 40 && last.values[1] == 7);
	CHECK_EQ(CLIENT(fd, READ, .number = 2), 2);
	CHECK_EQ(last.values[1] - before, 7);
	CHECK_EQ(CLIENT(fd, READ, .number = 1, .values[1] = 99), 1);
	CHECK_EQ(last.values[1], 99);

	CHECK_EQ(CLIENT(fd, STOP), -EINVAL);
	CHECK_EQ(last.values[0], PMU_NOTIFY_NO_VALUE);
	CHECK_EQ(CLIENT(fd, SET_HANDLER), -EINVAL);
	CHECK_EQ(CLIENT(fd, CREATE), -EINVAL);
	CHECK_EQ(CLIENT(fd, CREATE, .events = { { .type = PERF_TYPE_SOFTWARE, .config = 999 } },
			.number = 1), -ENOENT);
	close(fd);
}

TEST(an_interval_has_64_bits)
{
	/* x86 counts no cycles while it halts, and its registers have 48 bits. */
	struct pmu_notify_event cycles = with_kernel(test_emulated_x86_pmu() ? event_clock(0) :
									       event_cycles(0));
	uint64_t least = UINT64_MAX;
	int fd;

	/* The emulator skips idle time, and counts its cycles. arm64's register wraps twice. */
	need_icount();
	fd = client_open();
	CHECK_EQ(CLIENT(fd, CREATE, .events = { cycles, exact_instructions() }, .number = 2), 0);
	CHECK_EQ(CLIENT(fd, START), 0);
	sleep(10);
	CHECK_EQ(CLIENT(fd, STOP), 2);
	CHECK_NEAR(last.values[0], 10005e6, 5e6);

	/* An interval also has whatever else runs on its CPU. */
	for (int try = 0; try < 5; try++) {
		CHECK_EQ(CLIENT(fd, START), 0);
		spin(1000000);
		CHECK_EQ(CLIENT(fd, STOP), 2);
		least = last.values[1] < least ? last.values[1] : least;
	}
	CHECK_NEAR(least, 1010000, 10000);
	close(fd);
}

#define NAME(text) &ARGUMENT(name, .name = text)

TEST(a_module_finds_a_named_monitor)
{
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
	int fd = client_open();

	CHECK_EQ(CLIENT(fd, FIND, .name = "mine"), -ENOENT);
	CHECK_CALL(m.fd, SET_NAME, NAME("mine"));
	CHECK_EQ(CLIENT(fd, FIND, .name = "min"), -ENOENT);
	CHECK_EQ(CLIENT(fd, FIND, .name = "mine"), 0);
	CHECK_EQ(CLIENT(fd, START), -ENODATA);

	monitor_start(&m);
	CHECK_EQ(CLIENT(fd, START), 0);
	fault_pages(40);
	CHECK_EQ(CLIENT(fd, STOP), 1);
	CHECK_EQ(last.values[0], 40);

	CHECK_EQ(CLIENT(fd, START), 0);
	monitor_stop(&m);
	monitor_start(&m);
	CHECK_EQ(CLIENT(fd, STOP), -ESTALE);

	CHECK_EQ(CLIENT(fd, START), 0);
	monitor_close(&m);
	CHECK_EQ(CLIENT(fd, STOP), -ENODATA);
	CHECK_EQ(CLIENT(fd, READ, .number = 1), -ENODATA);
	CHECK_EQ(CLIENT(fd, FIND, .name = "mine"), -ENOENT);
	close(fd);
}

TEST(names_and_deliveries_that_are_refused)
{
	struct monitor a = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
	struct monitor b = MONITOR(EVENTS(all_faults()), ON_ALL_CPUS);
	struct pmu_notify_name full = ARGUMENT(name);
	uint32_t kernel = PMU_NOTIFY_DELIVERY_KERNEL;
	int fd = device_open();

	memset(full.name, 'x', sizeof(full.name));
	CHECK_REFUSED(a.fd, SET_NAME, &full, EINVAL, NAME, -1);
	CHECK_REFUSED(a.fd, SET_NAME, NAME(""), EINVAL, NAME, -1);
	CHECK_REFUSED(a.fd, SET_NAME, NAME("a b"), EINVAL, NAME, -1);
	CHECK_REFUSED(a.fd, SET_NAME, NAME("a\0b"), EINVAL, NAME, -1);
	CHECK_REFUSED(MONITOR(EVENTS(all_faults())).fd, SET_NAME, NAME("a"), EINVAL, TARGET, -1);
	CHECK_CALL(a.fd, SET_NAME, NAME("a"));
	CHECK_REFUSED(a.fd, SET_NAME, NAME("b"), EINVAL, NAME, -1);
	CHECK_REFUSED(b.fd, SET_NAME, NAME("a"), EEXIST, NAME_TAKEN, -1);
	monitor_teardown(&a);
	CHECK_CALL(b.fd, SET_NAME, NAME("a"));

	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(1)), .delivery = kernel), EINVAL,
		      TARGET, -1);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(0)), ON_ALL_CPUS, .delivery = kernel),
		      EINVAL, NO_PERIOD, -1);
	CHECK_REFUSED(fd, CONFIGURE, &CONFIG(EVENTS(event_faults(1)), ON_ALL_CPUS, .delivery = kernel,
					     .ring_size = 1 << 16), EINVAL, DELIVERY, -1);
}

TEST_SMP(an_interval_stays_on_its_cpu)
{
	int fd = client_open();

	CHECK_EQ(CLIENT(fd, CREATE, .events = { getppids(0) }, .number = 1), 0);
	CHECK_EQ(CLIENT(fd, START), 0);
	pin_to_cpu(1);
	call_getppid(5);
	pin_to_cpu(0);
	call_getppid(2);
	CHECK_EQ(CLIENT(fd, STOP), 1);
	CHECK_EQ(last.values[0], 2);
	CHECK_EQ(CLIENT(fd, START), 0);
	pin_to_cpu(1);
	CHECK_EQ(CLIENT(fd, STOP), -EXDEV);
	close(fd);
}

static void check_handler(uint64_t flags)
{
	struct monitor m = MONITOR(EVENTS(all_faults(), getppids(10)), ON_ALL_CPUS,
				   .delivery = PMU_NOTIFY_DELIVERY_KERNEL);
	int fd = client_open(), rival = client_open();
	struct pmu_notify_stats stats;

	CHECK_CALL(m.fd, SET_NAME, NAME("feed"));
	CHECK_EQ(CLIENT(fd, FIND, .name = "feed"), 0);
	CHECK_EQ(CLIENT(rival, FIND, .name = "feed"), 0);
	monitor_start(&m);
	call_getppid(30);
	CHECK_EQ(CLIENT(fd, SET_HANDLER, .number = 1 << 9), -EINVAL);
	CHECK_EQ(CLIENT(fd, SET_HANDLER, .number = flags), 0);
	CHECK_EQ(CLIENT(rival, SET_HANDLER), -EBUSY);
	call_getppid(1000);

	/* The put waits for the handler, which has then heard of everything. */
	CHECK_EQ(CLIENT(fd, PUT), 0);
	CHECK_EQ(last.seen.overflows, 100);
	CHECK_EQ(last.seen.slept, flags ? last.seen.calls : 0);
	CHECK(flags ? last.seen.calls <= 100 : last.seen.calls == 100);
	CHECK(last.seen.counter == 1 && last.seen.cpu == 0 && last.seen.read == 1);
	CHECK_EQ(last.seen.pid, getpid());
	call_getppid(20);
	CHECK_EQ(CLIENT(fd, SEEN), 0);
	CHECK_EQ(last.seen.overflows, 100);

	CHECK_EQ(CLIENT(rival, SET_HANDLER), 0);
	call_getppid(10);
	monitor_stop(&m);
	stats = monitor_check_identity(&m);
	CHECK(stats.delivered == 101 && stats.lost == 3 + 2);
	close(fd);
	close(rival);
}

TEST(a_handler_in_the_interrupt)
{
	check_handler(0);
}

TEST(a_handler_that_sleeps)
{
	check_handler(DEFERRED);
}

/* The way to the workqueue is an interrupt too, so one for each overflow would never end. */
TEST(a_handler_that_sleeps_on_the_end_of_every_interrupt)
{
	int fd;

#ifdef __x86_64__
	SKIP("perf refuses to sample the end of an irq_work here");
#endif
	fd = client_open();
	CHECK_EQ(CLIENT(fd, CREATE, .events = { event_tracepoint("irq/irq_handler_exit", 1) }, .number = 1), 0);
	CHECK_EQ(CLIENT(fd, SET_HANDLER, .number = DEFERRED), 0);
	while (!CLIENT(fd, SEEN) && last.seen.calls < 5)
		usleep(1000);
	CHECK_EQ(CLIENT(fd, PUT), 0);
	CHECK_GT(last.seen.overflows, last.seen.calls);
	close(fd);
}

TEST(a_handler_in_the_pmu_interrupt_can_read_but_not_start)
{
	int fd;

	need_cycle_overflows();
	fd = client_open();
	CHECK_EQ(CLIENT(fd, CREATE, .events = { event_cycles(1000000) }, .number = 1), 0);
	CHECK_EQ(CLIENT(fd, SET_HANDLER), 0);
	while (!CLIENT(fd, SEEN) && last.seen.calls < 10)
		spin(3000000);
	CHECK_EQ(CLIENT(fd, PUT), 0);
	CHECK_EQ(last.seen.read, 1);
	CHECK_EQ(last.seen.start, -EBUSY);
	if (test_icount())
		CHECK(in_spin(last.seen.ip));
	if (overflows_are_nmis())
		CHECK_EQ(last.seen.in_nmi, last.seen.calls);
	close(fd);
}

TEST(handlers_in_rust)
{
	/* It checks its own results as it loads. */
	module_load("rusty_client", "");
	module_unload("rusty_client");
}
