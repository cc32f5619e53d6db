# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify between, and compare on what it saves.

. "$TESTS/command/helpers.sh"

between() { assert_status 0 pmu-notify between "$@"; }

# reads COUNT [BYTES]: a shell command that reads /dev/zero so many times.
reads() { echo "dd if=/dev/zero of=/dev/null count=$1 bs=${2:-512} status=none"; }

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
	between vfs_read -e page-faults -a -- sh -c "echo 1 >$online; sleep 2"
	assert_match "$(cat stderr)" 'a CPU came online'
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

test_compare_finds_one_per_cent() {
	need_icount
	save() { between read_zero -e instructions -o "$1" -- sh -c "$(reads "$2" "$3")"; }
	median() { json '.regions[0].events[].median' "$1"; }
	save before.json 2000 17000
	save again.json 2000 17000
	save longer.json 10 20000
	# So many more bytes add 1% to a read.
	extra=$((3000 * $(median before.json) / 100 / ($(median longer.json) - $(median before.json))))
	save after.json 2000 $((17000 + extra))

	assert_status 1 pmu-notify compare before.json after.json --threshold 0.5% --json
	holds '.rows[0].verdict == "higher"'
	assert_near "$(json '.rows[0].percent')" 1 0.3
	assert_status 0 pmu-notify compare before.json after.json --threshold 2%
	assert_status 0 pmu-notify compare before.json again.json --threshold 0 --confidence 99.9
	assert_match "$(cat stdout)" 'no difference$'
}

test_compare_reads_stat_runs() {
	pmu-notify stat -r 5 -e page-faults:u -o before.json -- fault-pages 500 >/dev/null
	pmu-notify stat -r 5 -e page-faults:u -o after.json -- fault-pages 400 >/dev/null
	assert_status 0 pmu-notify compare before.json after.json --threshold 0 --json
	holds '.rows[0].verdict == "lower"'
	assert_near "$(json '.rows[0].difference')" -100 5
}
