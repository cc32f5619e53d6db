// SPDX-License-Identifier: MIT OR Apache-2.0
/* fault-pages N [stop]: causes N page faults, after stopping itself if asked. */
#include <signal.h>
#include <stdlib.h>

#include "workload.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	if (argc > 2)
		raise(SIGSTOP);
	fault_pages(atol(argv[1]));
	return 0;
}
