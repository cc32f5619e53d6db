/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef STRESS_H
#define STRESS_H

#include <pthread.h>

#include "audit.h"
#include "catcher.h"
#include "machine.h"
#include "random.h"
#include "recipe.h"
#include "soak.h"
#include "worker.h"
#include "workload.h"

/* The actors. Each plays one episode, and leaves the machine as it found it. */
void share_a_file(void);
void end_in_a_storm(void);
void follow_a_family(void);
void watch_cpus(void);
void attach_regions(void);
void sample_within(void);
void compete_for_counters(void);
void unplug_a_cpu(void);
void reload_a_client(void);
void visit(void);
void reload_the_module(void);

/* A client that calls pmu_notify, and the name of the monitor that it looks for. */
#define CALLER "stopwatch"

/* "stress --call N" calls getppid() so many times. */
#define AFTER_EXEC "--call"
__attribute__((noreturn)) void exec_and_call(unsigned int calls);

/* Of all episodes. */
extern struct totals {
	_Atomic uint64_t identities, overflows, passes;
} *totals;

/* A thread whose seed comes from the caller's. */
pthread_t spawn(void (*run)(void *arg), void *arg);

/* Forks, and gives the child a seed of its own. */
pid_t fork_seeded(void);

/* For spawn(): causes events until the atomic bool that it is given is set, or for ever. */
void cause_events_until(void *done);

/* For up to so many milliseconds; longer on a slow machine. */
void linger(unsigned int milliseconds);

/* Makes a call that must succeed, unless other actors hold the PMU. Returns whether it did. */
#define UNLESS_BUSY(fd, request, argument) unless_busy(fd, PMU_NOTIFY_IOC_##request, argument)
bool unless_busy(int fd, unsigned long request, void *argument);

/* Stops and restarts a monitor, or changes it in some way that keeps it running. */
void disturb(const struct monitor *m, const struct recipe *recipe);

/* What the owner of a monitor has had from it. */
struct heard {
	_Atomic uint64_t overflows, region_records, lost;
};

/* A file that does not block. */
int open_nonblocking(void);

/* One read(), which any thread may make. Returns whether it gave anything. */
bool listen_once(const struct monitor *m, struct heard *heard);

/* Stops the monitor if it runs. Its identity must hold, and match what has been heard. */
struct pmu_notify_stats settle_accounts(const struct monitor *m, struct heard *heard);

#endif
