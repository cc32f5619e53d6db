# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# Without Sscofpmf, a riscv PMU can count, but can neither interrupt nor filter by mode.

test_it_counts_and_says_what_it_cannot_do() {
	grep -qx riscv64 <<<"$MACHINES" || skip "this goes with MACHINE=riscv64"
	EMULATE='-cpu rv64,sscofpmf=false' assert_status 0 "$TOP/scripts/vm" --machine riscv64 -- sh -ec '
		pmu-notify stat -e cycles -- true
		pmu-notify stat -e cycles:u -- true || echo "filter: $?"
		pmu-notify record -e cycles -c 1M -- true || echo "interrupt: $?"'
	assert_match "$(cat stdout stderr)" '^cycles +[1-9]'
	assert_eq "$(grep -E '^(filter|interrupt):' stdout | xargs)" 'filter: 2 interrupt: 2'
	assert_match "$(<stderr)" 'cannot tell them apart'
	assert_match "$(<stderr)" 'can count but cannot interrupt'
}
