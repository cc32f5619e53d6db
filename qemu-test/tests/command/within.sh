# SPDX-License-Identifier: MIT OR Apache-2.0
# shellcheck shell=sh disable=SC2016 source=helpers.sh
# pmu-notify record and watch, with --within.

. "$TESTS/command/helpers.sh"

# within REGION EVENT PERIOD COMMAND: leaves what record says in the file "recorded", and the report in stdout.
within() {
	assert_status 0 pmu-notify record --json --within "$1" -e "$2" -c "$3" -- sh -c "$4"
	mv stdout recorded
	# Each of up to four tasks leaves a period unfinished.
	holds '.events[0] | .count / .period - .samples - .suppressed - .skipped | . >= 0 and . < 4' recorded
	assert_status 0 pmu-notify report --json --sort sym
}

samples() { json "[.events[0].sorted[] | select(.symbol | test(\"$1\")).samples] | add // 0"; }

test_only_samples_in_the_region_are_kept() {
	need_icount
	load_shapes
	# Both run shapes_work() for as long.
	within shapes_far cycles 100003 "$(shape near 5000000 4); $(shape far 5000000 4)"
	assert_near "$(samples '^shapes_work$')" 200 6
	assert_near "$(samples .)" 200 8
	holds '.events[0].suppressed >= 194' recorded
}

test_a_marked_region_and_two_points() {
	need_icount
	load_shapes
	for region in shaped shapes_top..shapes_top%return; do
		within $region cycles 100003 "$(shape stray 5000000 2); $(shape marked 5000000 2)"
		assert_near "$(samples '^shapes_right$')" 100 4
	done
}

test_another_task_is_not_inside_while_one_sleeps_there() {
	need_icount
	load_shapes
	within shapes_nap cycles 100003 "$(shape nap 300) & sleep 0.05; three-to-one 1; wait"
	assert_eq "$(samples '^(heavy|light)$')" 0
	holds '.events[0].suppressed > 20' recorded
}

test_faults_in_a_system_call() {
	within syscall:read page-faults 1 "exec $(reads 1 1M)"
	assert_near "$(json '.events[0].samples' recorded)" 256 2
	holds '.events[0].suppressed > 20' recorded
}

test_smp_the_region_moves_with_its_task() {
	load_shapes
	assert_status 0 pmu-notify record --json --within shapes_tour -e cpu-migrations -c 1 -- \
		sh -c "taskset -pc 0 \$\$; $(shape tour 4 5); taskset -pc 2 \$\$"
	holds '.events[0] | .samples == 20 and .suppressed >= 1'
}

test_watch_is_limited_too() {
	assert_status 0 pmu-notify watch --json --within syscall:read -e page-faults -c 50 -f /proc/uptime -- \
		sh -c "fault-pages 1000; exec $(reads 1 1M)"
	jq -s . stdout >all
	holds '.[-1].events[] | .samples >= 4 and .samples <= 6 and .suppressed >= 19' all
}
