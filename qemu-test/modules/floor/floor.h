/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctls of /dev/floor. It has one event, which lasts until the next or the close. */
#ifndef FLOOR_H
#define FLOOR_H

/* A real-time one. */
#define FLOOR_SIGNAL_NUMBER 40

enum floor_call {
	/* An event of the calling thread, from a struct perf_event_attr. Its callback: */
	FLOOR_RECORD = 0x4600,	/* notes the IP, the thread, the CPU and the time; */
	FLOOR_RECORD_UNTIMED,	/* the same, but for the time; */
	FLOOR_SIGNAL,		/* sends a signal with the IP, from an irq_work if it must. */
	/* Writes the event's count to a word. */
	FLOOR_READ,
	/* Adds up the rise between two readings, so many times. */
	FLOOR_PASSES,
	/* The same from entry to return of getppid(), by an fprobe, until the close. */
	FLOOR_PROBE,
	/* Returns how many overflows or passes the event has had. */
	FLOOR_DONE,
};

#endif
