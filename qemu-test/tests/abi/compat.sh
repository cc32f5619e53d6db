# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh

test_a_32_bit_program_gets_counts_records_and_signals() {
	need compat.32
	assert_status 0 compat.32
}
