// SPDX-License-Identifier: MIT OR Apache-2.0
/* own-count-state FD: reads an inherited monitor, and exits with its first counter's state. */
#include <stdlib.h>

#include "monitor.h"

int main(int argc, char **argv)
{
	CHECK_EQ(argc, 2);
	return monitor_read(&(struct monitor){ .fd = atoi(argv[1]) }).values[0].state;
}
