# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# What pmu-notify between says of passes that it missed, or may have measured wrongly.

. "$TESTS/command/helpers.sh"

TRACING=/sys/kernel/tracing

load_subject() {
	insmod "$MODULES/subject.ko"
	trap 'rmmod subject' EXIT
}

# told REGEX: between has warned of it, and compare repeats that and will not judge saved.json.
told() {
	assert_match "$(cat stderr)" "$1"
	assert_status 2 pmu-notify compare saved.json saved.json --threshold 5
	assert_match "$(cat stderr)" "saved.json: .*$1"
}

# no_slot CAUSE REGEX ARGUMENT...: passes find no slot, for that cause alone.
no_slot() {
	cause=$1 words=$2
	shift 2
	between -e page-faults -o saved.json "$@"
	[ "$cause" = sleepers ] || assert_eq "$(grep max-sleepers stderr)" ""
	told "$words"
	holds ".regions[0] | .no_slot_by_cause.$cause as \$n | \$n > 0 and \$n == .missed_by_cause.no_slot" saved.json
}

test_recursion_is_too_deep() {
	load_subject
	for region in inner subject_recurse; do
		no_slot depth "18 passes of $region nested too deep" $region -- crowd-subject recurse 50
		holds '.regions[0].passes == 32' saved.json
	done
}

test_begins_have_no_end() {
	load_subject
	no_slot no_end '18 passes of inner began and never came to an end' inner -- crowd-subject begin 50
}

test_a_function_changes_context() {
	no_slot context 'began in one context' irq_exit_rcu -a -- \
		sh -c 'for nap in $(seq 100); do sleep 0.001; done'
}

test_more_room_helps_sleepers() {
	load_subject
	no_slot sleepers 'raise --max-sleepers' outer --max-sleepers 10 -- crowd-subject sleep 100
	between outer --max-sleepers 1000 -e page-faults --json -- crowd-subject sleep 100
	holds '.regions[0].passes == 100 and .doubts == []'
}

test_a_tracer_that_starts_marks_the_run() {
	need_icount
	grep -qw function_graph $TRACING/available_tracers || skip "this kernel has no function_graph"
	between read_zero -e instructions -o quiet.json -- sh -c "$(reads 100)"
	holds '.doubts == []' quiet.json

	echo vfs_write >$TRACING/set_ftrace_filter
	trap 'echo nop >$TRACING/current_tracer; echo >$TRACING/set_ftrace_filter' EXIT
	between read_zero -e instructions -o saved.json -- \
		sh -c "echo function_graph >$TRACING/current_tracer; $(reads 100)"
	error=$(($(json '.regions[0].events[].median' saved.json) - $(json '.regions[0].events[].median' quiet.json)))
	[ ${error#-} -gt 10 ] || skip "the tracer does not change what this kernel's probes cost"
	assert_near "$(json '.regions[0].events[] | .final_overhead - .overhead' saved.json)" $error 10
	assert_match "$(cat stdout)" '^instructions .* \(moved\) '
	told 'the overhead of instructions moved from'
}

test_smp_an_empty_region_is_too_small_for_a_clock() {
	run=/sys/module/builtin_marker/parameters/run
	[ -e $run ] || skip "this kernel was not built with qemu-test/builtin"
	[ "$ICOUNT" = 0 ] || skip "with icount, the clock is exact"
	between builtin -e cpu-clock -o saved.json --histogram -- \
		sh -c "for pass in \$(seq 200); do echo 0 >$run; done"
	holds '.regions[0].events[] | .overhead_spread > 0 and .too_small == (.median <= .overhead_spread)' saved.json
	assert_eq "$(grep -E -- ' -[0-9]' stdout)" ""
	json '.regions[0].events[] | .min <= .overhead_spread' saved.json | grep -q true ||
		skip "no pass was as quick as those of the calibration"
	assert_match "$(cat stdout)" '^cpu-clock +too small '
	assert_match "$(cat stdout)" 'too small to measure'
}
