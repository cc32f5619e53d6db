# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# A little of the stress test and the fuzzer, with fixed seeds. "make soak" runs them long.

prepare() {
	[ -e /sys/kernel/debug/kmemleak ] || skip "this goes with a kernel that checks itself"
	allow_seconds 300
}

test_smp_stress() {
	prepare
	stress 10 1
}

test_fuzz() {
	prepare
	fuzz 10 1 1500
}
