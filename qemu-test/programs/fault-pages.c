// SPDX-License-Identifier: MIT OR Apache-2.0
/* fault-pages N [stop|stay]: causes N page faults. It stops itself before them, or after. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	if (argc > 2 && !strcmp(argv[2], "stop"))
		raise(SIGSTOP);
	fault_pages(atol(argv[1]));
	if (argc > 2 && !strcmp(argv[2], "stay"))
		raise(SIGSTOP);
	return 0;
}
