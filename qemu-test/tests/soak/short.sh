# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# A few seconds of what "make soak" does for an hour.

need_own_module() { [ -z "${NATIVE-}" ] || skip "it would spoil a machine that is not a guest"; }

test_smp_stress() {
	need_own_module
	stress $((2 * SLOW)) 1
}

test_fuzz() {
	need_own_module
	fuzz 0 1 3000
}
