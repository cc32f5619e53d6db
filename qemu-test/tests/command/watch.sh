# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify watch.

. "$TESTS/command/helpers.sh"

test_a_line_for_each_period() {
	for spelling in 1000 1k 1e3 1_000 1,000; do
		assert_status 0 pmu-notify watch -e page-faults:u -c $spelling -f /proc/uptime -- fault-pages 2500
		assert_eq "$(grep -cE ' 0x[0-9a-f]+ +page-faults:u +[0-9.]+ [0-9.]+$' stdout)" 2
		assert_match "$(cat stderr)" '^page-faults:u: 2 samples \(0 lost, 0 merged, 0 throttled, 0 skipped\)$'
	done
}

test_files_are_read_at_once() {
	need_icount
	assert_status 0 pmu-notify watch --json -e cycles:u -c 2M -f /proc/uptime -- three-to-one 2
	jq -s . stdout >all
	holds '.[-1].events[].samples == length - 1 and length > 9' all
	holds '.[:-1] | all(.read_time_ns - .event_time_ns | . > 0 and . < 200000)' all
}

test_each_reading_is_fresh() {
	echo 0 >sensor
	assert_status 0 pmu-notify watch --csv -e syscalls:sys_enter_sync -c 1 -f sensor -- \
		sh -c 'for n in 1 2 3; do echo $n >sensor; sync; until grep -q ",$n$" stdout; do sleep 0.01; done; done'
	assert_eq "$(cut -d, -f8 stdout | xargs)" "sensor 1 2 3"
}

test_odd_readings_stay_text() {
	printf '=1+1,"\nx' >"$ODD_NAME"
	assert_status 0 pmu-notify watch --csv -e syscalls:sys_enter_sync -f "$ODD_NAME" -- sync
	assert_eq "$(cut -d, -f8- stdout)" '"<"";=\n"
"'\''=1+1,""\nx"'
}

test_failed_readings_are_counted() {
	refused 'cannot read missing' watch -f missing -- true
	echo 1 >sensor
	assert_status 0 pmu-notify watch --json -e syscalls:sys_enter_sync -f sensor -- sh -c 'rm sensor; sync'
	jq -s . stdout >all
	holds '.[0].readings == {sensor: null} and .[1].failed_readings == 1' all
}
