// SPDX-License-Identifier: MIT OR Apache-2.0
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"
#include "stock.h"

bool have_cycles(void)
{
	return stock_has(event_cycles(1000000));
}

void need_cycles(void)
{
	if (!have_cycles())
		SKIP("this machine has no PMU that can sample cycles");
}

void need_dtlb_misses(void)
{
	if (!stock_has(event_dtlb_misses(1000)))
		SKIP("this machine cannot sample dTLB misses");
}

void need_icount(void)
{
	if (!test_icount())
		SKIP("cycles and instructions are exact only with icount");
}

void need_exact_smp(void)
{
	if (!test_icount() || online_cpus() < 2)
		SKIP("only the emulated x86 PMU counts exactly on several CPUs");
}

bool overflows_are_nmis(void)
{
#ifdef __x86_64__
	return have_cycles();
#else
	return !strcmp(test_machine(), "arm64-nmi") || !strcmp(test_machine(), "arm64-debug");
#endif
}

int start_pacer(void)
{
	if (!test_icount() || test_emulated_x86_pmu())
		return -1;
	return stock_open(stock_attr(with_kernel(event_cycles(20000))), -1, 0);
}

bool trees_crawl(void)
{
	return !test_native() && strstr(test_machine(), "-debug");
}

void allow_user_reads(bool allowed)
{
#ifdef __aarch64__
	if (!test_native() && have_cycles())
		write_text(allowed ? "1" : "0", "/proc/sys/kernel/perf_user_access");
#else
	(void)allowed;
#endif
}

int online_cpus(void)
{
	return sysconf(_SC_NPROCESSORS_ONLN);
}

void pin_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK_EQ(sched_setaffinity(0, sizeof(set), &set), 0);
}

void set_cpu_online(int cpu, bool online)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/online", cpu);
	if (access(path, W_OK))
		SKIP("CPU %d cannot be taken offline", cpu);
	write_text(online ? "1" : "0", "%s", path);
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	CHECK_EQ(clock_gettime(clock, &now), 0);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static int open_formatted(int flags, const char *format, va_list args)
{
	char path[256];
	int fd;

	vsnprintf(path, sizeof(path), format, args);
	fd = open(path, flags | O_CLOEXEC);
	if (fd < 0)
		FAIL("cannot open %s", path);
	return fd;
}

long read_number(const char *path, ...)
{
	char text[32] = "";
	va_list args;
	int fd;

	va_start(args, path);
	fd = open_formatted(O_RDONLY, path, args);
	va_end(args);
	CHECK_GT(read(fd, text, sizeof(text) - 1), 0);
	close(fd);
	return strtol(text, NULL, 0);
}

void write_text(const char *text, const char *path, ...)
{
	va_list args;
	int fd;

	va_start(args, path);
	fd = open_formatted(O_WRONLY, path, args);
	va_end(args);
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
	close(fd);
}

long read_keyed_number(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	char line[256];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key))) {
			fclose(file);
			return strtol(line + strlen(key), NULL, 10);
		}
	}
	FAIL("%s has no %s", path, key);
}

long kernel_kilobytes(void)
{
	return read_keyed_number("/proc/meminfo", "SUnreclaim:") +
	       read_keyed_number("/proc/meminfo", "VmallocUsed:") +
	       read_keyed_number("/proc/meminfo", "Percpu:");
}
