// SPDX-License-Identifier: MIT OR Apache-2.0
/* many-threads THREADS FAULTS: so many threads, all at once, cause so many page faults each. */
#include <pthread.h>
#include <stdlib.h>

#include "test.h"
#include "workload.h"

static pthread_barrier_t all_there;
static size_t faults;

static void *work(void *pages)
{
	pthread_barrier_wait(&all_there);
	touch_pages(pages, faults);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	int count = atoi(argv[1]);
	pthread_t threads[count];
	pthread_attr_t small;

	faults = atol(argv[2]);
	CHECK_EQ(pthread_attr_init(&small), 0);
	CHECK_EQ(pthread_attr_setstacksize(&small, 128 << 10), 0);
	CHECK_EQ(pthread_barrier_init(&all_there, NULL, count), 0);
	for (int i = 0; i < count; i++)
		CHECK_EQ(pthread_create(&threads[i], &small, work, fresh_pages(faults)), 0);
	for (int i = 0; i < count; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
	return 0;
}
