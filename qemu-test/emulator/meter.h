/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The instructions that read meter.c's count into x0 or rax. Without it they do nothing. */
#ifndef METER_H
#define METER_H

/* The last of the hints, which is unallocated. */
#define METER_READ_ARM64 0xd5032fff

/* The displacement of a "nopl N(%rax)". */
#define METER_READ_X86 0x5254454d

#endif
