/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Guest tests. Each runs in a process of its own, in an empty folder.
 *
 *	TEST(name) { ... }		on the machine's usual CPUs
 *	TEST_SMP(name) { ... }		on four CPUs
 *	TEST_ALONE(name) { ... }	in a boot of its own, which it may spoil
 *
 * TEST_BOTH and TEST_BOTH_SMP make a second test, name_on_perf, in which the
 * libraries use perf_event_open and not the module.
 *
 * A line "// BOOT: WORDS" above TEST_ALONE shapes that boot, as "scripts/vm --boot" does.
 * A file of tests has no main(). The checks work in any program and thread.
 */
#ifndef TEST_H
#define TEST_H

#include <errno.h>
#include <stdbool.h>

struct test {
	const char *kind, *name;
	void (*run)(void);
	struct test *next;
};

void test_register(struct test *test);

#define TEST_OF_KIND(kind, name)						\
	static void test_body_##name(void);					\
	__attribute__((constructor)) static void test_register_##name(void)	\
	{									\
		static struct test test = { kind, #name, test_body_##name, 0 };	\
		test_register(&test);						\
	}									\
	static void test_body_##name(void)

#define TEST_ON_BOTH(kind, name)			\
	static void test_body_##name(void);		\
	TEST_OF_KIND(kind, name##_on_perf)		\
	{						\
		test_use_perf();			\
		test_body_##name();			\
	}						\
	TEST_OF_KIND(kind, name)

#define TEST(name) TEST_OF_KIND("plain", name)
#define TEST_SMP(name) TEST_OF_KIND("smp", name)
#define TEST_BOTH(name) TEST_ON_BOTH("plain", name)
#define TEST_BOTH_SMP(name) TEST_ON_BOTH("smp", name)
#define TEST_ALONE(name) TEST_OF_KIND("alone", name)

__attribute__((noreturn, format(printf, 1, 2)))
void test_skip(const char *format, ...);
__attribute__((noreturn, format(printf, 3, 4)))
void test_fail(const char *file, int line, const char *format, ...);

/* Both end the process, and take printf's arguments. */
#define SKIP(...) test_skip(__VA_ARGS__)
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition)					\
	do {							\
		if (!(condition))				\
			FAIL("%s is false", #condition);	\
	} while (0)

/* Compares integers of any sign and width by value. */
#define CHECK_OP(a, op, b)							\
	do {									\
		__int128 a_ = (a), b_ = (b);					\
		if (!(a_ op b_))						\
			FAIL("%s %s %s is false: %.0Lf against %.0Lf", #a, #op,	\
			     #b, (long double)a_, (long double)b_);		\
	} while (0)

#define CHECK_EQ(a, b) CHECK_OP(a, ==, b)
#define CHECK_NE(a, b) CHECK_OP(a, !=, b)
#define CHECK_LT(a, b) CHECK_OP(a, <, b)
#define CHECK_LE(a, b) CHECK_OP(a, <=, b)
#define CHECK_GT(a, b) CHECK_OP(a, >, b)
#define CHECK_GE(a, b) CHECK_OP(a, >=, b)

/* Integers or floating point. */
#define CHECK_NEAR(value, expected, margin)					\
	do {									\
		long double v_ = (value), e_ = (expected), m_ = (margin);	\
		if (!(v_ >= e_ - m_ && v_ <= e_ + m_))				\
			FAIL("%s is %.15Lg, not within %.15Lg of %.15Lg",	\
			     #value, v_, m_, e_);				\
	} while (0)

/* The call must return -1 with this errno. */
#define CHECK_ERRNO(call, expected)		\
	do {					\
		CHECK_EQ(call, -1);		\
		CHECK_EQ(errno, expected);	\
	} while (0)

/* Makes the libraries use perf_event_open from now on; and whether they do. */
void test_use_perf(void);
bool test_on_perf(void);

/* The row of qemu-test/machines, or "native". */
const char *test_machine(void);

/* Whether the emulator counts instructions, one per nanosecond. */
bool test_icount(void);

/* Whether the PMU is that of qemu-test/emulator/, and by how many cycles it interrupts late. */
bool test_emulated_x86_pmu(void);
int test_skid(void);

/* Whether this is somebody's own machine, whose module must stay loaded. */
bool test_native(void);

/* The machine's factor on time-outs. */
int test_slowness(void);

/* Lets this test run for so long in all; a slow machine multiplies it. */
void test_timeout(int seconds);

#endif
