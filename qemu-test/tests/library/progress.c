// SPDX-License-Identifier: MIT OR Apache-2.0
/* A handler at period 1 holds no thread in one place. A loop shows as a time-out. */
#include <fcntl.h>
#include <sys/mman.h>

#include "library.h"

static struct heard heard;

static void fault_and_note(const struct pmu_notify_sample *sample, void *arg)
{
	fault_pages(2);
	note(sample, arg);
}

/* Touches one address again and again. A file's page needs a retry each time. */
static void refault(char *page, int times)
{
	while (times--) {
		touch_pages(page, 1);
		CHECK_EQ(madvise(page, getpagesize(), MADV_DONTNEED), 0);
	}
}

static char *file_page(void)
{
	int file = open("file", O_RDWR | O_CREAT, 0600);
	char *page;

	CHECK_EQ(ftruncate(file, getpagesize()), 0);
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
	CHECK(page != MAP_FAILED);
	return page;
}

TEST_BOTH(a_loop_that_faults_at_one_address_is_still_heard)
{
	struct pmu_notify *monitor = on_every_fault(note, &heard);

	refault(fresh_pages(1), 1000);
	new_faults(1);
	CHECK_GE(heard.touches, 400);
	CHECK_EQ(stopped(monitor).overflows, heard.overflows);
}

/* Each monitor leaves out a signal at a repeated fault, and these do so in turns. */
TEST_BOTH(monitors_that_are_out_of_step_let_a_fault_through)
{
	struct pmu_notify *monitors[3];
	char *page = file_page();

	for (size_t i = 0; i < LENGTH(monitors); i++)
		monitors[i] = started(OPEN(MODE(IMMEDIATE), SCOPE(THREAD), .events = FAULTS,
					   .signal = SIGRTMIN + i, NOTE_IN(&heard)));
	for (size_t i = 0; i < LENGTH(monitors); i++) {
		block_signal(SIGRTMIN + i, true);
		refault(page, 1);
		block_signal(SIGRTMIN + i, false);
		new_faults(i);
		refault(page, 3);
	}
	for (size_t i = 0; i < LENGTH(monitors); i++)
		CHECK_GT(stopped(monitors[i]).delivered, 0);
}

TEST_BOTH(a_handler_that_faults_lets_a_fault_through)
{
	struct pmu_notify *monitor = on_every_fault(fault_and_note, &heard);

	refault(file_page(), 20);
	CHECK_GE(heard.touches, 10);
	stopped(monitor);
}

/* The signal ends the wait with EINTR, and the next attempt causes the event again. */
TEST_BOTH(a_wait_that_is_retried_reaches_its_time_out)
{
	const char *events[] = { "context-switches", "sched:sched_switch", "raw_syscalls:sys_enter",
				 "timer:hrtimer_start" };

	for (size_t i = 0; i < LENGTH(events); i++) {
		struct pmu_notify *monitor;

		if (cannot_signal(events[i]))
			continue;
		monitor = OPENED(pmu_notify_register_event(events[i], 1, note, &heard));
		for (int waits = 0; waits < 3; waits++)
			CHECK_EQ(TEMP_FAILURE_RETRY(poll(NULL, 0, 20)), 0);
		CHECK_GT(stopped(monitor).delivered, 0);
		OK(pmu_notify_unregister(monitor));
	}
}
