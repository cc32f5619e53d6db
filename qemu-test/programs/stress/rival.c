// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stock perf, which takes the hardware counters that the monitors want. */
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "stock.h"
#include "stress.h"

static void run_the_command(void)
{
	/* It may fail, for CPUs go offline under it. */
	if (system(one_in(2) ? "perf stat -a -e cycles:D,cycles,cycles,faults sleep 0.2 2>/dev/null" :
			       "perf record -a -B -N --no-bpf-event --synth=no -F 100 -o /dev/null "
			       "sleep 0.2 2>/dev/null") < 0)
		FAIL("cannot run a shell");
}

void compete_for_counters(void)
{
	int cpu = below(get_nprocs_conf());

	linger(100);
	if (one_in(20))
		return run_the_command();
	for (int events = PICK(1, 3, 6, 8, 16); events; events--) {
		uint64_t period = PICK(0, 0, 5000000) * test_slowness();
		struct perf_event_attr attr = stock_attr(with_kernel(event_time(period)));

		if (one_in(8))
			cpu = below(get_nprocs_conf());
		attr.pinned = !one_in(4);
		if (stock_try_open(attr, -1, cpu) < 0)
			CHECK_EQ(errno, ENODEV);
	}
	linger(100);
}
