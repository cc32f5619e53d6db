// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * late-library [COMMAND...]: a thread named "late" loads libgcc_s with dlopen(),
 * spends its time in __popcountti2, and unloads it. Then the command is exec'd.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "machine.h"
#include "test.h"

static void *work(void *arg)
{
	void *library = dlopen("libgcc_s.so.1", RTLD_NOW);
	int (*count_bits)(unsigned __int128);

	CHECK(library);
	count_bits = dlsym(library, "__popcountti2");
	CHECK(count_bits);
	CHECK_EQ(pthread_setname_np(pthread_self(), "late"), 0);
	for (uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 20000000;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int value = 0; value < 20000; value++)
			count_bits(value);
	CHECK_EQ(dlclose(library), 0);
	return arg;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, work, NULL), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	return argc > 1 ? execvp(argv[1], argv + 1) : 0;
}
