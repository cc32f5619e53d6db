# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The emulator's meter, on work whose operations are known.

# counts MACHINE: each meter sees its own work, and none of the others'.
counts() {
	local meter expected
	grep -qx "$1" <<<"$MACHINES" || skip "this goes with MACHINE=$1"
	# An atomic may be a call, which writes the stack too.
	for expected in 'atomics 100 0 0' 'barriers 0 100 0' 'pmu-reads 0 0 0 1' 'lines [1-3] 0 100'; do
		meter=${expected%% *}
		EMULATE="-plugin $("$TOP/scripts/meter"),count=$meter" PARTS=module assert_status 0 \
			"$TOP/scripts/vm" --machine "$1" --add "$TOP/qemu-test/host/metered.c" -- env "METER=$meter" ./metered
		assert_match "$meter $(<stdout)" "^$expected\b"
	done
}

test_arm64() { counts arm64; }

test_x86_64() { counts x86_64; }
