# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash disable=SC2016
# NATIVE=1, with a guest in the place of the user's own machine.

start() {
	[[ ${LONG-} ]] || skip "it builds everything once more, so it needs LONG=1"
	. "$TOP/scripts/lib.sh"
}

# figure ROW N: that column of a row of the benchmark's table.
figure() { awk -v row="$1" -v n="$2" '$1 == row { print $n }' stdout; }

# The guest's own make and gcc do the work. Cargo would take hours there.
test_make_builds_and_runs_in_a_guest() {
	start
	load_machine arm64
	"$SCRIPTS/sysroot" arm64 native
	PARTS=module "$SCRIPTS/modules" arm64 stage/modules
	cp -al "$SYSROOT-native" stage/system
	cd stage/system || exit
	mkdir checkout
	tar -cC "$TOP" --exclude=target --exclude=./.git --exclude=./build . | tar -xC checkout
	ln -s gcc usr/bin/cc
	ln -s gawk usr/bin/awk
	cd ../.. || exit
	TIMEOUT=1800 assert_status 0 "$SCRIPTS/boot" arm64 "$PWD/stage" sh -ec '
		date -s "@$1" >/dev/null
		for folder in dev proc sys; do mount --rbind /$folder /system/$folder; done
		native() {
			chroot /system /usr/bin/env -i PATH=/usr/bin HOME=/root make -sC /checkout NATIVE=1 PARTS=module "$@"
		}
		native test FILTER=^abi/rings/
		native bench "FILTER=^(read-timed|record-fault)\$"' - "$EPOCHSECONDS"
	assert_match "$(<stdout)" '^[1-9][0-9]+ passed, 0 failed'
	assert_match "$(<stdout)" '^skip .*: it needs four CPUs'
	assert_match "$(<stdout)" '^Cycles per operation'
	# This guest's cycles are its instructions, so the ratios are those of the usual run.
	assert_near "$(figure read-timed 4)" 0.55 0.1
	assert_near "$(figure record-fault 4)" 0.4 0.1
}

# The toolchain's root builds as a user's machine would, and a guest of its kind runs the result.
test_the_libraries_build_natively_and_their_tests_pass() {
	start
	[[ $(uname -m) == x86_64 ]] || skip "this needs an x86_64 host"
	"$SCRIPTS/sysroot" x86_64
	in_root PARTS="lib cli examples" "$SCRIPTS/stage" native "$PWD/stage/data/native" \
		qemu-test/tests/library/{immediate,batched}.c user/pmu-notify/tests/guest.rs
	PARTS=module "$SCRIPTS/modules" x86_64-nopmu stage/modules
	TIMEOUT=600 assert_status 0 "$SCRIPTS/boot" x86_64-nopmu "$PWD/stage" \
		env -i PATH=/bin NATIVE=1 native/bin/run-tests plain
	for test in library/immediate/ library/batched/ pmu-notify/guest/; do
		assert_match "$(<stdout)" "^ok   $test"
	done
}
