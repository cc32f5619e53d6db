// SPDX-License-Identifier: MIT OR Apache-2.0
/* An owner unmaps, closes, tears down, execs, exits or is killed, while overflows pour in. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stress.h"

/* Another thread may have been given the addresses since, so each page is unmapped only once. */
static void unmap_some(char **start, size_t *size)
{
	size_t part = one_in(2) ? *size : (size_t)getpagesize();

	if (!*size)
		return;
	*size -= part;
	CHECK_EQ(munmap(*start + *size, part), 0);
}

static void let_go(struct monitor *m)
{
	size_t rings = m->config.nr_rings * m->config.ring_stride, tails = m->config.tails_size;

	for (int steps = below(6); steps; steps--) {
		cause_events();
		switch (below(6)) {
		case 0:
		case 1:
			unmap_some(&m->rings, &rings);
			break;
		case 2:
			unmap_some(&m->tails, &tails);
			break;
		case 3:
			if (m->fd >= 0)
				ATTEMPT(m->fd, TEARDOWN, &CALL());
			break;
		default:
			close(m->fd);
			m->fd = -1;
		}
	}
}

/* The configuration is shared with the parent. Closing `ready` tells it that the storm is on. */
static void own(int fd, struct pmu_notify_config *config, int ready)
{
	struct monitor m = { .fd = fd };

	for (int threads = 1 + below(3); threads; threads--)
		spawn(cause_events_until, NULL);
	if (!UNLESS_BUSY(fd, CONFIGURE, config))
		_exit(0);
	m.config = *config;
	monitor_map(&m);
	UNLESS_BUSY(fd, START, &CALL());
	fault_pages(20);
	close(ready);
	let_go(&m);
	if (one_in(5))
		exec_and_call(10);
	if (!one_in(5))
		cause_events_until(NULL);
	_exit(0);
}

void end_in_a_storm(void)
{
	struct recipe recipe = random_recipe(PICK(0, 1, 1, 2, 3), WITH_ANYTHING);
	struct pmu_notify_config *config = shared_memory(sizeof(*config));
	struct monitor m = { .fd = open_nonblocking() };
	bool keeps_file = one_in(2);
	struct heard heard = { 0 };
	int ready[2], status;
	pid_t owner;
	char byte;

	*config = recipe_config(&recipe);
	CHECK_EQ(pipe(ready), 0);
	owner = fork_seeded();
	if (!owner)
		own(m.fd, config, ready[1]);
	close(ready[1]);
	if (!keeps_file)
		close(m.fd);
	/* Otherwise the kill may come in the middle of any call. */
	if (!one_in(4))
		CHECK_EQ(read(ready[0], &byte, 1), 0);
	linger(30);
	CHECK_EQ(kill(owner, SIGKILL), 0);
	CHECK_EQ(waitpid(owner, &status, 0), owner);
	CHECK(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : !WEXITSTATUS(status));

	if (!keeps_file || ATTEMPT(m.fd, STATS, &ARGUMENT(stats)))
		return;
	m.config = *config;
	if (m.config.target <= PMU_NOTIFY_TARGET_PROCESS)
		CHECK(monitor_poll(&m, 0) & POLLHUP);
	CHECK_EQ(settle_accounts(&m, &heard).threads, 0);
}
