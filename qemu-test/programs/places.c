// SPDX-License-Identifier: MIT OR Apache-2.0
// CFLAGS: -fno-optimize-sibling-calls -fno-ipa-icf
/* places WHAT [ARGUMENT]: spends its time, or its faults, in places that are hard to name. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "test.h"

/* Without icount its tests sample ten times less often. */
#define TURNS (test_icount() ? 2345677L : 23456770L)
#define LOOP(turns) for (long left = (turns); left; left--) __asm__ volatile("" : "+r"(left))
#define APART __attribute__((noipa, aligned(64))) static
#define INLINED __attribute__((always_inline)) static inline

APART void leaf(long turns)
{
	LOOP(turns);
}

/* After the call, the link register points into this function. */
APART void middle(long turns)
{
	leaf(3 * turns);
	LOOP(turns);
}

APART void outer(long turns)
{
	middle(turns);
}

INLINED void three_parts(void)
{
	LOOP(3 * TURNS);
}

INLINED void one_part(void)
{
	LOOP(TURNS);
}

APART void inlines(void)
{
	three_parts();
	one_part();
}

static volatile char zeros[64 << 12] __attribute__((aligned(4096)));

static void touch(volatile char *memory, size_t pages)
{
	for (size_t page = 0; page < pages; page++)
		memory[page << 12] = 1;
}

static void *map(int fd, int flags, int protection)
{
	void *memory = mmap(NULL, 256 << 12, PROT_WRITE | protection, flags, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static int sized(int fd)
{
	CHECK_EQ(ftruncate(fd, 256 << 12), 0);
	return fd;
}

static void data(void)
{
	touch(zeros, 64);
	touch(map(-1, MAP_PRIVATE | MAP_ANONYMOUS, 0), 200);
	touch(map(sized(open("mapped", O_RDWR | O_CREAT, 0600)), MAP_PRIVATE, 0), 30);
}

/* Waits until the file "go" is there, once it has made the file "ready". */
static void *await(void *unused)
{
	close(creat("ready", 0600));
	while (access("go", F_OK))
		usleep(1000);
	leaf(TURNS);
	return unused;
}

/* "old" runs once, and "new", which covers it, three times as long. */
static void jit(const char *kind)
{
	int fd = -1, flags = strcmp(kind, "private") ? MAP_SHARED : MAP_PRIVATE;
	char *code, path[32];
	FILE *names;

	if (!strcmp(kind, "zero"))
		fd = open("/dev/zero", O_RDWR);
	else if (!strcmp(kind, "file"))
		fd = sized(open("code", O_RDWR | O_CREAT, 0600));
	else if (!strcmp(kind, "memfd"))
		fd = sized(memfd_create("code", 0));
	code = (char *)map(fd, flags | (fd < 0 ? MAP_ANONYMOUS : 0), PROT_READ | PROT_EXEC) + 64;
	memcpy(code, leaf, 64);
	__builtin___clear_cache(code, code + 64);
	sprintf(path, "/tmp/perf-%d.map", getpid());
	unlink(path);
	names = fopen(path, "w");
	for (long new = 0; new < 2; new++) {
		fprintf(names, "%p %lx %s\n", code - 32 * new, 64 + 64 * new, new ? "new" : "old");
		fflush(names);
		usleep(20000);
		((void (*)(long))code)((1 + 2 * new) * TURNS);
	}
}

static void bpf(bool waits)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV, .imm = 1000 },
		{ .code = BPF_ALU64 | BPF_SUB, .imm = 1 },
		{ .code = BPF_JMP | BPF_JNE, .off = -2 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	char packet[64] = { 0 };
	union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 4,
				.insns = (uintptr_t)code, .license = (uintptr_t)"MIT",
				.prog_name = "spinner" };
	union bpf_attr run;

	memset(&run, 0, sizeof(run));
	run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	CHECK((int)run.test.prog_fd >= 0);
	run.test.data_in = (uintptr_t)packet;
	run.test.data_size_in = sizeof(packet);
	run.test.repeat = 20000;
	if (waits)
		await(NULL);
	CHECK_EQ(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)), 0);
}

int main(int argc, char **argv)
{
	const char *what = argv[1];
	struct timespec now;
	pthread_t thread;

	if (!strcmp(what, "callers")) {
		outer(TURNS);
	} else if (!strcmp(what, "inlines")) {
		inlines();
	} else if (!strcmp(what, "data")) {
		data();
	} else if (!strcmp(what, "stubs")) {
		for (long left = TURNS / 10; left; left--) {
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
			rand();
		}
	} else if (!strcmp(what, "jit")) {
		jit(argv[2]);
	} else if (!strcmp(what, "bpf")) {
		bpf(argc > 2);
	} else if (!strcmp(what, "await")) {
		await(NULL);
		pause();
	} else {
		CHECK(!strcmp(what, "headless"));
		pthread_create(&thread, NULL, await, NULL);
		pthread_exit(NULL);
	}
	return 0;
}
