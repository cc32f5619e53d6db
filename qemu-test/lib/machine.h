/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the machine can do, and its CPUs, clocks and files of one value. */
#ifndef MACHINE_H
#define MACHINE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Stock perf is asked, so that a fault in the module never skips a test. */
bool have_cycles(void);
void need_cycles(void);
void need_dtlb_misses(void);

/* Skips unless counts and overflows repeat exactly, as they do with icount. */
void need_icount(void);

/* For TEST_SMP: the same on several CPUs, which take turns and share one clock. */
void need_exact_smp(void);

/* Whether the PMU's interrupt is an NMI. */
bool overflows_are_nmis(void);

/*
 * On arm64, QEMU notices that instructions have overflowed only when something else
 * makes it look. With icount, this starts a stock sampler that does so every
 * 20,000 cycles. Closing the result stops it. Elsewhere the result is -1.
 */
int start_pacer(void);

/*
 * Whether a tree takes many minutes to come and go. With lockdep each probed call is dear, and with
 * KASAN each allocation walks the stack, through probed functions.
 */
bool trees_crawl(void);

/* Lets user space read counters, where a sysctl decides that. Somebody's own machine is left alone. */
void allow_user_reads(bool allowed);

int online_cpus(void);
void pin_to_cpu(int cpu);

/* Skips the test if the machine cannot do this. */
void set_cpu_online(int cpu, bool online);

uint64_t clock_ns(clockid_t clock);

/* The paths take printf's arguments. */
__attribute__((format(printf, 1, 2))) long read_number(const char *path, ...);
__attribute__((format(printf, 2, 3))) void write_text(const char *text, const char *path, ...);

/* The number after a key such as "Slab:", in a file such as /proc/meminfo. */
long read_keyed_number(const char *path, const char *key);

/* The kernel's slabs, vmalloc areas and per-CPU memory. */
long kernel_kilobytes(void);

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

#endif
