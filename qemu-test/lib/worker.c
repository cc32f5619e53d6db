// SPDX-License-Identifier: MIT OR Apache-2.0
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"
#include "monitor.h"
#include "worker.h"
#include "workload.h"

struct order {
	job *work;
	size_t argument;
};

/* Answers with its tid when it is ready, and after each job. */
static void *serve(void *socket)
{
	int fd = (intptr_t)socket;
	pid_t tid = gettid();
	struct order order;

	prefault_stack();
	for (;;) {
		CHECK_EQ(TEMP_FAILURE_RETRY(write(fd, &tid, sizeof(tid))), sizeof(tid));
		if (TEMP_FAILURE_RETRY(read(fd, &order, sizeof(order))) <= 0 || !order.work)
			break;
		order.work(order.argument);
	}
	close(fd);
	return NULL;
}

static pid_t answer(int socket)
{
	pid_t tid;

	if (TEMP_FAILURE_RETRY(read(socket, &tid, sizeof(tid))) != sizeof(tid))
		FAIL("a worker has died");
	return tid;
}

/* Returns the worker's end. */
static void *connect_worker(struct worker *w)
{
	int ends[2];

	CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	w->socket = ends[0];
	return (void *)(intptr_t)ends[1];
}

struct worker worker_thread(void)
{
	struct worker w = { .pid = getpid() };

	CHECK_EQ(pthread_create(&w.thread, NULL, serve, connect_worker(&w)), 0);
	w.tid = answer(w.socket);
	return w;
}

struct worker worker_process(void)
{
	struct worker w = { 0 };
	void *end = connect_worker(&w);

	w.pid = fork();
	CHECK_GE(w.pid, 0);
	if (!w.pid) {
		close(w.socket);
		prefault();
		serve(end);
		_exit(0);
	}
	close((intptr_t)end);
	answer(w.socket);
	w.tid = w.pid;
	return w;
}

void worker_begin(const struct worker *w, job *work, size_t argument)
{
	struct order order = { work, argument };

	CHECK_EQ(TEMP_FAILURE_RETRY(write(w->socket, &order, sizeof(order))), sizeof(order));
}

void worker_wait(const struct worker *w)
{
	answer(w->socket);
}

void worker_run(const struct worker *w, job *work, size_t argument)
{
	worker_begin(w, work, argument);
	worker_wait(w);
}

void worker_end(const struct worker *w)
{
	worker_begin(w, NULL, 0);
	if (w->tid == w->pid) {
		wait_for_child(w->pid);
	} else {
		/* A join returns while the thread is still on its way out. */
		CHECK_EQ(pthread_join(w->thread, NULL), 0);
		while (!tgkill(w->pid, w->tid, 0))
			usleep(100);
		errno = 0;
	}
	close(w->socket);
}

void job_pin(size_t cpu)
{
	pin_to_cpu(cpu);
}

void wait_for_child(pid_t pid)
{
	int status;

	CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
	if (WIFSIGNALED(status))
		FAIL("a child was killed by signal %d", WTERMSIG(status));
	if (WEXITSTATUS(status) == 77)
		_exit(77);
	CHECK_EQ(WEXITSTATUS(status), 0);
}

void in_child(job *work, size_t argument)
{
	pid_t pid = fork();

	CHECK_GE(pid, 0);
	if (!pid) {
		work(argument);
		_exit(0);
	}
	wait_for_child(pid);
}

void become_user(uid_t uid, bool perfmon)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct __user_cap_data_struct *word = &caps[CAP_TO_INDEX(CAP_PERFMON)];

	CHECK_EQ(prctl(PR_SET_KEEPCAPS, 1), 0);
	CHECK_EQ(setgroups(0, NULL), 0);
	CHECK_EQ(setresgid(uid, uid, uid), 0);
	CHECK_EQ(setresuid(uid, uid, uid), 0);
	if (perfmon)
		word->effective = word->permitted = CAP_TO_MASK(CAP_PERFMON);
	CHECK_EQ(syscall(SYS_capset, &header, caps), 0);
	CHECK_EQ(prctl(PR_SET_DUMPABLE, 1), 0);
}

void open_device_to_all(void)
{
	struct statvfs folder;
	struct stat real;

	CHECK_EQ(stat(PMU_NOTIFY_DEVICE, &real), 0);
	CHECK_EQ(chmod(".", 0755), 0);
	CHECK_EQ(mknod("device", S_IFCHR, real.st_rdev), 0);
	CHECK_EQ(chmod("device", 0666), 0);
	CHECK_EQ(statvfs(".", &folder), 0);
	if (folder.f_flag & ST_NODEV)
		SKIP("this folder's file system allows no devices");
	device_path = "device";
}
