// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * crowd-subject recurse|begin|sleep N: has N passes open at once in the module "subject", which
 * must be loaded. They nest in "inner", begin in it and never end, or sleep in "outer".
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../modules/subject/subject.h"

static int begin(int subject, long passes)
{
	while (passes--)
		if (ioctl(subject, SUBJECT_BEGIN, 1) < 0)
			return 1;
	return 0;
}

static int sleep_in_children(int subject, long passes)
{
	long children;

	for (children = 0; children < passes; children++) {
		pid_t child = fork();

		if (child == 0)
			_exit(ioctl(subject, SUBJECT_SLEEP, 0) < 0);
		if (child < 0)
			break;
	}
	while (ioctl(subject, SUBJECT_SLEEPERS, 0) < children)
		usleep(1000);
	ioctl(subject, SUBJECT_WAKE, 0);
	while (wait(NULL) > 0)
		continue;
	return children < passes;
}

int main(int argc, char **argv)
{
	int subject = open("/dev/subject", O_RDWR);

	if (argc != 3 || subject < 0)
		return 2;
	if (!strcmp(argv[1], "recurse"))
		return ioctl(subject, SUBJECT_RECURSE, atol(argv[2])) < 0;
	if (!strcmp(argv[1], "begin"))
		return begin(subject, atol(argv[2]));
	return sleep_in_children(subject, atol(argv[2]));
}
