// SPDX-License-Identifier: MIT OR Apache-2.0
/* The emulated x86 PMU's registers behave as volume 3B of Intel's manual says. */
#include <fcntl.h>

#include "emulator.h"

enum {
	PMC0 = 0xc1,
	PERFEVTSEL0 = 0x186,
	FIXED_CTR0 = 0x309,
	PERF_CAPABILITIES = 0x345,
	FIXED_CTR_CTRL = 0x38d,
	GLOBAL_STATUS,
	GLOBAL_CTRL,
	GLOBAL_OVF_CTRL,
	A_PMC0 = 0x4c1,
};

#define LIMIT (1ULL << 48)
#define USER_INSTRUCTIONS 0x0100c0
#define ENABLE 0x400000

static int msrs;

static uint64_t get(int msr)
{
	uint64_t value;

	CHECK_EQ(pread(msrs, &value, sizeof(value), msr), sizeof(value));
	return value;
}

/* Returns false if the CPU refused with a fault. */
static bool set(int msr, uint64_t value)
{
	return pwrite(msrs, &value, sizeof(value), msr) == sizeof(value);
}

static void check_widths(void)
{
	CHECK(set(PMC0, 0x123480000000));
	CHECK_EQ(get(PMC0), 0xffff80000000);
	CHECK(set(A_PMC0, 0x123480000000));
	CHECK_EQ(get(PMC0), 0x123480000000);
	CHECK(!set(A_PMC0, LIMIT));
	CHECK(!set(FIXED_CTR0, LIMIT));
}

static void check_refusals(void)
{
	uint64_t value;

	CHECK(!set(PERFEVTSEL0, 1 << 21));
	CHECK(!set(PERFEVTSEL0, 1ULL << 32));
	CHECK(!set(FIXED_CTR_CTRL, 4));
	CHECK(!set(FIXED_CTR_CTRL, 0x1000));
	CHECK(!set(GLOBAL_CTRL, 1 << 4));
	CHECK(!set(GLOBAL_OVF_CTRL, 1ULL << 35));
	CHECK(!set(GLOBAL_STATUS, 0));
	CHECK(!set(PERF_CAPABILITIES, 0));
	CHECK_ERRNO(pread(msrs, &value, sizeof(value), PMC0 + 4), EIO);
	CHECK_ERRNO(pread(msrs, &value, sizeof(value), FIXED_CTR0 + 3), EIO);
}

static bool overflows(uint64_t select, uint64_t global)
{
	bool overflowed;

	CHECK(set(A_PMC0, LIMIT - 5000) && set(PERFEVTSEL0, select) && set(GLOBAL_CTRL, global));
	spin(10000);
	CHECK(set(GLOBAL_CTRL, 0));
	overflowed = get(GLOBAL_STATUS) == 1;
	CHECK_NEAR(get(PMC0), overflowed ? 5100 : LIMIT - 5000, overflowed ? 100 : 0);
	CHECK(set(GLOBAL_OVF_CTRL, 1));
	CHECK_EQ(get(GLOBAL_STATUS), 0);
	return overflowed;
}

// BOOT: nmi_watchdog=0 msr.allow_writes=on
TEST_ALONE(widths_reserved_bits_and_overflow_status)
{
	need_emulated_pmu();
	msrs = open("/dev/cpu/0/msr", O_RDWR | O_CLOEXEC);
	if (msrs < 0)
		SKIP("this kernel has no driver for MSRs built in");
	CHECK_EQ(get(GLOBAL_CTRL) & 0xf, 0xf);
	check_widths();
	check_refusals();
	CHECK(overflows(USER_INSTRUCTIONS | ENABLE, 1));
	CHECK(!overflows(USER_INSTRUCTIONS | ENABLE, 2));
	CHECK(!overflows(USER_INSTRUCTIONS, 1));
}
