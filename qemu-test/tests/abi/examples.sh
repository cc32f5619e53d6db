# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# The examples that use the bare ioctls.

need_cycles() { have_cycles || skip "this machine has no PMU"; }

# figure NAME: the number on the line of stdout that ends with NAME.
figure() { awk -v name="$1" '$NF == name { print $1 + 0 }' stdout; }

test_interval() {
	need_cycles
	assert_status 0 ioctl_interval
	assert [ "$(figure cycles)" -gt 250 ]
	[ "${NATIVE-}" ] || assert_near "$(figure page-faults)" 250 3
}

test_sampler() {
	need_cycles
	assert_status 0 ioctl_sampler
	assert_match "$(cat stdout)" ' [1-9][0-9]* samples'
	[ "${ICOUNT-}" = 1 ] || return 0
	assert_near "$(figure heavy)" 75 2
	assert_near "$(figure light)" 25 2
}
