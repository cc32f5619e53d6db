// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * call-functions N: calls each of its functions N times, and malloc(12345) too. They start with
 * different sorts of instruction, and the number in a name is how many instructions a call runs.
 * With a second argument, descend() goes so deep.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#if defined(__aarch64__)
#define MOVE	"mov x9, x9"
#define JUMP	"b 1f; 1:"
#define SAVE	"stp x29, x30, [sp, -16]!"
#define RESTORE	"ldp x29, x30, [sp], 16"
#elif defined(__riscv)
#define MOVE	"mv t1, t1"
#define JUMP	"j 1f; 1:"
#define SAVE	"addi sp, sp, -16"
#define RESTORE	"addi sp, sp, 16"
#else
#define MOVE	"mov %rdi, %rax"
#define JUMP	"jmp 1f; 1:"
#define SAVE	"push %rbp"
#define RESTORE	"pop %rbp"
#endif

#define FUNCTION(name, length, first, last)						\
	void name##_##length(void);							\
	__asm__(".pushsection .text; .balign 16; .type " #name "_" #length ", %function;"	\
		#name "_" #length ":" first "\n.rept " #length " - 3\n" MOVE "\n.endr\n"	\
		last "\nret; .size " #name "_" #length ", . - " #name "_" #length "; .popsection")

FUNCTION(plain, 100, MOVE, MOVE);
FUNCTION(nop, 200, "nop", MOVE);
FUNCTION(jump, 300, JUMP, MOVE);
FUNCTION(frame, 400, SAVE, RESTORE);

/* It sleeps at the bottom. */
__attribute__((noipa)) long descend(long depth)
{
	long below = depth > 1 ? descend(depth - 1) : usleep(1000);

	__asm__ volatile("" : "+r"(below));
	return below + 1;
}

/* The outer call runs over 10,000 instructions. The inner one sleeps, and jumps back to it. */
__attribute__((noipa)) void escape(jmp_buf *outer)
{
	jmp_buf here;

	if (outer) {
		usleep(1000);
		longjmp(*outer, 1);
	}
	__asm__ volatile(".rept 10000\nnop\n.endr");
	if (!setjmp(here))
		escape(&here);
}

int main(int argc, char **argv)
{
	long depth = argc > 2 ? atol(argv[2]) : 3;

	for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) {
		void *volatile memory = malloc(12345);

		free(memory);
		plain_100();
		nop_200();
		jump_300();
		frame_400();
		escape(NULL);
		if (descend(depth) != depth)
			return 1;
	}
	return argc < 2;
}
