// SPDX-License-Identifier: MIT OR Apache-2.0
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "injection.h"
#include "machine.h"
#include "regions.h"

static _Thread_local int file;
static _Thread_local sigset_t mask;

/* The kind is "require" or "reject". It applies to calls with such code anywhere on their stack. */
static void filter_stacks(const char *kind, struct extent code)
{
	static const char *const faults[] = { "failslab", "fail_page_alloc", "fail_usercopy" };
	char start[20], end[20];

	sprintf(start, "%#lx", code.start);
	sprintf(end, "%#lx", code.end);
	for (size_t i = 0; i < LENGTH(faults); i++) {
		write_text(start, "/sys/kernel/debug/%s/%s-start", faults[i], kind);
		write_text(end, "/sys/kernel/debug/%s/%s-end", faults[i], kind);
	}
}

bool injection_prepare(void)
{
	static const char *const settings[] = {
		"failslab/verbose", "failslab/ignore-gfp-wait",
		"fail_page_alloc/verbose", "fail_page_alloc/ignore-gfp-wait",
		"fail_page_alloc/ignore-gfp-highmem", "fail_page_alloc/min-order",
		"fail_usercopy/verbose",
	};

	if (access("/sys/kernel/debug/fail_usercopy/reject-start", F_OK))
		return false;
	for (size_t i = 0; i < LENGTH(settings); i++)
		write_text("0", "/sys/kernel/debug/%s", settings[i]);
	filter_stacks("require", (struct extent){ 0, UINT64_MAX });
	return true;
}

void injection_only_under(const char *function)
{
	filter_stacks("require", symbol_extent(function));
}

void injection_spare_probes(void)
{
	struct monitor m = MONITOR(EVENTS(all_faults()), ON_CPUS(0x1));

	CHECK_CALL(m.fd, ATTACH, &ATTACH(REGIONS(function("kernel_power_off")), .max_sleepers = 1));
	filter_stacks("reject", symbol_extent("objpool_init"));
}

void injection_begin(unsigned int nth)
{
	char text[16];
	int size = sprintf(text, "%u", nth);
	sigset_t all;

	/* A failure in the copy of a signal's frame would be a SIGSEGV. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	file = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	CHECK_GE(file, 0);
	CHECK_EQ(write(file, text, size), size);
}

bool injection_end(void)
{
	int error = errno;
	char left[16] = "";
	bool came;

	/* The failure can fall on these copies too, and then it did not come earlier. */
	came = pread(file, left, sizeof(left) - 1, 0) > 0 && !atoi(left);
	if (!came && pwrite(file, "0", 1, 0) != 1)
		CHECK_EQ(pwrite(file, "0", 1, 0), 1);
	close(file);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	errno = error;
	return came;
}
