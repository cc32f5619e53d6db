/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Work whose events are known, for arm64, riscv64 and x86_64. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Runs this many instructions, an even number from 2, and two more to return. */
void spin(uint64_t instructions);
bool in_spin(uint64_t ip);

/* Spins until this thread has used so much more CPU time. */
void burn(uint64_t nanoseconds);

/* Pages that will each fault once. Map them after prefault(). */
char *fresh_pages(size_t pages);

/* An address that can be neither read nor written. */
void *bad_pointer(void);

/* Writes to each page, always from the address touch_instruction. */
void touch_pages(char *first, size_t pages);
extern const char touch_instruction[];

/* Reads each page, always from the address load_instruction. */
void load_pages(const char *first, size_t pages);
extern const char load_instruction[];

/* Causes exactly so many page faults, in little memory. */
void fault_pages(size_t faults);

/* Causes them in kernel mode. */
void fault_in_kernel(size_t faults);

/* Makes a system call that nothing else makes, and so passes GETPPID_TRACEPOINT. */
#define GETPPID_TRACEPOINT "syscalls/sys_enter_getppid"
void call_getppid(size_t calls);

/* Reads each of many pages, so many times. Nearly every read misses the dTLB. */
#define TLB_PAGES 4096
void miss_tlb(size_t rounds);
bool in_miss_tlb(uint64_t ip);

/*
 * Touches the program's code, data and stack, so that only workloads fault from
 * now on. A fork undoes this, on both sides. A new thread needs only its stack.
 */
void prefault(void);
void prefault_stack(void);

#endif
