# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# The quick cases of qemu-test/programs/failures.c. "make soak" runs them all.

test_open_and_async() { failures open_and_async; }
test_calls_that_only_copy() { failures calls_that_only_copy; }
test_stop_keeps_its_counts() { failures stop_keeps_its_counts; }
test_read_loses_nothing() { failures read_loses_nothing; }
test_mmap_holds_nothing() { failures mmap_holds_nothing; }
