/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Other threads, processes and users. A worker sleeps until it is given a job,
 * so a test decides the order of events and needs no delays.
 */
#ifndef WORKER_H
#define WORKER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef void job(size_t argument);

struct worker {
	pid_t pid, tid;
	int socket;
	pthread_t thread;
};

/* Both come ready, as after prefault(). */
struct worker worker_thread(void);
struct worker worker_process(void);

/* worker_run() is worker_begin() and then worker_wait(). */
void worker_run(const struct worker *w, job *work, size_t argument);
void worker_begin(const struct worker *w, job *work, size_t argument);
void worker_wait(const struct worker *w);

/* Makes it exit, and waits until the kernel has finished with it. */
void worker_end(const struct worker *w);

/* A job that pins the worker to a CPU. */
void job_pin(size_t cpu);

/* Waits for a child, which must exit with status 0. A skip is passed on. */
void wait_for_child(pid_t pid);

/* Runs a job in a forked child, and waits for it. */
void in_child(job *work, size_t argument);

/* Becomes an unprivileged user for good, with or without CAP_PERFMON. */
#define USER_ID 1000
void become_user(uid_t uid, bool perfmon);

/*
 * Makes a node of the device that anyone may open, as a udev rule would, and
 * makes device_open() use it. The real node keeps its mode.
 */
void open_device_to_all(void);

#endif
