# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=bash
# The back end that needs no module, on this machine's own kernel and counters.

# Those that need root, tracefs or the module.
not_here='hybrid|a_start_a_read|an_interval_adds_up_until|may_leave|a_sample_has|a_reset_or|every_kind|a_wait_that'
not_here+='|survives_the_exec|every_interrupt|another_process'

test_the_libraries_pass_their_tests_on_real_counters() {
	local machine file name status passed=0
	compgen -G '/sys/bus/event_source/devices/*/events/*instructions' >/dev/null ||
		compgen -G '/sys/bus/event_source/devices/*/events/inst_retired' >/dev/null || [[ ${LONG-} ]] ||
		skip "this machine has no counters; LONG=1 runs the tests of software events"
	(($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "perf_event_paranoid is above 2"
	machine=$(uname -m | sed s/aarch64/arm64/)
	(cd "$TOP" && PARTS='lib c' scripts/stage "$machine" "$OLDPWD/stage" qemu-test/tests/library/*.c)
	for file in stage/tests/library/*; do
		for name in $(in_stage "$file" --list | sed -n 's/^plain //p' | grep '_on_perf$' | grep -vE "$not_here"); do
			status=0
			in_stage "$file" "$name" || status=$?
			((status == 0 || status == 77)) || fail "${file##*/}/$name ended with status $status"
			passed=$((passed + !status))
		done
	done
	assert [ $passed -ge 30 ]
}

# The programs need the toolchain's C library, and this machine's /sys.
in_stage() {
	local folder
	folder=$("$TOP/scripts/in-root" printenv PMU_NOTIFY_CACHE)/root/usr/lib/$(uname -m)-linux-gnu
	NATIVE=1 PATH=$PWD/stage/bin:$PATH timeout 120 "$folder"/ld-linux*.so.? \
		--library-path "$PWD/stage/lib:$folder" "$@"
}
