# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify between.

. "$TESTS/command/helpers.sh"

# Writing a number here makes a pass of the region "builtin", with so many instructions.
RUN=/sys/module/builtin_marker/parameters/run

need_builtin() { [ -e $RUN ] || skip "this kernel was not built with qemu-test/builtin"; }

passes_of_the_command() {
	# Neither the passes of a bystander nor those of pmu-notify itself may count.
	while sleep 0.01; do read -r _ </proc/uptime; done &
	trap 'kill $!' EXIT
	between vfs_read -e page-faults --json -- sh -c "$(reads 0); $(reads 0) & wait"
	mv stdout none
	between vfs_read -e page-faults --json -- sh -c "$(reads 50); $(reads 50) & wait"
	holds '.format == 1 and (.regions[0] | .name == "vfs_read" and .missed == 0)'
	assert_eq $(($(json '.regions[0].passes') - $(json '.regions[0].passes' none))) 100
}

test_passes_of_the_command_and_its_children() { passes_of_the_command; }

test_smp_passes_of_the_command_and_its_children() { passes_of_the_command; }

test_smp_a_cpu_that_comes_online_is_told_of() {
	online=/sys/devices/system/cpu/cpu3/online
	[ -w $online ] || skip "CPU 3 cannot be taken offline"
	echo 0 >$online
	between vfs_read -e page-faults -o saved.json -a -- sh -c "echo 1 >$online; sleep 2"
	assert_match "$(cat stderr)" 'a CPU came online'
	assert_status 2 pmu-notify compare saved.json saved.json --threshold 5
	assert_match "$(cat stderr)" 'saved.json: a CPU came online'
}

test_a_marked_region_is_listed_and_exact() {
	need_builtin
	assert_match "$(pmu-notify list regions)" '^builtin +\(built in\)$'
	need_icount
	between builtin -e instructions --json --passes -o saved.json --svg chart.svg -- \
		sh -c "for n in 100 0 100 10000 100; do echo \$n >$RUN; done"
	jq -s . stdout >all
	holds '.[:-1] | map(.kind) == [range(5) | "pass"]' all
	holds '[.[:-1][].values.instructions] == [100, 0, 100, 10000, 100]' all
	holds '.regions[0].events.instructions | [.min, .median, .max, .mean] == [0, 100, 10000, 2060]' saved.json
	assert_match "$(cat chart.svg)" 'instructions per pass: min 0, median 100, '
}

test_table_and_histogram() {
	need_builtin
	assert_status 5 pmu-notify between builtin -e page-faults --histogram -- sh -c "echo 0 >$RUN; echo 0 >$RUN; exit 5"
	assert_match "$(cat stdout)" '^builtin: 2 passes, 0 missed$'
	assert_match "$(cat stdout)" '^page-faults( +0){8}$'
	assert_match "$(cat stdout)" '^ +0 +2 +#+$'
}

test_two_tracepoints() {
	# The kernel touches a fresh page for each 4 KiB that it writes.
	between syscalls:sys_enter_read syscalls:sys_exit_read -e page-faults --json -- sh -c "exec $(reads 10 1M)"
	holds '.regions[0] | .name == "syscalls:sys_enter_read..syscalls:sys_exit_read" and .passes >= 10'
	assert_near "$(json '.regions[0].events[].max')" 256 1
	holds '.regions[0].events[].median == 0'
}

test_a_pass_without_an_end_is_missed() {
	between syscalls:sys_enter_sync syscalls:sys_exit_syncfs -e page-faults -- sh -c 'sync; sync'
	assert_match "$(cat stdout)" ': 0 passes, 2 missed \(2 no end\)$'
}

test_running_process_and_interrupt() {
	sh -c "kill -STOP \$\$; $(reads 70)" &
	await is_stopped $!
	between read_zero -e page-faults --json -p $! -- sh -c "kill -CONT $!; exec sleep 100"
	holds '.regions[0].passes == 70'
	assert_status 143 pmu-notify between read_zero -e page-faults --json -- \
		sh -c "$(reads 30); kill \$PPID; exec sleep 100"
	holds '.interrupted and .regions[0].passes == 30'
}

test_mistakes_are_refused_before_the_command_runs() {
	refused 'no_such_function.*no kernel function' between no_such_function -- touch ran
	refused 'sched:nothing.*no tracepoint' between vfs_read sched:nothing -- touch ran
	refused 'cannot write missing/x.svg' between vfs_read --svg missing/x.svg -- touch ran
	assert test ! -e ran
}

test_repeats_are_saved_together_and_one_by_one() {
	echo 10 >count
	between read_zero -e page-faults -r 3 --json -- \
		sh -c "read -r n <count; echo \$((n + 10)) >count; $(reads '$n')"
	holds '.runs == 3 and .doubts == [] and (.regions[0] | .passes == 60 and [.runs[].passes] == [10, 20, 30])'
	holds '.regions[0] | .events[].sum == ([.runs[].events[].sum] | add) and ([.events[].histogram[][2]] | add) == 60'
	assert_eq "$(json .kernel)" "$(uname -rv)"
	holds '.command[:2] == ["sh", "-c"] and (.date | fromdate) <= now and (.cpu | test("[1-9][0-9]* online"))'
}

test_part_of_a_repeat_is_left_out() {
	assert_status 143 pmu-notify between read_zero -e page-faults -r 5 --json -- \
		sh -c "$(reads 10); echo >>runs; [ \$(wc -l <runs) != 3 ] || { kill \$PPID; exec sleep 100; }"
	holds '.runs == 2 and .regions[0].passes == 20 and .interrupted and [.doubts[].kind] == ["interrupted"]'
}

test_repeats_outlive_one_that_cannot_start() {
	printf '#!/bin/sh\n%s; rm "$0"\n' "$(reads 10)" >once
	chmod +x once
	assert_status 127 pmu-notify between read_zero -e page-faults -r 3 -o saved.json -- ./once
	holds '.runs == 1 and .regions[0].passes == 10 and [.doubts[].kind] == ["stopped"]' saved.json
}
