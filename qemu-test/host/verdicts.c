// SPDX-License-Identifier: MIT OR Apache-2.0
/* Tests that end in every possible way, for harness.sh. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "test.h"

TEST(passes)
{
	CHECK(true);
	CHECK_EQ(UINT64_MAX, UINT64_MAX);
	CHECK_NEAR(9u, 10u, 1);
}

TEST(skips)
{
	SKIP("for %d reasons", 2);
}

TEST(fails_check)
{
	CHECK(false);
}

TEST(fails_equal)
{
	CHECK_EQ(-1, UINT64_MAX);
}

TEST(fails_near)
{
	CHECK_NEAR(8u, 10u, 1);
}

TEST(crashes)
{
	abort();
}

TEST(hangs)
{
	test_timeout(1);
	pause();
}

TEST(warns)
{
	CHECK_EQ(system("insmod /data/faulty.ko fault=warning"), 0);
}

TEST(passes_afterwards)
{
	CHECK_ERRNO(access("/sys/module/faulty", F_OK), ENOENT);
}
