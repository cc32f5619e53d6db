# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh
# Checks for shell tests. A test is a function, run under "set -eu" in an empty
# folder: test_NAME, test_smp_NAME or test_alone_NAME, as in test.h.

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

skip() {
	printf 'SKIP: %s\n' "$*" >&2
	exit 77
}

# need PROGRAM...: skips the test unless the machine has them.
need() {
	for need_program; do
		command -v "$need_program" >/dev/null || skip "this machine has no $need_program"
	done
}

need_icount() { [ "${ICOUNT-}" = 1 ] || skip "instructions are exact only with icount"; }

# For test_smp_NAME: the same on several CPUs.
need_exact_smp() {
	[ "${ICOUNT-}" = 1 ] && [ "$(nproc)" -gt 1 ] && return
	skip "only the emulated x86 PMU counts exactly on several CPUs"
}

# Stock perf is asked, so that a fault in the module never skips a test.
have_cycles() { perf stat -x, -e cycles true 2>&1 | grep -q '^[0-9]'; }

# allow_seconds N: lets this test run for so long in all.
allow_seconds() { echo "$1" >"$TEST_DIR/.timeout"; }

# assert COMMAND...
assert() { "$@" || fail "this failed: $*"; }

# assert_eq VALUE EXPECTED
assert_eq() { [ "$1" = "$2" ] || fail "got '$1', not '$2'"; }

# assert_near VALUE EXPECTED MARGIN
assert_near() {
	awk -v v="$1" -v e="$2" -v m="$3" \
		'BEGIN { exit !(v ~ /^-?[0-9.]+(e[-+]?[0-9]+)?$/ && v >= e - m && v <= e + m) }' ||
		fail "got '$1', not within $3 of $2"
}

# assert_match TEXT REGEX: some line of the text matches.
assert_match() {
	printf '%s\n' "$1" | grep -E -- "$2" >/dev/null || fail "nothing matches '$2' in: $1"
}

# assert_status STATUS COMMAND...: leaves the output in the files stdout and stderr.
assert_status() {
	expected_status=$1 actual_status=0
	shift
	"$@" >stdout 2>stderr || actual_status=$?
	[ "$actual_status" = "$expected_status" ] ||
		fail "status $actual_status, not $expected_status, from: $*
$(cat stdout stderr)"
}

# same_as SNAPSHOT: compares standard input with it, or with UPDATE=1 replaces it.
same_as() {
	cat >found
	[ -z "${UPDATE-}" ] || cp found "$1"
	diff -u "$1" found || fail "A line may be added, with UPDATE=1, but never changed or removed."
}
