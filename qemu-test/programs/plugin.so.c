// SPDX-License-Identifier: MIT OR Apache-2.0
// CFLAGS: -fPIC
/* A plugin that has a handler for a moment. */
#include <pmu_notify.h>

static void ignore(const struct pmu_notify_sample *sample, void *arg)
{
	(void)sample, (void)arg;
}

/* Asks for a signal, or with 0 for any. Returns the one that it got, or -1. */
int plugin_run(int signal)
{
	struct pmu_notify_options options = {
		.size = sizeof(options),
		.mode = PMU_NOTIFY_MODE_IMMEDIATE,
		.events = "page-faults:u",
		.handler = ignore,
		.signal = signal,
	};
	struct pmu_notify *monitor = pmu_notify_open(&options);

	signal = pmu_notify_signal(monitor);
	return pmu_notify_start(monitor, 0) || pmu_notify_unregister(monitor) ? -1 : signal;
}
