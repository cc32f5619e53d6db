/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * PMUs that play hardware which no emulator has. qemu-test/lib/toy.h drives them.
 *
 *   toy_even, toy_odd  Two kinds of core: each is only on the CPUs with such numbers. As on
 *                      a hybrid CPU, a task's event waits while the task is on the other
 *                      kind, and an event for a CPU of the other kind is ENOENT.
 *   toy_precise        On every CPU, and like AMD's IBS. It rounds a new event's period down
 *                      to TOY_STEP, and refuses to change to one that it would round. Like
 *                      Intel's PEBS too, it calls back with a copy of the registers, whose
 *                      IP lies TOY_SKID bytes before where the task was interrupted; or, if
 *                      the event excludes the kernel, before where it left user mode.
 *
 * Each has TOY_COUNTERS counters on a CPU, and its type in /sys/bus/event_source/devices.
 * With the parameter host_only=1 they refuse to count guests, as a PMU that KVM mediates does.
 */
#ifndef TOY_PMU_H
#define TOY_PMU_H

#define TOY_COUNTERS	2
#define TOY_STEP	16
#define TOY_SKID	1

/* An event's config. Neither heeds the modes that it excludes. */
enum toy_config {
	/* What TOY_COUNT adds. */
	TOY_UNITS,
	/* Nanoseconds, which toy_odd counts twice. It takes no period. */
	TOY_TIME,
};

/* The ioctls of /dev/toy_pmu. Each takes a number. */
enum toy_call {
	/* Adds so many units on this CPU. One interrupt follows, however many periods that is. */
	TOY_COUNT = 0x5400,
	/* Spins for so many microseconds, marked as KVM marks a thread that runs a guest. */
	TOY_RUN_GUEST,
};

#endif
