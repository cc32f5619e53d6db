// SPDX-License-Identifier: MIT OR Apache-2.0
/* The actors' threads and processes. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "stress.h"

struct start {
	void (*run)(void *arg);
	void *arg;
	uint64_t seed;
};

static void *begin(void *pointer)
{
	struct start start = *(struct start *)pointer;

	free(pointer);
	random_seed(start.seed);
	start.run(start.arg);
	return NULL;
}

pthread_t spawn(void (*run)(void *arg), void *arg)
{
	struct start *start = malloc(sizeof(*start));
	pthread_t thread;

	CHECK(start);
	*start = (struct start){ run, arg, random_word() };
	CHECK_EQ(pthread_create(&thread, NULL, begin, start), 0);
	return thread;
}

pid_t fork_seeded(void)
{
	uint64_t seed = random_word();
	pid_t pid = fork();

	CHECK_GE(pid, 0);
	if (!pid)
		random_seed(seed);
	return pid;
}

void exec_and_call(unsigned int calls)
{
	char text[16];

	sprintf(text, "%u", calls);
	execl("/proc/thread-self/exe", "stress", AFTER_EXEC, text, NULL);
	FAIL("cannot exec");
}

void cause_events_until(void *done)
{
	while (!done || !*(_Atomic bool *)done)
		cause_events();
}

void linger(unsigned int milliseconds)
{
	doze(below(1000 * milliseconds * test_slowness()));
}
