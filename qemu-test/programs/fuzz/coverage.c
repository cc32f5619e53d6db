// SPDX-License-Identifier: MIT OR Apache-2.0
/* KCOV sees what a task does in its own context: nothing in an interrupt or a workqueue. */
#include <fcntl.h>
#include <linux/kcov.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "points.h"

#define KCOV "/sys/kernel/debug/kcov"
#define TRACE_WORDS (1 << 18)
#define ANSWERS 512

static struct points points;

/* For each byte of the module's code, and for each answer, a bit for each kind of runner. */
static _Atomic uint8_t *reached, *answered;
static uint64_t code_start, code_size;

static uint8_t own_bit;
static _Atomic bool *has_grown;

/* The first word of a trace is its length. */
static struct {
	int fd;
	volatile uint64_t *words;
} traces[CALLERS];

void coverage_prepare(void)
{
	answered = shared_memory(OPS * ANSWERS);
	if (access(KCOV, F_OK) || test_native())
		return;
	points = find_points();
	CHECK_GT(points.length, 0);
	code_start = points.at[0].address;
	code_size = points.at[points.length - 1].address - code_start + 1;
	reached = shared_memory(code_size);
}

void coverage_open(unsigned int kind)
{
	own_bit = 1 << kind;
	has_grown = shared_memory(sizeof(*has_grown));
	for (size_t i = 0; reached && i < CALLERS; i++) {
		int fd = open(KCOV, O_RDWR | O_CLOEXEC);
		void *words;

		CHECK_EQ(ioctl(fd, KCOV_INIT_TRACE, TRACE_WORDS), 0);
		words = mmap(NULL, TRACE_WORDS * sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		CHECK(words != MAP_FAILED);
		traces[i].fd = fd;
		traces[i].words = words;
	}
}

void coverage_enable(enum caller caller)
{
	if (reached)
		CHECK_EQ(ioctl(traces[caller].fd, KCOV_ENABLE, KCOV_TRACE_PC), 0);
}

static void mark(_Atomic uint8_t *bits)
{
	if (!(__atomic_load_n(bits, __ATOMIC_RELAXED) & own_bit)) {
		*bits |= own_bit;
		*has_grown = true;
	}
}

void coverage_collect(void)
{
	for (size_t i = 0; reached && i < CALLERS; i++) {
		volatile uint64_t *words = traces[i].words;

		for (uint64_t at = words[0]; at; at--) {
			uint64_t offset = words[at] - code_start;

			if (offset < code_size)
				mark(&reached[offset]);
		}
		words[0] = 0;
	}
}

void coverage_of_answer(enum op op, uint32_t answer)
{
	mark(&answered[op * ANSWERS + answer % ANSWERS]);
}

bool coverage_has_grown(void)
{
	return __atomic_exchange_n(has_grown, false, __ATOMIC_RELAXED);
}

void coverage_report(const char *path)
{
	size_t hits = 0, functions = 0, entered = 0, answers = 0;
	FILE *table;

	for (size_t i = 0; i < OPS * ANSWERS; i++)
		answers += !!answered[i];
	printf("fuzz: the calls got %zu different answers\n", answers);
	if (!reached) {
		puts("fuzz: this kernel has no KCOV, so the answers were the only guide");
		return;
	}

	table = fopen(path, "we");
	CHECK(table);
	for (size_t i = 0; i < points.length; functions++) {
		const char *function = points.at[i].function;
		size_t first = i, own_hits = 0;

		for (; i < points.length && points.at[i].function == function; i++)
			own_hits += !!reached[points.at[i].address - code_start];
		fprintf(table, "%zu\t%zu\t%s\n", own_hits, i - first, function);
		hits += own_hits;
		entered += !!own_hits;
	}
	CHECK_EQ(fclose(table), 0);
	printf("fuzz: reached %zu of the module's %zu coverage points (%.1f%%), in %zu of %zu functions\n",
	       hits, points.length, 100.0 * hits / points.length, entered, functions);
	CHECK_GT(hits, 0);
}
