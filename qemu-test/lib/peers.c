// SPDX-License-Identifier: MIT OR Apache-2.0
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "peers.h"

#define RING (1 << 20)

enum { FENTRY, MULTI, KPROBE };

const char *const perf_probe_kinds[] = { "kprobe", "fprobe", NULL };
const char *const bpf_probe_kinds[] = { [FENTRY] = "fentry", [MULTI] = "kprobe.multi", [KPROBE] = "kprobe", NULL };

static struct pmu_notify_event instructions(void)
{
	return with_kernel(event_instructions(0));
}

static bool define_events(const char *text)
{
	int fd = open("/sys/kernel/tracing/dynamic_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	bool done = write(fd, text, strlen(text)) > 0;

	close(fd);
	return done;
}

static int open_in_group(struct pmu_notify_event event, int leader)
{
	struct perf_event_attr attr = stock_attr(event);
	int fd;

	attr.sample_type = PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	attr.disabled = leader < 0;
	fd = syscall(SYS_perf_event_open, &attr, 0, sched_getcpu(), leader, PERF_FLAG_FD_CLOEXEC);
	CHECK_GE(fd, 0);
	return fd;
}

bool perf_probes_open(struct perf_probes *probes, const char *function, size_t kind)
{
	char definitions[256];

	snprintf(definitions, sizeof(definitions),
		 kind ? "f:bench/entry %s\nf:bench/exit %s%%return\n" : "p:bench/entry %s\nr:bench/exit %s\n",
		 function, function);
	if (!define_events(definitions))
		return false;
	probes->counter = open_in_group(instructions(), -1);
	probes->entry = open_in_group(event_tracepoint("bench/entry", 1), probes->counter);
	probes->exit = open_in_group(event_tracepoint("bench/exit", 1), probes->counter);
	probes->ring = stock_map(probes->entry, RING);
	CHECK_EQ(ioctl(probes->exit, PERF_EVENT_IOC_SET_OUTPUT, probes->entry), 0);
	stock_enable(probes->counter);
	return true;
}

void perf_probes_close(struct perf_probes *probes)
{
	close(probes->exit);
	stock_close(probes->entry, probes->ring);
	close(probes->counter);
	while (!define_events("-:bench/entry\n-:bench/exit\n") && errno == EBUSY)
		usleep(10000);
}

static struct bpf_link *attach(struct bpf_program *program, const char *function, size_t kind, bool end)
{
	LIBBPF_OPTS(bpf_kprobe_multi_opts, options, .syms = &function, .cnt = 1, .retprobe = end);

	if (kind == FENTRY)
		return bpf_program__attach_trace(program);
	if (kind == MULTI)
		return bpf_program__attach_kprobe_multi_opts(program, NULL, &options);
	return bpf_program__attach_kprobe(program, end, function);
}

bool bpf_probes_open(struct bpf_probes *probes, const char *object, const char *function, size_t kind,
		     const char *end)
{
	static const char *const prefixes[] = { [FENTRY] = "fentry", [MULTI] = "multi", [KPROBE] = "kprobe" };
	struct bpf_program *program, *programs[2];
	int cpu = sched_getcpu();
	char text[256];

	libbpf_set_print(NULL);
	snprintf(text, sizeof(text), "%s/%s", getenv("BENCH"), object);
	*probes = (struct bpf_probes){ .object = bpf_object__open(text), .counter = -1 };
	CHECK(probes->object);
	bpf_object__for_each_program(program, probes->object)
		bpf_program__set_autoload(program, false);
	for (int i = 0; i < 2; i++) {
		snprintf(text, sizeof(text), "%s_%s", prefixes[kind], i ? end : "begin");
		programs[i] = bpf_object__find_program_by_name(probes->object, text);
		CHECK(programs[i] && !bpf_program__set_autoload(programs[i], true));
		if (kind == FENTRY && bpf_program__set_attach_target(programs[i], 0, function))
			return false;
	}
	if (bpf_object__load(probes->object))
		return false;
	probes->counter = stock_open(stock_attr(instructions()), -1, cpu);
	CHECK_EQ(bpf_map_update_elem(bpf_object__find_map_fd_by_name(probes->object, "counters"), &cpu,
				     &probes->counter, 0), 0);
	for (int i = 0; i < 2; i++)
		probes->links[i] = attach(programs[i], function, kind, i);
	return probes->links[0] && probes->links[1];
}

void bpf_probes_close(struct bpf_probes *probes)
{
	bpf_link__destroy(probes->links[0]);
	bpf_link__destroy(probes->links[1]);
	close(probes->counter);
	bpf_object__close(probes->object);
}
