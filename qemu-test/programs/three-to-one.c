// SPDX-License-Identifier: MIT OR Apache-2.0
// CFLAGS: -fno-optimize-sibling-calls -fno-ipa-icf
/* three-to-one [ROUNDS]: runs the same loop in two functions, three times as long in one. */
#include <stdlib.h>

/* No multiple of a round period, so that samples do not keep step with the rounds. */
#define TURNS 1234567

/*
 * The compiler cannot see the count, so it unrolls neither loop. The call gives
 * the function a frame, by which a stack walk finds its caller.
 */
#define LOOP(turns)						\
	do {							\
		for (long left = (turns); left; left--)		\
			__asm__ volatile("" : "+r"(left));	\
		rest();						\
	} while (0)

__attribute__((noipa)) static void rest(void)
{
}

/* Aligned, because an emulator is slow on a loop that crosses a page. */
__attribute__((noipa, aligned(64))) static void heavy(void)
{
	LOOP(3 * TURNS);
}

__attribute__((noipa, aligned(64))) static void light(void)
{
	LOOP(TURNS);
}

int main(int argc, char **argv)
{
	for (int rounds = argc > 1 ? atoi(argv[1]) : 5; rounds > 0; rounds--) {
		heavy();
		light();
	}
	return 0;
}
