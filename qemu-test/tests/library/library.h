/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the tests of libpmu_notify share. */
#ifndef LIBRARY_H
#define LIBRARY_H

#include <pmu_notify.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "catcher.h"
#include "machine.h"
#include "stock.h"
#include "worker.h"
#include "workload.h"

#define FAULTS "page-faults:u"

struct heard {
	/* Calls with a sample, those from touch_pages(), and what they all stood for. */
	_Atomic uint64_t calls, touches, overflows;
	/* The overflows in gaps. */
	_Atomic uint64_t missing;
	/* The last sample, and the thread that the handler then ran on. */
	struct pmu_notify_sample last;
	pid_t thread;
};

/* A handler, whose argument is a struct heard. */
static inline void note(const struct pmu_notify_sample *sample, void *arg)
{
	struct heard *heard = arg;

	if (sample->flags & PMU_NOTIFY_IS_GAP) {
		heard->missing += sample->overflows;
		return;
	}
	heard->last = *sample;
	heard->thread = gettid();
	heard->touches += sample->ip == (uintptr_t)touch_instruction;
	heard->overflows += sample->overflows;
	heard->calls++;
}

/* The call must succeed. */
#define OK(call)							\
	({								\
		__auto_type result_ = (call);				\
		if (result_ < 0)					\
			FAIL("%s: %s", #call, pmu_notify_error());	\
		result_;						\
	})

#define OPENED(call)							\
	({								\
		struct pmu_notify *monitor_ = (call);			\
		if (!monitor_)						\
			FAIL("%s", pmu_notify_error());			\
		monitor_;						\
	})

/* The call must have failed with this errno, for a reason that holds these words. */
#define CHECK_FAILS(failed, error, words)						\
	do {										\
		CHECK(failed);								\
		if (errno != (error) || !strstr(pmu_notify_error(), words))		\
			FAIL("errno %d: %s", errno, pmu_notify_error());		\
	} while (0)

#define OPTIONS(...) \
	(&(struct pmu_notify_options){ .size = sizeof(struct pmu_notify_options), __VA_ARGS__ })
#define OPEN(...) OPENED(pmu_notify_open(OPTIONS(__VA_ARGS__)))
#define MODE(name) .mode = PMU_NOTIFY_MODE_##name
#define SCOPE(name) .scope = PMU_NOTIFY_SCOPE_##name
#define NOTE_IN(heard) .handler = note, .arg = (heard)

/* From here on, this thread faults only in workloads. */
static inline struct pmu_notify *started(struct pmu_notify *monitor)
{
	prefault();
	OK(pmu_notify_start(monitor, 0));
	return monitor;
}

static inline struct pmu_notify *on_every_fault(pmu_notify_handler *handler, void *arg)
{
	prefault();
	return OPENED(pmu_notify_register_event(FAULTS, 1, handler, arg));
}

/* At new addresses, because a fault that repeats the last one is taken for a retry. */
static inline void new_faults(size_t faults)
{
	if (faults)
		touch_pages(fresh_pages(faults), faults);
}

static inline struct pmu_notify_statistics statistics(struct pmu_notify *monitor)
{
	struct pmu_notify_statistics s = { .size = sizeof(s) };

	OK(pmu_notify_get_statistics(monitor, &s));
	return s;
}

/* Stops a monitor, which must then account for every overflow. */
static inline struct pmu_notify_statistics stopped(struct pmu_notify *monitor)
{
	struct pmu_notify_statistics s;

	OK(pmu_notify_stop(monitor, NULL, 0));
	s = statistics(monitor);
	CHECK_EQ((__int128)s.delivered + s.merged + s.lost, s.overflows);
	CHECK_EQ(s.pending, 0);
	return s;
}

/* Whether perf_event_open, if that is in use, would refuse signals for an event. */
static inline bool cannot_signal(const char *event)
{
	return test_on_perf() && strchr(event, ':') && !strstr(event, ":u");
}

static inline void own_mounts(void)
{
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
}

/* For this process and its children, as on a machine that lacks it. */
static inline void hide_the_module(void)
{
	own_mounts();
	CHECK_EQ(mount("none", "/dev", "tmpfs", 0, NULL), 0);
}

static inline int poll_monitor(struct pmu_notify *monitor, int milliseconds)
{
	struct pollfd waiter = { .fd = OK(pmu_notify_fd(monitor)), .events = POLLIN };

	CHECK_GE(poll(&waiter, 1, milliseconds), 0);
	return waiter.revents;
}

#endif
