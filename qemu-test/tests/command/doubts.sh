# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# What makes a run doubtful is saved and repeated, and nothing else is.

. "$TESTS/command/helpers.sh"

# repeated KIND REGEX: the run that has just ended saved this doubt, and report tells of it again.
repeated() {
	holds "any(.doubts[]; .kind == \"$1\")"
	assert_match "$(cat stderr)" "^warning: .*$2"
	assert_status 0 pmu-notify report --json
	holds "any(.doubts[]; .kind == \"$1\")"
	assert_match "$(cat stderr)" "^warning: perf.data: .*$2"
}

test_stat_saves_how_it_ended() {
	assert_status 139 pmu-notify stat -e page-faults -o run.json -- sh -c 'kill -SEGV $$'
	holds '[.doubts[].kind] == ["failed"]' run.json
	assert_status 143 pmu-notify stat -r 3 -e page-faults -o run.json -- \
		sh -c '[ ! -e ran ] || { kill -TERM $PPID; exec sleep 100; }; touch ran'
	holds '.runs == 1 and [.doubts[].kind] == ["interrupted"]' run.json
	assert_status 0 pmu-notify stat -e page-faults --max-threads 2 -o run.json -- many-threads 100 1
	holds '[.doubts[].kind] == ["incomplete", "missed_threads"]' run.json
}

test_a_recording_saves_how_it_ended() {
	assert_status 139 pmu-notify record --json -e page-faults:u -- sh -c 'kill -SEGV $$'
	repeated failed 'status 139'
	assert_status 143 pmu-notify record --json -e page-faults:u -- sh -c 'kill -TERM $PPID; exec sleep 100'
	repeated interrupted interrupted
	assert_status 0 pmu-notify record --json -e page-faults:u --buffer-size 4Ki -- \
		sh -c 'kill -STOP $PPID; fault-pages 1000; kill -CONT $PPID'
	repeated lost 'raise --buffer-size'
	assert_status 0 pmu-notify record --json -e page-faults:u -- true
	holds '.doubts == []'
}

test_a_recording_saves_that_the_kernel_was_hidden() {
	setting=/proc/sys/kernel/kptr_restrict
	before=$(cat $setting)
	trap 'echo "$before" >$setting' EXIT
	echo 2 >$setting
	assert_status 0 pmu-notify record --json -e page-faults -- true
	echo "$before" >$setting
	assert_eq "$(grep -c kptr_restrict stderr)" 1
	repeated hidden_kernel kptr_restrict
}

test_a_thousand_threads_lose_nothing() {
	assert_status 0 pmu-notify record --json -e page-faults:u -- many-threads 1000 10
	holds '.lost_mappings == 0 and (.events[0] | .lost == 0 and .samples == .count and .samples > 10000)'
}

test_the_recorder_gets_its_turn_among_busy_threads() {
	need_icount
	assert_status 0 pmu-notify record --json -e page-faults:u --buffer-size 256Ki -- many-threads 1000 20
	holds '.events[0] | .lost == 0 and .samples > 20000'
	# The command keeps its own priority.
	assert_status 0 pmu-notify record -e page-faults:u -- cut -d' ' -f19 /proc/self/stat
	assert_eq "$(cat stdout)" 0
}

test_unfinished_periods_are_not_skipped() {
	assert_status 0 pmu-notify record --json -e page-faults:u -c 7 -- many-threads 200 10
	holds '.events[0] | .samples >= 200 and .skipped == 0'

	dd if=/dev/zero of=/dev/null bs=1 &
	assert_status 0 pmu-notify record --json -e syscalls:sys_enter_write -c 1 -p $! -- sleep 0.02
	kill $!
	holds '.events[0].skipped == 0'
}

test_smp_unfinished_periods_are_not_skipped() { test_unfinished_periods_are_not_skipped; }

test_throttled_time_is_shown() {
	need_icount
	setting=/proc/sys/kernel/perf_event_max_sample_rate
	before=$(cat $setting)
	trap 'echo "$before" >$setting' EXIT
	echo 2500 >$setting
	shown='throttled for [0-9.,]+ m?s, [0-9.]+% of the run'
	cycles=$(perf_count cycles:u three-to-one 2)
	assert_status 0 pmu-notify record --json -e cycles:u -c 1000 -- three-to-one 2
	assert_match "$(cat stderr)" "$shown"
	# With icount a cycle is a nanosecond, so the cycles that went uncounted give the time.
	missed=$((cycles - $(json '.events[0].count')))
	assert_near "$(json '.events[0].throttled_ns')" $missed $((missed / 10))
	holds '.events[0].throttled_percent | . > 50 and . < 100'
	figures=$(json '.events[0] | [.throttled_ns, (.throttled_percent | round)] | @csv')
	repeated throttled 'raise the period'
	assert_eq "$(json '.events[0] | [.throttled_ns, (.throttled_percent | round)] | @csv')" "$figures"
	assert_status 0 pmu-notify report
	assert_match "$(cat stdout)" "$shown"

	assert_status 0 pmu-notify watch --json -e cycles:u -c 1000 -- three-to-one 2
	assert_match "$(cat stderr)" "$shown"
	tail -n 1 stdout >totals
	holds '.events[].throttled_ns > 0 and any(.doubts[]; .kind == "throttled")' totals

	# LuaJIT sets its timer before its handler, so the first period must outlast that.
	assert_status 0 pmu-notify sigprof -e cycles:u -c 50000 -- luajit -jp -e 'for _ = 1, 1e7 do end'
	assert_match "$(cat stderr)" "$shown"
}

test_smp_names_outlast_a_cpu() {
	cp "$(command -v fault-pages)" meanwhile
	cp meanwhile afterwards
	trap 'echo 1 >/sys/devices/system/cpu/cpu1/online' EXIT
	# One program starts while the recorder cannot follow the CPU, and another once it does again.
	assert_status 0 taskset -c 0 pmu-notify record --json -e page-faults:u -a -- sh -c '
		kill -STOP $PPID
		echo 0 >/sys/devices/system/cpu/cpu1/online
		echo 1 >/sys/devices/system/cpu/cpu1/online
		taskset -c 1 ./meanwhile 500 stay &
		until grep -q "^State:.T" /proc/$!/status; do sleep 0.1; done
		kill -CONT $PPID
		for _ in 1 2 3 4 5 6 7 8 9; do grep -q "$PWD/meanwhile" perf.data && break; sleep 1; done
		kill -CONT $!
		taskset -c 1 ./afterwards 700'
	perf script -F comm,ip,dso >theirs 2>errors
	assert_eq "$(cat errors)" ""
	assert test "$(grep -c '^ *afterwards .*/afterwards)' theirs)" -ge 700
	assert test "$(grep -c '^ *meanwhile .*/meanwhile)' theirs)" -ge 500
	holds '.mapping_gaps == 1'
	repeated mapping_gaps 'CPU came online'
	holds '.events[0].addresses | any(.samples == 700 and (.file | endswith("/afterwards")))'
	holds '.events[0].addresses | any(.samples == 500 and (.file | endswith("/meanwhile")))'
	holds '.events[0].threads | any(.name == "afterwards" and .samples > 700)'
}
