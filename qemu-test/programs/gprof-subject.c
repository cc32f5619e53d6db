// SPDX-License-Identifier: MIT OR Apache-2.0
// CFLAGS: -O1 -pg
// LIBS: -pg
/* A program built for gprof. One function takes the page faults, and another the time. */
#include <stdio.h>
#include <sys/mman.h>

#define BYTES (16 << 20)

extern const char __executable_start[], __start_allocating[], __stop_allocating[];

__attribute__((noinline, section("allocating"))) void allocate(void)
{
	volatile char *memory = mmap(NULL, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, BYTES, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < BYTES; at += 4096)
		memory[at] = 1;
}

__attribute__((noinline)) void compute(void)
{
	for (volatile unsigned int i = 0; i < 30000000; i++)
		;
}

/* Prints where the first lies, in bytes from the start of what gmon.out covers. */
int main(void)
{
	allocate();
	compute();
	printf("%td %td\n", __start_allocating - __executable_start, __stop_allocating - __executable_start);
	return 0;
}
