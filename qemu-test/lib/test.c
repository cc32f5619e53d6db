// SPDX-License-Identifier: MIT OR Apache-2.0
/* What the checks of test.h call. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test.h"

void test_skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("SKIP: ", stdout);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
	_exit(77);
}

void test_fail(const char *file, int line, const char *format, ...)
{
	int error = errno;
	va_list args;

	fflush(stdout);
	/* The build reaches the checkout through a link called "top". */
	fprintf(stderr, "%s:%d: ", strncmp(file, "top/", 4) ? file : file + 4, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	if (error)
		fprintf(stderr, " (errno: %s)", strerror(error));
	fputc('\n', stderr);
	_exit(1);
}

static const char *variable(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value ? value : otherwise;
}

void test_use_perf(void)
{
	setenv("PMU_NOTIFY_BACKEND", "perf", 1);
}

bool test_on_perf(void)
{
	return !strcmp(variable("PMU_NOTIFY_BACKEND", ""), "perf");
}

const char *test_machine(void)
{
	return variable("MACHINE", "native");
}

bool test_icount(void)
{
	return !strcmp(variable("ICOUNT", "0"), "1");
}

bool test_emulated_x86_pmu(void)
{
	return variable("SKID", "")[0];
}

int test_skid(void)
{
	return atoi(variable("SKID", ""));
}

bool test_native(void)
{
	return variable("NATIVE", "")[0];
}

int test_slowness(void)
{
	return atoi(variable("SLOW", "1"));
}

void test_timeout(int seconds)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/.timeout", variable("TEST_DIR", "."));
	file = fopen(path, "we");
	CHECK(file);
	fprintf(file, "%d\n", seconds);
	fclose(file);
}
