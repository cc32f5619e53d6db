// SPDX-License-Identifier: MIT OR Apache-2.0
/* Breakpoints whose registers somebody else has taken by the time that their events are made. */
#include <stdatomic.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"
#include "worker.h"

#define REGISTERS 4

static volatile long watched;
static atomic_bool taken;

static bool take_register(int cpu)
{
	struct perf_event_attr attr = stock_attr(event_writes(&watched, 0));

	return stock_try_open(attr, 0, cpu) >= 0;
}

static bool is_incomplete(const struct monitor *m)
{
	return monitor_read(m).values[0].state & PMU_NOTIFY_VALUE_INCOMPLETE;
}

static void take_registers(size_t count)
{
	while (count)
		count -= take_register(-1);
	taken = true;
}

/* A reset gives up a process's events, and makes them again. */
TEST_SMP(a_reset_that_loses_a_threads_register_marks_the_count)
{
	need_breakpoints();
	struct worker rival = worker_thread();
	struct monitor m = MONITOR(EVENTS(event_writes(&watched, 10)), ON_PROCESS);

	pin_to_cpu(0);
	worker_run(&rival, job_pin, 1);
	monitor_start(&m);
	CHECK(!is_incomplete(&m));
	worker_begin(&rival, take_registers, REGISTERS);
	while (!taken)
		monitor_reset(&m);
	monitor_reset(&m);
	CHECK(is_incomplete(&m));
}

TEST_SMP(a_reset_keeps_the_mark_of_a_cpu_that_has_no_register)
{
	need_breakpoints();
	set_cpu_online(2, false);
	struct monitor m = MONITOR(EVENTS(event_writes(&watched, 0)), ON_CPUS(0x6));

	monitor_start(&m);
	for (int i = 0; i < REGISTERS; i++)
		CHECK(take_register(2));
	set_cpu_online(2, true);
	while (!is_incomplete(&m))
		usleep(1000);
	monitor_reset(&m);
	CHECK(is_incomplete(&m));
}
