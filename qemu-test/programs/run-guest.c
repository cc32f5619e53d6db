// SPDX-License-Identifier: MIT OR Apache-2.0
/* run-guest MICROSECONDS: passes for a thread that runs a virtual machine. It needs toy_pmu.ko. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "test.h"
#include "toy.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	CHECK_EQ(ioctl(open("/dev/toy_pmu", O_RDWR), TOY_RUN_GUEST, atol(argv[1])), 0);
	return 0;
}
