# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify stat.

. "$TESTS/command/helpers.sh"

count() { pmu-notify stat --json -e "$@" | jq '.events[].count'; }

test_instructions_agree_with_perf() {
	need_icount
	theirs=$(perf_count instructions:u three-to-one 1)
	assert_near "$(count instructions:u -- three-to-one 1)" "$theirs" $((theirs / 1000))
}

test_children_count_once() {
	few=$(count page-faults:u -- sh -c 'fault-pages 100; fault-pages 100 & wait')
	many=$(count page-faults:u -- sh -c 'fault-pages 600; fault-pages 600 & wait')
	assert_near $((many - few)) 1000 30
}

test_default_table() {
	assert_status 0 pmu-notify stat -- echo hello
	assert_match "$(cat stdout)" '^hello$'
	assert_match "$(cat stdout)" '^page-faults +[1-9][0-9,]*$'
	assert_match "$(cat stdout)" '^task-clock +[1-9][0-9,]* +ns$'
	assert_eq "$(cat stderr)" ""
}

test_json_is_alone_and_saved() {
	assert_status 0 pmu-notify stat --json -o saved.json -e page-faults -- echo hello
	assert_eq "$(cat stderr)" hello
	holds '.format == 1 and .target == "echo hello" and .events["page-faults"].problems == []'
	assert cmp stdout saved.json
}

test_exit_status_is_the_commands() {
	assert_status 7 pmu-notify stat -e page-faults -- sh -c 'exit 7'
	assert_status 137 pmu-notify stat -e page-faults -- sh -c 'kill -KILL $$'
	assert_status 127 pmu-notify stat -e page-faults -- no-such-program
	assert_match "$(cat stderr)" "cannot run 'no-such-program'"
	assert_status 126 pmu-notify stat -e page-faults -- /dev/null
}

test_repeats_have_a_spread() {
	assert_status 0 pmu-notify stat --json -r 3 -e page-faults:u -- \
		sh -c 'echo >>runs; exec fault-pages $(($(wc -l <runs) * 500))'
	holds '.runs == 3'
	assert_near "$(json '.events[].stddev')" 500 20
	assert_near "$(json '.events[] | .max - .min')" 1000 40
}

test_repeats_outlive_one_that_cannot_start() {
	printf '#!/bin/sh\nfault-pages 500; echo >>runs; [ $(wc -l <runs) != 2 ] || rm "$0"\n' >twice
	chmod +x twice
	assert_status 127 pmu-notify stat -e page-faults:u -r 5 -o saved.json -- ./twice
	assert_match "$(cat stdout)" '^\./twice: 2 runs of '
	assert_match "$(cat stderr)" '^warning: run 3 could not be made$'
	assert_match "$(cat stderr)" "cannot run './twice'"
	holds '[.doubts[].kind] == ["stopped"] and (.events[].values | length == 2 and min > 500)' saved.json
}

test_repeats_outlive_one_that_is_interrupted() {
	assert_status 143 pmu-notify stat --json -e page-faults:u -r 5 -- sh -c \
		'echo >>runs; [ $(wc -l <runs) != 3 ] || { kill $PPID; exec sleep 100; }; fault-pages 500'
	holds '[.doubts[].kind] == ["interrupted"] and (.events[].values | length == 2 and min > 500)'
}

test_intervals_add_up() {
	assert_status 0 pmu-notify stat --json -I 20ms -e page-faults:u -- \
		sh -c 'fault-pages 300; until [ $(wc -l <stdout) -ge 2 ]; do sleep 0.05; done; fault-pages 300'
	jq -s . stdout >all
	holds 'length > 2 and ([.[:-1][].interval[]] | add) == .[-1].events[].count' all
}

test_process_and_thread() {
	for flag in -p -t; do
		stopped_workload 1000
		assert_near "$(count page-faults:u $flag $pid -- sh -c "kill -CONT $pid; exec sleep 100")" 1000 20
		wait $pid
	done
}

test_smp_cpus() {
	work='taskset -c 1 fault-pages 2000'
	assert_near "$(count page-faults:u -C 1 -- sh -c "$work")" 2250 250
	assert_near "$(count page-faults:u -C 0,2-3 -- sh -c "$work")" 250 250
	assert_near "$(count page-faults:u -a -- sh -c "$work")" 2250 250
}

test_interrupt_prints_what_it_has() {
	assert_status 143 pmu-notify stat --json -e page-faults:u -- \
		sh -c 'fault-pages 1000; kill -TERM $PPID; exec sleep 100'
	holds '.interrupted and .events[].count > 1000'
}

test_full_disk_keeps_the_old_file_and_prints() {
	small_disk 4k
	echo old >disk/run.json
	assert_status 2 pmu-notify stat -e page-faults -o disk/run.json -- true
	assert_match "$(cat stderr)" 'cannot write disk/run.json: No space left'
	assert_match "$(cat stdout)" '^page-faults '
	assert_eq "$(cat disk/*)" old
}

test_mistakes_are_refused_before_the_command_runs() {
	refused 'page-faults' stat -e page-fault5 -- touch ran
	refused 'cannot write missing/x.json' stat -o missing/x.json -- touch ran
	refused 'no process 4000000' stat -p 4000000 -- touch ran
	refused 'CPU' stat -C 5000 -- touch ran
	refused 'nothing to measure' stat
	assert test ! -e ran
}
