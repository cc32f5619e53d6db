// SPDX-License-Identifier: MIT OR Apache-2.0
/* The loops are in assembly, so that no compiler changes what they count. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "machine.h"
#include "test.h"
#include "workload.h"

/* The last two take (first, count, stride). */
#if defined(__aarch64__)
#define SPIN "1: subs x0, x0, 2; b.ne 1b"
#define STORE "1: strb wzr, [x0]"
#define LOAD "1: ldrb w3, [x0]"
#define NEXT "add x0, x0, x2; subs x1, x1, 1; b.ne 1b"
#elif defined(__riscv)
#define SPIN "1: addi a0, a0, -2; bnez a0, 1b"
#define STORE "1: sb zero, 0(a0)"
#define LOAD "1: lb a3, 0(a0)"
#define NEXT "add a0, a0, a2; addi a1, a1, -1; bnez a1, 1b"
#elif defined(__x86_64__)
#define SPIN "1: sub $2, %rdi; jnz 1b"
#define STORE "1: movb $0, (%rdi)"
#define LOAD "1: movb (%rdi), %al"
#define NEXT "add %rdx, %rdi; dec %rsi; jnz 1b"
#else
#error "the workloads need loops for this architecture"
#endif

/* Aligned, because an emulator is slow on a loop that crosses a page. */
#define FUNCTION(name, body)						\
	__asm__(".pushsection .text; .balign 32\n"			\
		".globl " #name "; .type " #name ", %function\n"	\
		#name ": " body "; nop; ret\n"				\
		#name "_end: .size " #name ", . - " #name "; .popsection");	\
	extern const char name##_end[] __attribute__((visibility("hidden")))

FUNCTION(spin, SPIN);
FUNCTION(store_loop, ".globl touch_instruction; touch_instruction: " STORE "; " NEXT);
FUNCTION(load_loop, ".globl load_instruction; load_instruction: " LOAD "; " NEXT);

void store_loop(char *first, size_t count, size_t stride);
void load_loop(const char *first, size_t count, size_t stride);

bool in_spin(uint64_t ip)
{
	return ip >= (uintptr_t)spin && ip < (uintptr_t)spin_end;
}

bool in_miss_tlb(uint64_t ip)
{
	return ip >= (uintptr_t)load_loop && ip < (uintptr_t)load_loop_end;
}

void burn(uint64_t nanoseconds)
{
	uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		spin(200000);
}

char *fresh_pages(size_t pages)
{
	size_t size = pages * getpagesize();
	char *first = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int error = errno;

	CHECK(first != MAP_FAILED);
	/* This fails only on a kernel that has no huge pages. */
	madvise(first, size, MADV_NOHUGEPAGE);
	errno = error;
	return first;
}

void *bad_pointer(void)
{
	char *page = fresh_pages(1);

	CHECK_EQ(mprotect(page, getpagesize(), PROT_NONE), 0);
	return page;
}

void touch_pages(char *first, size_t pages)
{
	if (pages)
		store_loop(first, pages, getpagesize());
}

void load_pages(const char *first, size_t pages)
{
	if (pages)
		load_loop(first, pages, getpagesize());
}

void fault_pages(size_t faults)
{
	while (faults) {
		size_t pages = faults < 256 ? faults : 256;
		char *first = fresh_pages(pages);

		touch_pages(first, pages);
		CHECK_EQ(munmap(first, pages * getpagesize()), 0);
		faults -= pages;
	}
}

void fault_in_kernel(size_t faults)
{
	size_t size = faults * getpagesize();
	char *first = fresh_pages(faults);

	for (size_t at = 0; at < size; at += getpagesize())
		CHECK_EQ(syscall(SYS_getcpu, first + at, NULL, NULL), 0);
	CHECK_EQ(munmap(first, size), 0);
}

void call_getppid(size_t calls)
{
	while (calls--)
		syscall(SYS_getppid);
}

void miss_tlb(size_t rounds)
{
	static char *pages;

	if (!pages)
		pages = fresh_pages(TLB_PAGES);
	while (rounds--) {
		/* An emulator's TLB grows to fit. A change of protection empties it. */
		CHECK_EQ(mprotect(pages, TLB_PAGES * getpagesize(), PROT_NONE), 0);
		CHECK_EQ(mprotect(pages, TLB_PAGES * getpagesize(), PROT_READ), 0);
		load_loop(pages, TLB_PAGES, getpagesize());
	}
}

__attribute__((noinline)) void prefault_stack(void)
{
	char room[48 << 10];

	store_loop(room, sizeof(room) / 1024, 1024);
}

/* mlockall() would not do: a page that is mapped but not yet accessed can fault. */
void prefault(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], rights[5];
	uintptr_t at, end;

	CHECK(maps);
	prefault_stack();
	clock_ns(CLOCK_MONOTONIC);
	while (fgets(line, sizeof(line), maps)) {
		CHECK_EQ(sscanf(line, "%lx-%lx %4s", &at, &end, rights), 3);
		/* The large ones are threads' stacks. */
		if (rights[0] != 'r' || end - at > 4 << 20 || strstr(line, "[vvar") ||
		    strstr(line, "[perf_event]"))
			continue;
		for (; at < end; at += getpagesize()) {
			if (rights[1] == 'w')
				__atomic_fetch_add((volatile int *)at, 0, __ATOMIC_RELAXED);
			else
				(void)*(volatile char *)at;
		}
	}
	fclose(maps);
}
