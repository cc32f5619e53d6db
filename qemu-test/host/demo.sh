# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# "make demo" shows what its headings promise.

# field REGEX N: that field of the first line of the output that matches.
field() { awk -v n="$2" "/$1/ { print \$n + 0; exit }" stdout; }

test_shows_an_interval_callbacks_a_profile_a_region_and_a_tree() {
	grep -qx arm64 <<<"$MACHINES" || skip "the demo runs on arm64"
	assert_status 0 make -sC "$TOP" demo
	assert_near "$(field ' page-faults$' 1)" 250 1
	assert_eq "$(field ' calls; ' 1)" 4
	assert_eq "$(grep -cE ' 0x[0-9a-f]+ +page-faults:u +[0-9]+$' stdout)" 3
	assert_near "$(field ' heavy$' 1)" 75 2
	assert_near "$(field ' light$' 1)" 25 2
	assert_match "$(<stdout)" '^vfs_read: 1,000 passes, 0 missed$'
	assert_match "$(<stdout)" '% +1,000 .*[0-9]    read_zero$'
}
