// SPDX-License-Identifier: MIT OR Apache-2.0
/* The main() of a file of tests. The linker takes it when the file has a TEST. */
#include <stdio.h>
#include <string.h>

#include "test.h"

static struct test *tests, **tail = &tests;

void test_register(struct test *test)
{
	*tail = test;
	tail = &test->next;
}

int main(int argc, char **argv)
{
	const char *wanted = argc == 2 ? argv[1] : "";
	bool list = !strcmp(wanted, "--list");

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct test *test = tests; test; test = test->next) {
		if (list) {
			printf("%s %s\n", test->kind, test->name);
		} else if (!strcmp(wanted, test->name)) {
			errno = 0;
			test->run();
			return 0;
		}
	}
	if (!list)
		fprintf(stderr, "usage: %s --list | TEST\n", argv[0]);
	return list ? 0 : 2;
}
