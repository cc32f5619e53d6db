// SPDX-License-Identifier: MIT OR Apache-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine.h"
#include "regions.h"

static struct pmu_notify_point named(uint32_t kind, const char *name, uint64_t value)
{
	return (struct pmu_notify_point){ kind, name ? strlen(name) : 0, (uintptr_t)name, value };
}

struct pmu_notify_point instruction(const char *symbol, uint64_t offset)
{
	return named(PMU_NOTIFY_POINT_INSTRUCTION, symbol, offset);
}

struct pmu_notify_point return_of(const char *symbol)
{
	return named(PMU_NOTIFY_POINT_RETURN, symbol, 0);
}

struct pmu_notify_point tracepoint(const char *name)
{
	return named(PMU_NOTIFY_POINT_TRACEPOINT, NULL, event_tracepoint(name, 0).config);
}

struct pmu_notify_region marker(const char *name)
{
	return (struct pmu_notify_region){ .begin = named(PMU_NOTIFY_POINT_MARKER, name, 0) };
}

struct pmu_notify_region function(const char *symbol)
{
	return (struct pmu_notify_region){ .begin = named(PMU_NOTIFY_POINT_FUNCTION, symbol, 0) };
}

struct pmu_notify_region between(struct pmu_notify_point begin, struct pmu_notify_point end)
{
	return (struct pmu_notify_region){ .begin = begin, .end = end };
}

struct pmu_notify_region with_flags(struct pmu_notify_region region, uint32_t flags)
{
	region.flags = flags;
	return region;
}

struct pmu_notify_attach many_functions(uint32_t count, const char *first)
{
	FILE *names = fopen("/sys/kernel/tracing/available_filter_functions", "re");
	struct pmu_notify_region *regions = calloc(count, sizeof(*regions));
	uint32_t found = 0;
	char name[512];

	CHECK(names && regions);
	regions[0] = function(first);
	while (fscanf(names, "%511s%*[^\n]", name) == 1) {
		if (name[0] != '_' && strcmp(name, first))
			regions[1 + found++ % (count - 1)] =
				with_flags(function(strdup(name)), PMU_NOTIFY_REGION_OPTIONAL);
	}
	fclose(names);
	CHECK_GE(found, count);
	return ATTACH(.regions = (uintptr_t)regions, .nr_regions = count);
}

struct pmu_notify_event exact_instructions(void)
{
	need_icount();
	return with_kernel(event_instructions(0));
}

struct pmu_notify_event all_faults(void)
{
	return with_kernel(event_faults(0));
}

void need_cycle_overflows(void)
{
	need_cycles();
	if (!strcmp(test_machine(), "riscv64"))
		SKIP("this emulator loses overflows of cycles, and gives none beside a pinned counter");
}

struct monitor regions_start(struct pmu_notify_event event, struct pmu_notify_attach attach)
{
	struct monitor m = MONITOR(EVENTS(event), ON_ALL_CPUS);

	CHECK_CALL(m.fd, ATTACH, &attach);
	monitor_start(&m);
	return m;
}

struct result region_result(const struct monitor *m, uint32_t region, uint32_t counter)
{
	static struct pmu_notify_bucket buckets[4096];
	struct result r = { .total = ARGUMENT(result, .region = region, .counter = counter,
					      .buckets = (uintptr_t)buckets,
					      .max_buckets = LENGTH(buckets)) };
	uint64_t passes = 0;

	CHECK_CALL(m->fd, RESULT, &r.total);
	CHECK_LE(r.total.nr_buckets, LENGTH(buckets));
	for (const struct pmu_notify_bucket *b = buckets; b < buckets + r.total.nr_buckets; b++) {
		CHECK_LE(b->min, b->max);
		CHECK(b == buckets || b[-1].max < b->min);
		if (passes <= r.total.passes / 2) {
			r.median = b->min;
			r.median_max = b->max;
		}
		passes += b->passes;
	}
	CHECK_EQ(passes, r.total.passes);
	for (int cause = 0; cause < PMU_NOTIFY_MAX_MISSES; cause++)
		r.missed += r.total.missed[cause];
	CHECK_EQ(NO_SLOT(r, SLEEPERS) + NO_SLOT(r, DEPTH) + NO_SLOT(r, NO_END) + NO_SLOT(r, CONTEXT),
		 MISSED(r, NO_SLOT));
	return r;
}

static struct {
	const char *name;
	pid_t loader;
} loaded[8];
static size_t nr_loaded;
static int subject_fd = -1;

static void unload_all(void)
{
	close(subject_fd);
	while (nr_loaded--)
		if (loaded[nr_loaded].loader == getpid())
			syscall(SYS_delete_module, loaded[nr_loaded].name, 0);
}

static int insert(const char *name, const char *parameters)
{
	char path[512];
	int fd, error;

	snprintf(path, sizeof(path), "%s/%s.ko", getenv("MODULES"), name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		FAIL("cannot open %s", path);
	/* A test that failed may have left it behind. */
	syscall(SYS_delete_module, name, 0);
	error = syscall(SYS_finit_module, fd, parameters, 0) ? errno : 0;
	close(fd);
	return error;
}

void module_load_for_good(const char *name)
{
	CHECK_EQ(insert(name, ""), 0);
}

int module_try_load(const char *name, const char *parameters)
{
	int error = insert(name, parameters);
	size_t index = 0;

	if (!nr_loaded)
		atexit(unload_all);
	while (index < nr_loaded && strcmp(loaded[index].name, name))
		index++;
	CHECK_LT(index, LENGTH(loaded));
	loaded[index].name = name;
	loaded[index].loader = getpid();
	nr_loaded += index == nr_loaded;
	return error;
}

void module_load(const char *name, const char *parameters)
{
	CHECK_EQ(module_try_load(name, parameters), 0);
}

void module_unload(const char *name)
{
	if (syscall(SYS_delete_module, name, 0))
		FAIL("%s cannot be unloaded, and has %ld users", name,
		     read_number("/sys/module/%s/refcnt", name));
}

void subject_load(void)
{
	if (subject_fd >= 0)
		return;
	module_load("subject", "");
	subject_fd = open("/dev/subject", O_RDWR | O_CLOEXEC);
	CHECK_GE(subject_fd, 0);
}

void subject_unload(void)
{
	CHECK_EQ(close(subject_fd), 0);
	subject_fd = -1;
	module_unload("subject");
}

long subject(enum subject_call call, unsigned long number)
{
	long result;

	subject_load();
	result = ioctl(subject_fd, call, number);
	CHECK_GE(result, 0);
	return result;
}

void tracing_append(const char *file, const char *text)
{
	char path[128];
	int fd;

	snprintf(path, sizeof(path), "/sys/kernel/tracing/%s", file);
	fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	CHECK_GE(fd, 0);
	CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
	close(fd);
}

struct extent symbol_extent(const char *name)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	size_t length = strlen(name);
	struct extent extent = { 0 };
	char line[1024];

	CHECK(symbols);
	while (extent.end <= extent.start && fgets(line, sizeof(line), symbols)) {
		const char *found = line + strlen("ffffffffffffffff T ");

		if (extent.start)
			extent.end = strtoull(line, NULL, 16);
		else if (!strncmp(found, name, length) && strchr("\t\n", found[length]))
			extent.start = strtoull(line, NULL, 16);
	}
	fclose(symbols);
	if (!extent.start)
		FAIL("the kernel has no symbol %s", name);
	return extent;
}
