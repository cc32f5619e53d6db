# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify report on each kind of file that stock perf makes, with perf's own totals.

. "$TESTS/command/helpers.sh"

FAULTS='-q -e page-faults:u -c 1 fault-pages 300'

# shellcheck disable=SC2086
faults() { perf record "$@" $FAULTS; }

# agrees EVENT: the last report has as many samples of it as perf finds.
agrees() {
	assert_eq "$(json ".events[] | select(.name | startswith(\"$1\")).samples")" "$(perf script -G -F event | grep -c "$1")"
}

has_the_faults() {
	agrees page-faults
	holds '.complete and (.events[0].addresses[0] | .samples == 300 and (.function | test("store_loop|touch_instruction")))'
}

test_a_pipe_and_standard_input() {
	faults -o - | tee perf.data | assert_status 0 pmu-notify report --json -
	has_the_faults
	assert_status 0 pmu-notify report --json
	has_the_faults
	head -c $(($(wc -c <perf.data) - 4001)) perf.data | assert_status 1 pmu-notify report --json -i -
	assert_match "$(cat stderr)" 'standard input: its recorder did not finish'
	holds '.events[0].samples > 200'
}

test_a_pipe_with_a_tracepoints_formats() {
	perf record -q -o - -e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null count=25 status=none >perf.data
	assert_status 0 pmu-notify report --json
	holds '.events[0] | .name == "syscalls:sys_enter_write" and .samples == 25'
}

test_zstd() {
	faults -z
	assert_match "$(perf report --header-only)" 'compressed : Zstd'
	assert_status 0 pmu-notify report --json
	has_the_faults
	# Here the first record is a compressed one.
	stopped_workload 300
	perf record -q -z --tail-synthesize -e page-faults:u -c 1 -p "$pid" &
	await [ -s perf.data.old ]
	sleep 1
	kill -CONT "$pid"
	wait
	assert_status 0 pmu-notify report --json
	holds '.events[0].samples >= 300'
}

test_a_leaders_samples_count_for_every_member() {
	perf record -q -g -e '{page-faults,cpu-clock,major-faults}:Su' -c 10 fault-pages 3000
	assert_status 0 pmu-notify report --json
	for event in page-faults cpu-clock major-faults; do agrees $event; done
	holds '.events[1].samples >= 300'
	assert_status 0 pmu-notify report --folded -e cpu-clock
	assert_match "$(cat stdout)" ';(main|fault_pages);.*(store_loop|touch_instruction) [0-9]{3}$'
}

test_lost_samples_count_once() {
	perf record -q -m 1 -e page-faults:u,minor-faults:u -c 1 -- sh -c 'kill -STOP $PPID; fault-pages 1000; kill -CONT $PPID'
	assert_status 0 pmu-notify report --json
	holds '.events[0].lost > 500'
	assert_eq "$(json '.events[:2][].lost')" "$(perf report --stats | awk '/stats:/ { n++ } n > 1 && /LOST_SAMPLES/ { print $3 }' | head -n 2)"
}

test_stacks_for_dwarf_are_not_passed_off_as_whole() {
	faults --call-graph dwarf,64
	assert_status 0 pmu-notify report --json
	has_the_faults
	holds '.doubts | any(.kind == "not_unwound" and (.message | test("DWARF")))'
}

test_a_rebuilt_program_has_names_only_from_perfs_copy() {
	cp "$(command -v three-to-one)" program
	perf record -q --no-buildid-mmap -e cpu-clock:u -c 100003 ./program 1
	rm program
	cp "$(command -v places)" program
	assert_status 0 pmu-notify report --json
	holds '.events[0].functions | any(.name == "heavy")'
	rm -r .debug
	assert_status 0 pmu-notify report --json
	holds '[.events[0].functions[] | select(.file | endswith("/program")).name] == ["[unknown]"]'
}

test_a_kernel_without_its_build_id_gets_no_names() {
	perf record -q -B --no-buildid-mmap -e cpu-clock:k -c 100003 dd if=/dev/zero of=/dev/null bs=1M count=50 status=none
	assert_status 0 pmu-notify report --json
	assert_match "$(cat stderr)" 'no symbols for \[kernel\]: .*no build ID'
	holds '[.events[0].functions[] | select(.file == "[kernel]").name] == ["[unknown]"]'
	assert_status 0 pmu-notify report --json --kallsyms /proc/kallsyms
	holds '.events[0].functions[0].name != "[unknown]"'
}

test_a_program_without_its_build_id_has_names_until_it_changes() {
	cp "$(command -v three-to-one)" program
	perf record -q -B --no-buildid-mmap -e cpu-clock:u -c 100003 ./program 1
	assert_status 0 pmu-notify report --json
	holds '.events[0].functions | any(.name == "heavy")'
	cat "$(command -v places)" >program
	assert_status 0 pmu-notify report --json
	assert_match "$(cat stderr)" 'program: it has changed since the recording'
	holds '[.events[0].functions[] | select(.file | endswith("/program")).name] == ["[unknown]"]'
}
