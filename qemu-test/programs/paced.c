// SPDX-License-Identifier: MIT OR Apache-2.0
/* paced COMMAND...: runs it so that QEMU notices its overflows of instructions in time. */
#include <fcntl.h>
#include <unistd.h>

#include "machine.h"
#include "test.h"

int main(int argc, char **argv)
{
	int pacer = start_pacer();

	CHECK_GT(argc, 1);
	CHECK(pacer < 0 || !fcntl(pacer, F_SETFD, 0));
	execvp(argv[1], argv + 1);
	FAIL("cannot run %s", argv[1]);
}
