# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016,SC2086,SC3045 source=helpers.sh
# Results reach their files, whatever becomes of readers, names and limits.

. "$TESTS/command/helpers.sh"

SYNC="syscalls:sys_enter_sync syscalls:sys_exit_sync"
# Work for "sh -c" that goes on once the reader has gone, and so has to outlast a failed write.
AFTER_THE_READER='until [ -e gone ]; do sleep 0.01; done; sync; sleep 0.6; fault-pages 3000; sync'

# read_a_line ARGUMENT...: runs the command into a reader that takes one line and goes.
read_a_line() {
	pmu-notify "$@" | {
		read -r _
		exec <&-
		touch gone
	}
}

test_stat_outlasts_its_reader() {
	read_a_line stat -I 20ms -e page-faults:u -o run.json -- sh -c "$AFTER_THE_READER"
	holds '.events[].count > 3000 and .doubts == []' run.json
}

test_between_outlasts_its_reader() {
	read_a_line between $SYNC -e page-faults --passes -o run.json -- sh -c "$AFTER_THE_READER"
	holds '.regions[0].passes == 2 and .interrupted == false' run.json
}

test_an_endless_run_ends_with_its_reader() {
	read_a_line stat -I 20ms -e task-clock -a -o run.json
	holds '.events[].count > 0' run.json
	read_a_line stat -I 20ms -e task-clock -- sleep 1000
	read_a_line watch -e cpu-clock -c 10M -a
}

is_writing() { grep -q pipe_write "/proc/$1/wchan"; }

# stall ARGUMENT...: sends SIGTERM once the command's output, and its errors, have filled a pipe.
stall() {
	rm -f pipe
	mkfifo pipe
	exec 3<>pipe
	head -c 65536 /dev/zero >&3
	pmu-notify "$@" >pipe 2>&1 &
	await is_writing $!
	kill -TERM $!
	assert_status 143 wait $!
	exec 3<&-
}

test_a_stalled_reader_does_not_hold_off_a_signal() {
	stall stat -I 20ms -e task-clock -o stat.json -- sleep 1000
	holds .interrupted stat.json
	stall between $SYNC -e page-faults --passes -o between.json -- sleep 1000
	holds .interrupted between.json
	stall watch -e cpu-clock -- sleep 1000
	stall stat -e task-clock -o /dev/stdout -- true
}

test_a_pipe_with_no_reader_does_not_hold_off_a_signal() {
	mkfifo pipe
	for subcommand in stat "between $SYNC"; do
		pmu-notify $subcommand -e page-faults -o pipe -- true &
		await grep -qE 'wait_for_partner|fifo_open' /proc/$!/wchan
		kill -TERM $!
		assert_status 143 wait $!
	done
}

test_a_kill_leaves_nothing_in_the_way() {
	mkdir runs
	assert_status 137 pmu-notify stat -e page-faults -o runs/run.json -- sh -c 'kill -KILL $PPID'
	assert_eq "$(ls -A runs)" ""
	for subcommand in stat record; do
		assert_status 0 sh -c 'touch out.$$.tmp; exec pmu-notify "$0" -e page-faults -o out -- true' $subcommand
	done
}

test_the_longest_name() {
	name=$(printf %0255d 0)
	assert_status 0 pmu-notify stat -e page-faults -o "$name" -- true
	holds '.runs == 1' "$name"
	assert_status 0 pmu-notify record -e page-faults -o "$name" -- true
	holds '.runs == 1' "$(printf %0251d.old 0)"
	assert_status 0 pmu-notify report --flame-graph "$(printf %0251d.svg 0)" "$name"
	refused 'name too long' stat -o "${name}0" -- touch ran
	refused 'Is a directory' stat -o folder/ -- touch ran
	assert test ! -e ran
}

test_links_modes_and_descriptors_are_kept() {
	mkdir runs
	ln -s run.json runs/link
	umask 027
	assert_status 0 pmu-notify stat -e page-faults -o runs/link -- true
	assert_eq "$(stat -c %a runs/run.json)" 640
	chmod 604 runs/run.json
	assert_status 0 pmu-notify stat -r 2 -e page-faults -o runs/link -- true
	holds '.runs == 2' runs/run.json
	assert_eq "$(stat -c %a runs/run.json)" 604
	assert_status 0 pmu-notify record -e page-faults -o runs/link -- true
	assert_eq "$(stat -c %a runs/run.json)" 600
	assert test -L runs/link
	assert_status 0 pmu-notify stat -e page-faults -o /dev/stdout -- true
	assert_match "$(cat stdout)" '^\{"format":1,'
	assert_status 0 pmu-notify record -e page-faults -o /dev/null -- true
}

test_a_limit_on_file_size_is_an_error() {
	assert_status 2 sh -c 'ulimit -f 128; exec pmu-notify record -e page-faults:u -c 1 -- fault-pages 4000'
	assert_match "$(cat stderr)" "cannot write perf.data.*File too large.*ulimit -f"
	assert_status 1 pmu-notify report --json
	holds '.events[0].samples > 1000'

	echo old >run.json
	assert_match "$(ulimit -f 0 && pmu-notify stat -e page-faults -o run.json -- true 2>&1)" 'File too large'
	assert_eq "$(cat run.json)" old
	# The command still gets its own signal.
	assert_status 153 sh -c 'ulimit -f 8; exec pmu-notify stat -e page-faults -- dd if=/dev/zero of=big count=99'
}

# with_few_files ARGUMENT...: under each limit it blames the limit, until it works with no warning.
with_few_files() {
	for limit in $(seq 4 40); do
		if (ulimit -n "$limit" && exec pmu-notify "$@") >stdout 2>stderr; then
			assert_eq "$(grep warning stderr | grep -v 'did the target run')" ""
			return
		fi
		assert_match "$(cat stderr)" "Too many open files.*ulimit -n"
	done
	fail "no limit is enough for: $*"
}

test_a_limit_on_open_files_is_named() {
	stopped_workload 100
	with_few_files stat -e sched:sched_switch -o run.json -p $pid -- true
	with_few_files between $SYNC -e page-faults -- sync
	with_few_files record -e page-faults -c 1 -- true
	with_few_files report
	with_few_files record -e page-faults -c 1 -p $pid -- true
	assert grep -q /fault-pages perf.data
	kill -KILL $pid
}
