/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctls of /dev/client. Each makes one direct call, and gives that call's own result. */
#ifndef CLIENT_H
#define CLIENT_H

#include <linux/pmu_notify.h>

enum client_call {
	CLIENT_FIND = 0x4300,
	CLIENT_CREATE,
	CLIENT_PUT,
	CLIENT_READ,
	CLIENT_START,
	CLIENT_STOP,
	CLIENT_SET_HANDLER,
	/* No call: it only gives what the handler has seen. */
	CLIENT_SEEN,
};

struct client_seen {
	__u64 calls, overflows, ip;
	__u32 counter, cpu, pid, flags;
	/* Calls in an NMI, and calls that slept. */
	__u32 in_nmi, slept;
	/* What a read and a start returned in the last call. */
	__s32 read, start;
};

struct client_argument {
	char name[PMU_NOTIFY_NAME_SIZE];
	struct pmu_notify_event events[2];
	/* The events to create, the values to read, or the handler's flags. */
	__u64 number;
	__u64 values[PMU_NOTIFY_MAX_COUNTERS];
	struct client_seen seen;
};

#endif
