// SPDX-License-Identifier: MIT OR Apache-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../modules/subject/subject.h"
#include "clients.h"
#include "monitor.h"
#include "random.h"

static const char *const clients[] = { "subject", "rusty" };

static const char *const markers[] = {
	"exact", "outer", "inner", "subject:outer", "subject:inner", "rust_100", "builtin",
};

int try_insmod(const char *name)
{
	char path[256];
	int fd, error;

	snprintf(path, sizeof(path), "%s/%s.ko", getenv("MODULES"), name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	error = syscall(SYS_finit_module, fd, "", 0) ? errno : 0;
	close(fd);
	return error;
}

int try_rmmod(const char *name)
{
	return syscall(SYS_delete_module, name, O_NONBLOCK) ? errno : 0;
}

void load_clients(void)
{
	for (size_t i = 0; i < LENGTH(clients); i++) {
		int error = try_insmod(clients[i]);

		if (error && error != ENOENT && error != EEXIST)
			FAIL("%s did not load", clients[i]);
	}
}

void unload_clients(void)
{
	for (size_t i = 0; i < LENGTH(clients); i++) {
		int error = try_rmmod(clients[i]);

		if (error && error != ENOENT)
			FAIL("%s did not unload", clients[i]);
	}
}

const char *random_client(void)
{
	return ANY_OF(clients);
}

const char *random_marker(void)
{
	return ANY_OF(markers);
}

/* A begin or an end by itself leaves the task inside a region, even as the module goes. */
void use_clients(void)
{
	int fd = open("/dev/subject", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return;
	for (int calls = 1 + below(4); calls; calls--) {
		enum subject_call call = PICK(SUBJECT_MARKER, SUBJECT_FUNCTION, SUBJECT_BEGIN,
					      SUBJECT_END, SUBJECT_NEST, SUBJECT_RECURSE, SUBJECT_MARKS);

		if (one_in(20))
			call = SUBJECT_TIMER;
		CHECK_GE(ioctl(fd, call, PICK(0, 100)), 0);
	}
	close(fd);
}
