// SPDX-License-Identifier: MIT OR Apache-2.0
/* What goes on while the probes are in place. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"
#include "stock.h"
#include "sweep.h"
#include "worker.h"
#include "workload.h"

static struct monitor fprobe;
static int kretprobe;
static uint64_t loads;

struct pmu_notify_event sweep_event(void)
{
	return have_cycles() ? with_kernel(event_cycles(0)) : all_faults();
}

static void ignore(int number)
{
	(void)number;
}

static void echo(int to, int from)
{
	char bytes[256] = "";

	CHECK_EQ(write(to, bytes, sizeof(bytes)), sizeof(bytes));
	CHECK_EQ(read(from, bytes, sizeof(bytes)), sizeof(bytes));
	close(to);
	close(from);
}

static void run_a_program(size_t unused)
{
	(void)unused;
	CHECK_GE(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO), 0);
	execlp("cat", "cat", "/proc/self/stat", "/proc/self/maps", NULL);
	FAIL("cannot run cat");
}

void mixed_load(void)
{
	struct pmu_notify_event event = sweep_event();
	int ends[2];

	event.period = have_cycles() ? 10000000 : 10;
	struct monitor profiler = MONITOR(EVENTS(event), .ring_size = 1 << 16,
					  .fields = PMU_NOTIFY_FIELD_KERNEL_STACK);

	monitor_start(&profiler);
	ends[0] = creat("/tmp/sweep", 0600);
	echo(ends[0], open("/tmp/sweep", O_RDONLY));
	CHECK_EQ(unlink("/tmp/sweep"), 0);
	CHECK_EQ(pipe(ends), 0);
	echo(ends[1], ends[0]);
	CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	echo(ends[1], ends[0]);
	fault_pages(20);
	signal(SIGUSR1, ignore);
	raise(SIGUSR1);
	usleep(5000);
	in_child(run_a_program, 0);
	monitor_stop(&profiler);
	monitor_close(&profiler);
	loads++;
}

void start_rivals(void)
{
	fprobe = regions_start(all_faults(), ATTACH(REGIONS(function("vfs_read"))));
	tracing_append("kprobe_events", "r:sweep/rival vfs_write\n");
	kretprobe = stock_open(stock_attr(event_tracepoint("sweep/rival", 0)), 0, -1);
	stock_enable(kretprobe);
}

/* Each load reads three times and writes three times, at the least. */
void check_rivals(void)
{
	monitor_stop(&fprobe);
	CHECK_GE(region_result(&fprobe, 0, 0).total.passes, 3 * loads);
	CHECK_GE(stock_read(kretprobe).count, 3 * loads);
	close(kretprobe);
	tracing_append("kprobe_events", "-:sweep/rival\n");
}
