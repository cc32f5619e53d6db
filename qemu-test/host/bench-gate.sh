# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The benchmark's gate lets a ratio worsen by 5%, and no more.

# gate STATUS [NAME OURS PEER]...
gate() {
	printf 'row\t%s\t%s\t%s\tperf\t\n' "${@:2}" >rows
	assert_status "$1" "$TOP/scripts/bench-gate" ratios <rows
}

start() {
	UPDATE=1 gate 0 read 500 1000 record 30 100 alone 7 -
	unset UPDATE
}

test_equal_better_and_slightly_worse_ratios_pass() {
	start
	gate 0 read 500 1000 record 30 100
	gate 0 read 100 1000 record 60 200
	gate 0 read 524 1000 record 30 100
}

test_a_worse_ratio_fails_until_it_is_committed() {
	start
	gate 1 read 526 1000 record 30 100
	assert_eq "$(grep ^FAIL stdout)" 'FAIL bench/read: its ratio rose from 0.5 to 0.526'
	gate 1 read 500 1000 record 30 90
	UPDATE=1 gate 0 read 526 1000 record 30 100
	gate 0 read 526 1000 record 30 100
}

test_a_row_that_either_side_lacks_fails() {
	start
	gate 1 read 500 1000
	assert_eq "$(grep ^FAIL stdout)" 'FAIL bench/record: it was not measured'
	gate 1 read 500 1000 record - 100
	gate 1 read 500 1000 record 30 100 new 1 2
	assert_eq "$(grep ^FAIL stdout)" 'FAIL bench/new: it has no committed ratio'
	UPDATE=1 gate 2 alone 7 -
}
