// SPDX-License-Identifier: MIT OR Apache-2.0
/* only-perfmon COMMAND...: runs it as root, with no capability but CAP_PERFMON. */
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "test.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	/* An exec gives root those of this set. */
	for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if (capability != CAP_PERFMON)
			CHECK_EQ(prctl(PR_CAPBSET_DROP, capability), 0);
	execvp(argv[1], argv + 1);
	return 127;
}
