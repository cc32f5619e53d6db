/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctls of /dev/subject. Each takes a number. */
#ifndef SUBJECT_H
#define SUBJECT_H

#define SUBJECT_LINE_LENGTH	10002
#define SUBJECT_LOOP		200000

enum subject_call {
	/* 0, 100 or 10000 instructions: in the region "exact", or as subject_run_N(). */
	SUBJECT_MARKER = 0x5300,
	SUBJECT_FUNCTION,
	/* Runs subject_line(), which kprobes step through, and subject_jumps(), which they emulate. */
	SUBJECT_LINES,
	/* The offset of an instruction in each. */
	SUBJECT_LINE_OFFSET,
	SUBJECT_JUMP_OFFSET,
	/* One point of "outer" if the number is 0, else of "inner". */
	SUBJECT_BEGIN,
	SUBJECT_END,
	/* 100 instructions of "outer", and among them 1000 of "inner". */
	SUBJECT_NEST,
	/* Calls subject_recurse() so deep, with a pass of "inner" in each. */
	SUBJECT_RECURSE,
	/* Two marks of "outer" in subject_marks(), 1000 instructions apart. */
	SUBJECT_MARKS,
	/* Waits in subject_sleep(), and in "outer", for the next SUBJECT_WAKE. */
	SUBJECT_SLEEP,
	SUBJECT_SLEEPERS,
	SUBJECT_WAKE,
	/*
	 * SUBJECT_LOOP instructions of "outer", during which a timer has 100 of "inner": in a
	 * softirq, unless the number is 0. Returns the nanoseconds from before to after.
	 */
	SUBJECT_TIMER,
	/*
	 * Spins until cycles have overflowed so many times. Each time subject_overflow() makes
	 * a mark and a pass of "inner". Returns how many of those were in an NMI.
	 */
	SUBJECT_OVERFLOWS,
	/* For the benchmark, so many times: nothing; a pass of "exact"; two stock readings. */
	SUBJECT_REPEAT_NOTHING,
	SUBJECT_REPEAT_MARKERS,
	SUBJECT_REPEAT_READINGS,
	/* In subject_marked_pass(), 201 instructions of "exact", and among them 10 marks of "outer". */
	SUBJECT_MARKED_PASS,
	/* On x86, so many NMIs that are not the PMU's, each with 100 instructions of "exact". */
	SUBJECT_NMIS,
	/* Calls subject_nap(), which runs 10000 instructions and sleeps for a millisecond. */
	SUBJECT_NAP,
	/* On arm64, masks the cycle counter's interrupt, as if it had none, and adds to its count. */
	SUBJECT_SKIP_CYCLES,
};

#endif
